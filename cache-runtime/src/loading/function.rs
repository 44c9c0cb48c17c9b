//! Where a `#[cached]` function enters: finding its binding, and turning its arguments into a key.

use std::any::type_name;
use std::sync::Arc;

use super::binding::{Arguments, Binding, BindingRef, Description, Paths};
use super::directory::{Address, Directory};
use super::single::Miss;
use crate::Cache;
use crate::key::{KeyPart, KeyWriter, PartWriter, Path};
use crate::site::Reader;

/// One instantiation of a function, and the cache that it names.
#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub reader: &'static Reader,
    pub directory: &'static Directory,
    /// The type name of a closure in the function, which holds its path and its type parameters.
    pub instantiation: &'static str,
    pub cache: Option<&'a Cache>,
}

/// The values of one call that go into its identity and its paths.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub receiver: Option<&'a dyn KeyPart>,
    pub arguments: &'a [&'a dyn KeyPart],
    pub key: &'a [&'a dyn KeyPart],
    pub depends_on: &'a [&'a [&'a dyn KeyPart]],
}

#[derive(Clone, Copy)]
pub(super) struct CallOf<'a>(pub(super) &'static Reader, pub(super) Parts<'a>);

/// Takes only what it needs, so that a hit need not have its [`Parts`] laid out in memory.
#[inline(never)]
fn spell_paths(binding: &Binding, own: &[&dyn KeyPart], depends_on: &[&[&dyn KeyPart]]) -> Paths {
    let spell = |namespace: &Path, parts| namespace.join(&PartWriter::of(parts));
    let mut paths = Paths::from([spell(&binding.namespace, own)]);
    for (namespace, parts) in binding.depends_on.iter().zip(depends_on) {
        paths.push(spell(namespace, parts));
    }
    paths
}

impl CallOf<'_> {
    #[inline(always)]
    fn path(&self, binding: &Binding) -> &[&dyn KeyPart] {
        let Self(reader, parts) = self;
        if reader.usage.key.is_some() {
            parts.key
        } else {
            &parts.arguments[..binding.path_parts]
        }
    }

    /// A function's path follows from its arguments and its key, but not so that of its namesakes.
    /// Gives the number of parts.
    #[inline(always)]
    fn set_apart_from_namesakes(&self, binding: &Binding, key: &mut KeyWriter) -> usize {
        let Self(reader, parts) = self;
        if reader.usage.key.is_none() && parts.receiver.is_none() {
            let len = PartWriter::counting(binding.path_parts)
                .each(parts.arguments)
                .len();
            key.push_leading_path(len);
            return len;
        }
        let path = PartWriter::of(self.path(binding));
        let mut leading = PartWriter::spelling(path.len());
        if let Some(receiver) = parts.receiver {
            receiver.write_part(&mut leading);
        }
        if leading.each(parts.arguments).as_str() == path.as_str() {
            key.push_leading_path(path.len());
        } else {
            key.push_other_path(path.as_str());
        }
        path.len()
    }
}

impl Arguments for CallOf<'_> {
    #[inline(always)]
    fn identify_values(&self, key: &mut KeyWriter) {
        // Outside a loop, and all read first, the compiler sees which types they are.
        let nth = |index| self.1.arguments.get(index).copied();
        let (first, second, third) = (nth(0), nth(1), nth(2));
        key.push_part(self.1.receiver);
        key.push_part(first);
        key.push_part(second);
        key.push_part(third);
        for argument in self.1.arguments.iter().skip(3) {
            argument.write_identity(key);
        }
    }

    #[inline(always)]
    fn identify_paths(&self, binding: &Binding, key: &mut KeyWriter) {
        let Self(reader, parts) = self;
        let mut spelled = 0;
        if reader.name.is_some() {
            spelled = self.set_apart_from_namesakes(binding, key);
        }
        // Whole, since a key may name what is skipped, and a path stops short of a struct.
        for part in &parts.key[spelled.min(parts.key.len())..] {
            part.write_identity(key);
        }
        for path in parts.depends_on {
            for part in *path {
                part.write_identity(key);
            }
        }
    }

    #[inline(always)]
    fn paths(&self, binding: &Binding) -> Paths {
        spell_paths(binding, self.path(binding), self.1.depends_on)
    }
}

impl Function<'_> {
    #[inline(always)]
    fn address(&self, instance: u64) -> Address {
        (
            self.instantiation.as_ptr().addr(),
            self.instantiation.len(),
            instance,
        )
    }

    #[inline(always)]
    fn likely_address(&self) -> Address {
        self.address(
            self.cache
                .map_or_else(Cache::current_id, |cache| cache.instance().id),
        )
    }

    #[inline(never)]
    pub(super) fn binding<V: 'static>(self) -> BindingRef {
        self.directory
            .find(self.likely_address())
            .unwrap_or_else(|| {
                let cache = self.cache.cloned().unwrap_or_else(Cache::current);
                let address = self.address(cache.instance().id);
                self.directory.find(address).unwrap_or_else(|| {
                    let binding = self.bind::<V>(&cache);
                    self.directory.insert(address, &binding);
                    BindingRef::Counted(binding)
                })
            })
    }

    #[cold]
    fn bind<V: 'static>(&self, cache: &Cache) -> Arc<Binding> {
        let reader = self.reader;
        let cut = reader
            .first_foreign_argument()
            .filter(|_| reader.usage.key.is_none());
        let parameters = type_parameters(self.instantiation);
        let description = Description {
            function: reader.function,
            namespace: reader.usage.namespace,
            depends_on: &reader
                .depends_on
                .iter()
                .map(|usage| usage.namespace)
                .collect::<Vec<_>>(),
            identity: reader
                .name
                .map_or([self.instantiation, reader.source], |name| {
                    [name, &parameters]
                }),
            version: reader.version,
            options: reader.options,
            path_parts: cut.map_or(reader.arguments.len(), |(position, _)| position),
            // The type checker cannot see a `Result` behind a type parameter of an `impl` or a
            // trait, but the name of the instantiated type shows it.
            may_hold_errors: type_name::<V>().contains("core::result::Result<"),
        };
        Binding::new::<V>(cache.instance(), &description, || {
            if description.may_hold_errors {
                tracing::warn!(
                    function = reader.function,
                    value_type = type_name::<V>(),
                    "values of this type are never stored, since they may hold an error; have the function return `Result<T, E>` itself",
                );
            }
            if let Some((position, other)) = cut {
                tracing::info!(
                    function = reader.function,
                    namespace = reader.usage.namespace,
                    "the path ends before `{}`, because the namespace is keyed by `{other}` there, so more writes drop these entries; `key = ({})` says so",
                    reader.arguments[position],
                    reader.arguments[..position].join(", "),
                );
            }
        })
    }
}

/// What stands in angle brackets. A `name` replaces a function's path, but not these.
fn type_parameters(instantiation: &str) -> String {
    let mut depth = 0_usize;
    let mut inside = |c: &char| {
        depth += usize::from(*c == '<');
        let inside = depth > 0;
        depth = depth.saturating_sub(usize::from(*c == '>'));
        inside
    };
    instantiation
        .replace("->", "→")
        .chars()
        .filter(&mut inside)
        .collect()
}

/// Serves a call from memory, or gives what it takes to go on.
#[inline(always)]
pub(crate) fn lookup<V: Clone + 'static, R, M>(
    function: Function<'_>,
    parts: Parts<'_>,
    on_hit: impl FnOnce(V) -> R,
    on_miss: impl FnOnce(Miss<V>) -> M,
) -> Result<R, M> {
    let (call, mut key) = (CallOf(function.reader, parts), KeyWriter::new());
    call.identify_values(&mut key);
    let binding = match function.directory.among_first(function.likely_address()) {
        Some(binding) => BindingRef::Static(binding),
        None => function.binding::<V>(),
    };
    binding.look_up(&mut key, &call, on_hit, on_miss)
}
