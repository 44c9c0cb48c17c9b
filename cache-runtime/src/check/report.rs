//! What a check found, in words that read well in a failed test.

use std::fmt;

/// What [`check`](crate::check()) found. `Display` and `Debug` both list the problems, each with its remedy.
#[must_use = "call `assert_ok` on it"]
#[derive(Clone)]
pub struct Report {
    pub(super) problems: Vec<Problem>,
}

impl Report {
    /// Says that this program writes the namespace, and something else reads it.
    pub fn only_writes(self, namespace: impl AsRef<str>) -> Self {
        self.without(Kind::NeverRead, namespace.as_ref())
    }

    /// Says that this program reads the namespace, and that its entries just expire or are
    /// invalidated by something else.
    pub fn only_reads(self, namespace: impl AsRef<str>) -> Self {
        self.without(Kind::NeverWritten, namespace.as_ref())
    }

    /// Says that the namespace's keys mean the same, though they go by different names.
    pub fn keys_agree(self, namespace: impl AsRef<str>) -> Self {
        self.without(Kind::KeyNames, namespace.as_ref())
    }

    fn without(mut self, kind: Kind, namespace: &str) -> Self {
        self.problems
            .retain(|problem| problem.kind != kind || problem.namespace != namespace);
        self
    }

    /// The problems, in the same order on every run.
    #[must_use]
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// Whether there are none.
    #[must_use]
    pub fn is_ok(&self) -> bool {
        self.problems.is_empty()
    }

    /// Fails a test with the report.
    ///
    /// # Panics
    ///
    /// If there is a problem.
    #[track_caller]
    pub fn assert_ok(&self) {
        assert!(self.is_ok(), "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.problems.len() {
            0 => f.write_str("the cache attributes agree with each other")?,
            1 => f.write_str("1 problem with the cache attributes:")?,
            count => write!(f, "{count} problems with the cache attributes:")?,
        }
        self.problems
            .iter()
            .try_for_each(|problem| write!(f, "\n\n{problem}"))
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One finding of [`check`](crate::check()). `Display` and `Debug` both give it with its remedy.
#[derive(Clone)]
pub struct Problem {
    kind: Kind,
    pub(super) namespace: String,
    pub(super) text: String,
    remedy: String,
    pub(super) is_likely_typo: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    NeverRead,
    NeverWritten,
    KeyNames,
    OwnCache,
    Namesakes,
    UnusedOverride,
}

impl Problem {
    pub(super) fn new(
        kind: Kind,
        namespace: &str,
        text: String,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            namespace: namespace.to_owned(),
            text,
            remedy: remedy.into(),
            is_likely_typo: false,
        }
    }

    /// Points to the candidate of which the namespace looks like a misspelling, if there is one.
    pub(super) fn suggesting<'a>(mut self, candidates: impl Iterator<Item = &'a str>) -> Self {
        let typed = self.namespace.to_lowercase();
        let distances = candidates.map(|name| {
            (
                strsim::damerau_levenshtein(&typed, &name.to_lowercase()),
                name,
            )
        });
        if let Some((_, name)) = distances
            .min()
            .filter(|(distance, _)| *distance <= typed.len().div_ceil(4))
        {
            self.text = format!("{}; did you mean \"{name}\"?", self.text);
            self.is_likely_typo = true;
        }
        self
    }

    /// The namespace that it is about.
    #[must_use]
    pub fn namespace(&self) -> &str {
        &self.namespace
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  help: {}", self.text, self.remedy)
    }
}

impl fmt::Debug for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
