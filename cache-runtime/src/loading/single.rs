//! The typed end of a call for one entry.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use super::binding::{Arguments, BindingRef, Paths};
use super::call::{Call, Next, Purpose};
use super::glance::Wanted;
use super::hooks::Hooks;
use super::lifetime::Verdict;
use crate::key::{KeyRef, KeyWriter};
use crate::value::{Encoding, Value, unerase};

/// A call that memory could not serve.
#[must_use]
pub struct Miss<V> {
    wanted: Box<Wanted>,
    value: PhantomData<fn() -> V>,
}

impl BindingRef {
    /// The caller makes its result in place: each move of a large value costs a hit a tenth more.
    #[inline(always)]
    pub(crate) fn look_up<V: Clone + 'static, R, M>(
        &self,
        key: &mut KeyWriter,
        arguments: &impl Arguments,
        on_hit: impl FnOnce(V) -> R,
        on_miss: impl FnOnce(Miss<V>) -> M,
    ) -> Result<R, M> {
        arguments.identify_paths(self, key);
        let key = key.finish();
        if let Some(key) = key
            && self.uses_memory
            && let Some(value) = self.hit::<V>(key, &self.shelf.store.guard())
        {
            return Ok(on_hit(value.clone()));
        }
        Err(on_miss(self.miss(key, arguments.paths(self))))
    }

    #[cold]
    pub(crate) fn miss<V>(&self, key: Option<KeyRef<'_>>, paths: Paths) -> Miss<V> {
        Miss {
            wanted: Box::new(Wanted::new(self, key.map(KeyRef::to_key), paths)),
            value: PhantomData,
        }
    }
}

impl Call {
    /// Boxed, so that the future of a cached function is hardly larger than its body.
    pub(super) fn prepare<V>(
        &mut self,
        purpose: Purpose,
        encoding: Encoding<V>,
        error: Option<std::any::TypeId>,
    ) -> Pin<Box<dyn Future<Output = Next> + Send + '_>> {
        self.serde = encoding.serde;
        Box::pin(self.resolve(purpose, error))
    }

    /// `Ok` if old entries answer the call in the error's place.
    pub(super) fn fail_with<T, E>(&mut self, error: E, hooks: Hooks<T, E>) -> Result<(), E> {
        let shared = hooks.sharing.map(|sharing| (sharing.erase)(&error));
        let allows_stale = hooks.stale_when.is_none_or(|allows| allows(&error));
        if self.fail(shared.as_ref(), allows_stale) {
            Ok(())
        } else {
            Err(error)
        }
    }

    fn succeed_with<V: Send + Sync + 'static>(
        &mut self,
        value: V,
        verdict: Verdict,
        is_load: bool,
    ) {
        self.succeed(
            &mut std::iter::once((Arc::new(value) as Value, verdict)),
            is_load,
        );
    }

    fn take_answer<V: Clone + Send + Sync + 'static>(&mut self) -> Option<V> {
        self.items[0].answer.take().map(unerase)
    }
}

impl<T, E> Hooks<T, E> {
    pub(super) fn shared_error(self, error: Value) -> E {
        (self
            .sharing
            .expect("only an error of this type is taken")
            .unerase)(error)
    }
}

impl<V: Clone + Send + Sync + 'static> Miss<V> {
    /// Gets the value from Redis, from another caller's load or from `body`.
    ///
    /// # Errors
    ///
    /// The body's, and never one of the cache's own.
    #[allow(clippy::missing_panics_doc)]
    pub async fn load<F: Future, E>(
        mut self,
        encoding: Encoding<V>,
        hooks: Hooks<V, E>,
        is_absent: fn(&V) -> bool,
        body: Pin<&mut F>,
        split: fn(F::Output) -> Result<V, E>,
    ) -> Result<V, E> {
        let mut call = {
            let glimpse = self.wanted.glance().await;
            if let Some(value) = self.wanted.plain_hit(&glimpse, encoding) {
                return Ok(value);
            }
            self.wanted.into_call(glimpse)
        };
        let error = hooks.sharing.map(|sharing| sharing.type_id);
        let next = call.prepare(Purpose::GetOrLoad, encoding, error).await;
        match next {
            Next::Return => {}
            Next::Fail(error) => return Err(hooks.shared_error(error)),
            Next::Bypass => return split(body.await),
            Next::Load => match split(call.begin().enter(body).await) {
                Ok(value) => {
                    let verdict = hooks.judge(Some(&value), is_absent(&value));
                    call.succeed_with(value, verdict, true);
                }
                Err(error) => call.fail_with(error, hooks)?,
            },
        }
        Ok(call.take_answer().expect("the call has been answered"))
    }

    pub(crate) async fn get(mut self, encoding: Encoding<V>) -> Option<V> {
        let glimpse = self.wanted.glance().await;
        if let Some(value) = self.wanted.plain_hit(&glimpse, encoding) {
            return Some(value);
        }
        let mut call = self.wanted.into_call(glimpse);
        call.prepare(Purpose::Get, encoding, None).await;
        call.take_answer()
    }

    /// `waited` is what Redis has already cost the caller.
    pub(crate) async fn set(self, encoding: Encoding<V>, value: V, waited: Duration) {
        let mut call = self.wanted.into_call(None);
        call.budget.charge(waited);
        if let Next::Load = call.prepare(Purpose::Set, encoding, None).await {
            call.begin();
            let verdict = Verdict {
                absent: false,
                ttl: None,
                keep: true,
            };
            call.succeed_with(value, verdict, false);
        }
        // Setting is not a call to be counted as a hit or a miss.
        call.items[0].counts_as = None;
    }
}
