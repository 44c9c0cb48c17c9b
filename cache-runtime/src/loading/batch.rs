//! The typed end of a call for many entries.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::binding::{Arguments, BindingRef};
use super::call::{Call, Next, Purpose};
use super::function::{CallOf, Function, Parts};
use super::hooks::Hooks;
use crate::key::{Key, KeyRef, KeyWriter};
use crate::site::Reader;
use crate::value::{Encoding, Value};

/// What a batch function returns.
#[diagnostic::on_unimplemented(
    message = "a batch must return a `HashMap` or a `BTreeMap` by id, not `{Self}`",
    note = "ids and values must be `Clone + Send + Sync + 'static`"
)]
pub trait BatchMap: Default + Extend<(Self::Id, Self::Value)> {
    type Id: Clone;
    type Value: Clone + Send + Sync + 'static;

    fn find(&self, id: &Self::Id) -> Option<&Self::Value>;
}

impl<Id, T, S> BatchMap for HashMap<Id, T, S>
where
    Id: Clone + Eq + Hash,
    T: Clone + Send + Sync + 'static,
    S: BuildHasher + Default,
{
    type Id = Id;
    type Value = T;

    fn find(&self, id: &Id) -> Option<&T> {
        self.get(id)
    }
}

impl<Id: Clone + Ord, T: Clone + Send + Sync + 'static> BatchMap for BTreeMap<Id, T> {
    type Id = Id;
    type Value = T;

    fn find(&self, id: &Id) -> Option<&T> {
        self.get(id)
    }
}

/// Each id is the entry that a single call returning `Option<M::Value>` would use.
pub struct Batch<M: BatchMap> {
    reader: Option<&'static Reader>,
    call: Box<Call>,
    /// What memory had at once.
    hits: Vec<(M::Id, M::Value)>,
    /// One for each of the call's items.
    wanted: Vec<M::Id>,
    seen: foldhash::HashSet<Key>,
}

impl<M: BatchMap> Batch<M> {
    #[must_use]
    pub fn new(function: Function<'_>) -> Self {
        Self {
            reader: Some(function.reader),
            ..Self::bound(&function.binding::<Option<M::Value>>())
        }
    }

    pub(crate) fn bound(binding: &BindingRef) -> Self {
        Self {
            reader: None,
            call: Call::new(binding),
            hits: Vec::new(),
            wanted: Vec::new(),
            seen: foldhash::HashSet::default(),
        }
    }

    pub(crate) fn reserve(&mut self, ids: usize) {
        self.hits.reserve(ids);
        self.seen.reserve(ids);
    }

    /// `parts` has the id in the place of the list.
    #[inline]
    pub fn add(&mut self, id: &M::Id, parts: Parts<'_>) {
        if let Some(reader) = self.reader {
            self.add_with(id, &CallOf(reader, parts));
        }
    }

    #[inline]
    pub(crate) fn add_with(&mut self, id: &M::Id, arguments: &impl Arguments) {
        let mut key = KeyWriter::new();
        let binding = &self.call.binding;
        arguments.identify(binding, &mut key);
        let key = key.finish();
        if key.is_some_and(|key| !self.seen.insert(key.to_key())) {
            return;
        }
        let guard = binding.shelf.store.guard();
        let in_memory = key.filter(|_| binding.uses_memory);
        if let Some(hit) = in_memory.and_then(|key| binding.hit::<Option<M::Value>>(key, &guard)) {
            self.hits
                .extend(hit.iter().map(|value| (id.clone(), value.clone())));
        } else {
            drop(guard);
            let paths = arguments.paths(binding);
            self.call.add(key.map(KeyRef::to_key), paths);
            self.wanted.push(id.clone());
        }
    }

    /// Runs `body` at most once, with the ids that are neither cached nor loaded by others.
    ///
    /// # Errors
    ///
    /// The body's, and never one of the cache's own.
    pub async fn load<F: Future, E>(
        self,
        encoding: Encoding<Option<M::Value>>,
        hooks: Hooks<M::Value, E>,
        body: impl FnOnce(Vec<M::Id>) -> F,
        split: fn(F::Output) -> Result<M, E>,
    ) -> Result<M, E> {
        let Self {
            mut call,
            mut hits,
            wanted,
            ..
        } = self;
        let error = hooks.sharing.map(|sharing| sharing.type_id);
        let next = if wanted.is_empty() {
            Next::Return
        } else {
            call.prepare(Purpose::GetOrLoad, encoding, error).await
        };
        if let Next::Fail(error) = next {
            return Err(hooks.shared_error(error));
        }
        if let Next::Load | Next::Bypass = next {
            let scope = if let Next::Load = next {
                call.begin()
            } else {
                call.scope.clone()
            };
            let missing = call.open().map(|index| wanted[index].clone()).collect();
            match (split(scope.enter(body(missing)).await), next) {
                (Ok(loaded), Next::Load) => {
                    let mut values = call.open().map(|index| {
                        let value = loaded.find(&wanted[index]);
                        (
                            Arc::new(value.cloned()) as Value,
                            hooks.judge(value, value.is_none()),
                        )
                    });
                    call.succeed(&mut values, true);
                }
                (Err(error), Next::Load) => call.fail_with(error, hooks)?,
                (loaded, _) => {
                    let loaded = loaded?;
                    hits.extend(
                        wanted
                            .iter()
                            .filter_map(|id| Some((id.clone(), loaded.find(id)?.clone()))),
                    );
                }
            }
        }
        let answer = |(id, item): (M::Id, &mut super::item::Item)| {
            Some((
                id,
                crate::value::unerase::<Option<M::Value>>(item.answer.take()?)?,
            ))
        };
        hits.extend(wanted.into_iter().zip(&mut call.items).filter_map(answer));
        let mut found = M::default();
        found.extend(hits);
        Ok(found)
    }
}
