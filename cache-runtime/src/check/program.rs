//! Compares the attributes that share a namespace.

use std::collections::{BTreeMap, BTreeSet};

use super::report::{Kind, Problem};
use crate::site::{self, Reader, Usage, Writer, same_name};

/// The attributes by namespace.
pub(super) struct Program(BTreeMap<&'static str, Uses>);

#[derive(Default)]
struct Uses {
    /// A function reads its own namespace, and those that it `depends_on`.
    reads: Vec<(&'static Reader, Usage)>,
    writers: Vec<&'static Writer>,
}

impl Program {
    pub(super) fn linked() -> Self {
        // Link order is arbitrary, and a report should not be.
        let mut readers: Vec<_> = site::readers().collect();
        let mut writers: Vec<_> = site::writers().collect();
        readers.sort_by_key(|reader| (reader.function, reader.source));
        writers.sort_by_key(|writer| (writer.function, writer.usage.key));

        let mut namespaces = BTreeMap::<_, Uses>::new();
        for reader in readers {
            for usage in [&reader.usage].into_iter().chain(reader.depends_on) {
                namespaces
                    .entry(usage.namespace)
                    .or_default()
                    .reads
                    .push((reader, *usage));
            }
        }
        for writer in writers {
            namespaces
                .entry(writer.usage.namespace)
                .or_default()
                .writers
                .push(writer);
        }
        Self(namespaces)
    }

    fn names(&self, wanted: fn(&Uses) -> bool) -> impl Iterator<Item = &'static str> {
        self.0
            .iter()
            .filter(move |(_, uses)| wanted(uses))
            .map(|(name, _)| *name)
    }

    pub(super) fn problems(&self) -> Vec<Problem> {
        let of_namespace = |(namespace, uses): (&&'static str, &Uses)| {
            let one_sided = self.one_sided(namespace, uses);
            let own_cache = uses.own_cache_on_one_side(namespace);
            let others = [
                uses.differing_keys(namespace),
                uses.differing_namesakes(namespace),
            ];
            one_sided
                .into_iter()
                .chain(own_cache)
                .chain(others.into_iter().flatten())
        };
        self.0.iter().flat_map(of_namespace).collect()
    }

    fn one_sided(&self, namespace: &str, uses: &Uses) -> Option<Problem> {
        if uses.reads.is_empty() {
            let writers = listed(uses.writers.iter().map(|writer| writer.function));
            let text = format!("\"{namespace}\" is invalidated by {writers}, but nothing reads it");
            let remedy = format!(
                "if another program or a handle reads it, say `check().only_writes(\"{namespace}\")`"
            );
            let problem = Problem::new(Kind::NeverRead, namespace, text, remedy);
            return Some(problem.suggesting(self.names(|uses| !uses.reads.is_empty())));
        }
        if uses.writers.is_empty()
            && uses
                .reads
                .iter()
                .any(|(reader, usage)| self.needs_writer(reader, usage))
        {
            let readers = listed(uses.reads.iter().map(|(reader, _)| reader.function));
            let text = format!("\"{namespace}\" is read by {readers}, but nothing invalidates it");
            let remedy = format!(
                "add `#[invalidates]` to its writes; if it is invalidated elsewhere or only expires, say `check().only_reads(\"{namespace}\")`"
            );
            let problem = Problem::new(Kind::NeverWritten, namespace, text, remedy);
            return Some(problem.suggesting(self.names(|uses| !uses.writers.is_empty())));
        }
        None
    }

    /// A join needs no writer in its own namespace if one of those that it depends on has one.
    fn needs_writer(&self, reader: &Reader, usage: &Usage) -> bool {
        let is_written = |other: &Usage| !self.0[other.namespace].writers.is_empty();
        let is_join =
            usage.namespace == reader.usage.namespace && reader.depends_on.iter().any(is_written);
        !is_join
    }

    pub(super) fn unused_override(&self, namespace: &str) -> Problem {
        let text = format!("the configuration overrides \"{namespace}\", but nothing uses it");
        let problem = Problem::new(
            Kind::UnusedOverride,
            namespace,
            text,
            "correct or remove the override",
        );
        problem.suggesting(self.names(|_| true))
    }
}

impl Uses {
    fn own_cache_on_one_side(&self, namespace: &str) -> Option<Problem> {
        let readers = self
            .reads
            .iter()
            .map(|(reader, _)| (reader.function, reader.own_cache));
        let writers = self
            .writers
            .iter()
            .map(|writer| (writer.function, writer.own_cache));
        let unmatched = |ours: &[(&'static str, bool)], theirs: &[(&'static str, bool)]| {
            let (other, _) = theirs.first()?;
            let (function, own) = ours
                .iter()
                .find(|(_, own)| theirs.iter().all(|(_, other)| other != own))?;
            Some(if *own {
                (*function, *other)
            } else {
                (*other, *function)
            })
        };
        let (readers, writers): (Vec<_>, Vec<_>) = (readers.collect(), writers.collect());
        let (with, without) =
            unmatched(&readers, &writers).or_else(|| unmatched(&writers, &readers))?;
        let text = format!(
            "in \"{namespace}\", `{with}` says `cache = …` but `{without}` uses the installed cache"
        );
        Some(Problem::new(
            Kind::OwnCache,
            namespace,
            text,
            "give the readers and the writers the same cache",
        ))
    }

    /// A default path gives way to the writers' names by itself. An explicit key does not.
    fn differing_keys(&self, namespace: &str) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (reader, usage) in &self.reads {
            let differing = self.writers.iter().find_map(|writer| {
                let (ours, theirs) = first_difference(namespace, usage, &writer.usage)?;
                Some((ours, theirs, writer.function))
            });
            problems.extend(differing.map(|(ours, theirs, writer)| {
                let text = format!(
                    "in \"{namespace}\", `{}` is keyed by `{ours}` where `{writer}` is keyed by `{theirs}`, so that write may miss its entries",
                    reader.function,
                );
                let remedy = format!("key both alike, or end the reader's key earlier; if the two are the same value, say `check().keys_agree(\"{namespace}\")`");
                Problem::new(Kind::KeyNames, namespace, text, remedy)
            }));
        }
        problems
    }

    fn differing_namesakes(&self, namespace: &str) -> Vec<Problem> {
        let mut firsts = BTreeMap::new();
        let readers = self.reads.iter().map(|(reader, _)| *reader);
        let compare = |reader: &'static Reader| {
            let name = reader
                .name
                .filter(|_| reader.usage.namespace == namespace)?;
            let first = *firsts.entry(name).or_insert(reader);
            let options = differing_options(first, reader);
            let text = format!(
                "in \"{namespace}\", `{}` and `{}` share the name \"{name}\" but differ in {}",
                first.function,
                reader.function,
                listed(options.iter().copied()),
            );
            let remedy = "functions that share entries need the same options: align them, or give one another name";
            (!options.is_empty()).then(|| Problem::new(Kind::Namesakes, namespace, text, remedy))
        };
        readers.filter_map(compare).collect()
    }
}

/// The names of the first parts that a reader and a writer seem to mean differently.
fn first_difference(
    namespace: &str,
    read: &Usage,
    written: &Usage,
) -> Option<(&'static str, &'static str)> {
    let has_checked_types = |usage: &Usage| usage.declared.is_some_and(|parts| !parts.is_empty());
    if has_checked_types(read) && has_checked_types(written) {
        return None;
    }
    // In "user", `user_id` is `id`.
    let unqualified = |name: &'static str| {
        let (owner, rest) = name.rsplit_once('_').unwrap_or_default();
        if same_name(owner, namespace) {
            rest
        } else {
            name
        }
    };
    let is_constant = |name: &str| {
        name.starts_with(|first: char| {
            first == '"' || first.is_ascii_digit() || first.is_uppercase()
        })
    };
    let mut pairs = read.key?.iter().copied().zip(written.key?.iter().copied());
    pairs
        .find(|(ours, theirs)| !same_name(unqualified(ours), unqualified(theirs)))
        .filter(|(ours, theirs)| !(is_constant(ours) && is_constant(theirs)))
}

fn differing_options(a: &Reader, b: &Reader) -> Vec<&'static str> {
    let namespaces = |reader: &Reader| {
        reader
            .depends_on
            .iter()
            .map(|usage| usage.namespace)
            .collect::<Vec<_>>()
    };
    // Entries are shared only where the paths agree, and a default path goes by the arguments' names.
    let path_parts = |reader: &Reader| {
        let by_default = || {
            reader
                .first_foreign_argument()
                .map_or(reader.arguments.len(), |(position, _)| position)
        };
        reader
            .usage
            .key
            .map_or_else(by_default, <[_]>::len)
            .min(crate::key::MAX_PARTS)
    };
    let (ours, theirs) = (a.options, b.options);
    let differences = [
        ("ttl", ours.ttl != theirs.ttl),
        ("jitter", ours.jitter != theirs.jitter),
        ("negative_ttl", ours.negative_ttl != theirs.negative_ttl),
        ("tier", ours.tier != theirs.tier),
        ("capacity", ours.capacity != theirs.capacity),
        ("max_bytes", ours.max_bytes != theirs.max_bytes),
        (
            "stale_while_loading",
            ours.stale_while_loading != theirs.stale_while_loading,
        ),
        (
            "stale_if_error",
            ours.stale_if_error != theirs.stale_if_error,
        ),
        ("max_wait", ours.max_wait != theirs.max_wait),
        ("key", path_parts(a) != path_parts(b)),
        ("version", a.version != b.version),
        ("cache", a.own_cache != b.own_cache),
        ("depends_on", namespaces(a) != namespaces(b)),
    ];
    differences
        .into_iter()
        .filter_map(|(option, differs)| differs.then_some(option))
        .collect()
}

/// The names in backticks, each once.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: BTreeSet<_> = names.collect();
    names
        .iter()
        .map(|name| format!("`{name}`"))
        .collect::<Vec<_>>()
        .join(", ")
}
