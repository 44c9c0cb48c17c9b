//! What the attributes say about a function, and the link-time list of all that they said.

use std::time::Duration;

/// Where the values of a function are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tier {
    /// In memory and in Redis.
    Both,
    /// In Redis alone, so that a write is seen at once by every instance.
    Redis,
    /// In memory alone. Invalidations from other instances still arrive.
    Local,
}

/// The options of `#[cached]` that are plain data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// Ignored when a closure takes the lifetime from the value.
    pub ttl: Duration,
    /// `None` is a tenth of the lifetime.
    pub jitter: Option<Duration>,
    pub negative_ttl: Duration,
    pub tier: Tier,
    pub capacity: usize,
    pub max_bytes: usize,
    pub stale_while_loading: Duration,
    pub stale_if_error: Duration,
    pub max_wait: Duration,
}

impl Options {
    pub const DEFAULT: Self = Self {
        ttl: Duration::from_secs(60),
        jitter: None,
        negative_ttl: Duration::from_secs(10),
        tier: Tier::Both,
        capacity: 10_000,
        max_bytes: 64 << 20,
        stale_while_loading: Duration::ZERO,
        stale_if_error: Duration::ZERO,
        max_wait: Duration::from_secs(5),
    };

    /// Whether subtracting the jitter always leaves some of the lifetime.
    #[must_use]
    pub const fn jitter_fits(&self) -> bool {
        match self.jitter {
            Some(jitter) => jitter.as_nanos() < self.ttl.as_nanos(),
            None => true,
        }
    }
}

/// A namespace as one attribute uses it.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub namespace: &'static str,
    /// The part names of a namespace that `namespace!` declared.
    pub declared: Option<&'static [&'static str]>,
    /// What the attribute's `key` calls each part; `None` without that option.
    pub key: Option<&'static [&'static str]>,
}

/// One `#[cached]` function.
#[derive(Debug)]
pub struct Reader {
    /// Module path and name, for people to read.
    pub function: &'static str,
    pub usage: Usage,
    pub depends_on: &'static [Usage],
    /// The names of the arguments in the identity, in order and without `self`.
    pub arguments: &'static [&'static str],
    /// A fingerprint of the function's source.
    pub source: &'static str,
    pub name: Option<&'static str>,
    pub version: &'static str,
    /// Whether the attribute says `cache = …`.
    pub own_cache: bool,
    pub options: Options,
}

/// One `#[invalidates]` attribute.
#[derive(Debug)]
pub struct Writer {
    /// Module path and name, for people to read.
    pub function: &'static str,
    pub usage: Usage,
    /// Whether the attribute says `cache = …`.
    pub own_cache: bool,
    /// `on = "ok"`.
    pub only_on_ok: bool,
    pub again_after: Duration,
}

impl Writer {
    pub const DEFAULT_AGAIN_AFTER: Duration = Duration::from_secs(2);
}

/// An item of the link-time list.
#[derive(Clone, Copy, Debug)]
pub enum Site {
    Reader(&'static Reader),
    Writer(&'static Writer),
}

inventory::collect!(Site);

pub(crate) fn readers() -> impl Iterator<Item = &'static Reader> {
    inventory::iter::<Site>().filter_map(|site| match site {
        Site::Reader(reader) => Some(*reader),
        Site::Writer(_) => None,
    })
}

pub(crate) fn writers() -> impl Iterator<Item = &'static Writer> {
    inventory::iter::<Site>().filter_map(|site| match site {
        Site::Writer(writer) => Some(*writer),
        Site::Reader(_) => None,
    })
}

/// A part such as `7` is an id, and has no name to disagree with. Text may be a tag of any kind.
fn is_number(name: &str) -> bool {
    name.parse::<i128>().is_ok()
}

/// Whether two key parts go by one name: `ids` is a collection of `id`.
pub(crate) const fn same_name(a: &str, b: &str) -> bool {
    let (mut a, mut b) = (a.as_bytes(), b.as_bytes());
    while let ([ours, rest_of_a @ ..], [theirs, rest_of_b @ ..]) = (a, b)
        && *ours == *theirs
    {
        (a, b) = (rest_of_a, rest_of_b);
    }
    matches!(
        (a, b),
        (b"", b"" | b"s" | b"es") | (b"s" | b"es", b"") | (b"y", b"ies") | (b"ies", b"y")
    )
}

impl Reader {
    /// The first argument that the namespace's declaration or one of its writers calls something
    /// else, with that other name. The default path ends before it: a write keyed by `id` has to
    /// reach an entry that was looked up by `email`.
    pub(crate) fn first_foreign_argument(&self) -> Option<(usize, &'static str)> {
        let keys = writers()
            .map(|writer| writer.usage)
            .filter(|usage| usage.namespace == self.usage.namespace)
            .filter_map(|usage| {
                usage
                    .declared
                    .filter(|names| !names.is_empty())
                    .or(usage.key)
            });
        keys.chain(self.usage.declared)
            .filter_map(|names| {
                let mut pairs = self.arguments.iter().zip(names);
                let position = pairs
                    .position(|(ours, theirs)| !same_name(ours, theirs) && !is_number(theirs))?;
                Some((position, names[position]))
            })
            .min()
    }
}
