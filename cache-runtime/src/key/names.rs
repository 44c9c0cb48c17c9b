//! The names of keys and channels in Redis. Local stamps go by the same names.
//!
//! A name is the prefix, `:@`, a kind, `:` and the rest. `@` is escaped everywhere else, so no
//! prefix, namespace or argument can spell a name of another kind or of another prefix.

use arrayvec::ArrayString;

use super::part::escape;
use super::{Path, Target};

#[derive(Clone)]
pub(crate) struct Names {
    /// The escaped prefix and `:@`.
    start: Box<str>,
}

impl Names {
    pub(crate) fn new(prefix: &str) -> Self {
        let mut start = String::new();
        for segment in prefix.split(':') {
            escape(segment, &mut start).expect("a string takes any text");
            start.push(':');
        }
        start.push('@');
        Self {
            start: start.into(),
        }
    }

    /// The stamps that an entry at `path` depends on.
    pub(crate) fn stamps_of(&self, path: &Path, mut visit: impl FnMut(&str)) {
        for prefix in path.proper_prefixes() {
            self.with(&["below:", prefix], &mut visit);
        }
        self.with(&["at:", path.as_str()], visit);
    }

    /// The stamps that an invalidation deletes.
    pub(crate) fn stamps_hit_by(&self, target: &Target, mut visit: impl FnMut(&str)) {
        if let Target::Overlapping(path) = target {
            self.with(&["below:", path.as_str()], &mut visit);
            for prefix in path.proper_prefixes() {
                self.with(&["at:", prefix], &mut visit);
            }
        }
        self.with(&["at:", target.path().as_str()], visit);
    }

    /// A stamp's name as an envelope holds it.
    pub(crate) fn shorten<'a>(&self, stamp: &'a str) -> &'a str {
        &stamp[self.start.len()..]
    }

    pub(crate) fn lengthen<R>(&self, short: &str, visit: impl FnOnce(&str) -> R) -> R {
        self.with(&[short], visit)
    }

    /// The braces put an entry and its lease on one Cluster node, which keeps their order.
    pub(crate) fn value<R>(
        &self,
        path: &Path,
        digest: &[u8; 16],
        visit: impl FnOnce(&str) -> R,
    ) -> R {
        let mut tag = const_hex::Buffer::<16>::new();
        self.with(
            &["value:", path.as_str(), ":{", tag.format(digest), "}"],
            visit,
        )
    }

    pub(crate) fn lease<R>(
        &self,
        digest: &[u8; 16],
        term: u64,
        visit: impl FnOnce(&str) -> R,
    ) -> R {
        let mut tag = const_hex::Buffer::<16>::new();
        self.with(
            &[
                "lease:{",
                tag.format(digest),
                "}:",
                itoa::Buffer::new().format(term),
            ],
            visit,
        )
    }

    /// Channels ignore the database number, so the name has to hold it.
    pub(crate) fn channel(&self, database: i64) -> String {
        format!("{}invalidate:{database}", self.start)
    }

    pub(crate) fn probe(&self, number: u32) -> String {
        format!("{}probe:{number}", self.start)
    }

    #[inline]
    fn with<R>(&self, pieces: &[&str], visit: impl FnOnce(&str) -> R) -> R {
        let mut short = ArrayString::<256>::new();
        if short.try_push_str(&self.start).is_ok()
            && pieces.iter().all(|piece| short.try_push_str(piece).is_ok())
        {
            return visit(&short);
        }
        visit(&[&self.start, pieces.concat().as_str()].concat())
    }
}
