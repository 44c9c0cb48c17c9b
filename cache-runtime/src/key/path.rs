//! Paths such as `order:7:2`, and what an invalidation aims at.

use std::fmt;

use super::part::{DIGEST_BYTES, MAX_PART_BYTES, MAX_PARTS, PartWriter, escape, is_reserved};

/// A namespace and up to three parts, escaped and joined by `:`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Path(Box<str>);

impl Path {
    pub(crate) fn of_namespace(name: &str) -> Self {
        let mut text = String::with_capacity(name.len());
        escape(name, &mut text).expect("a string takes any text");
        Self(text.into())
    }

    pub(crate) fn join(&self, parts: &PartWriter) -> Self {
        let mut text = String::with_capacity(self.0.len() + parts.as_str().len());
        text.push_str(&self.0);
        text.push_str(parts.as_str());
        Self(text.into())
    }

    /// Accepts only the spelling that we would have written: any other would match no entry.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut segments = text.split(':');
        let valid = segments
            .next()
            .is_some_and(|namespace| !namespace.is_empty() && is_escaped(namespace))
            && segments.by_ref().take(MAX_PARTS).all(is_part)
            && segments.next().is_none();
        valid.then(|| Self(text.into()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Still escaped.
    pub(crate) fn namespace(&self) -> &str {
        self.proper_prefixes().next().unwrap_or(&self.0)
    }

    pub(crate) fn namespace_as_typed(&self) -> String {
        let mut pieces = self.namespace().split('%');
        let mut name = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            name.extend(leading_escape(piece));
            name.push_str(&piece[2..]);
        }
        name
    }

    pub(crate) fn root(&self) -> Self {
        Self(self.namespace().into())
    }

    pub(crate) fn proper_prefixes(&self) -> impl Iterator<Item = &str> {
        let colons = self.0.bytes().enumerate().filter(|(_, byte)| *byte == b':');
        colons.map(|(at, _)| &self.0[..at])
    }
}

fn is_part(part: &str) -> bool {
    match part.strip_prefix('#') {
        Some(digest) => {
            digest.len() == 2 * DIGEST_BYTES
                && digest
                    .bytes()
                    .all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        }
        None => part.len() <= MAX_PART_BYTES && is_escaped(part),
    }
}

fn is_escaped(text: &str) -> bool {
    !text.contains(|c| c != '%' && is_reserved(c))
        && text
            .split('%')
            .skip(1)
            .all(|piece| leading_escape(piece).is_some())
}

/// The character that the two digits after a `%` stand for.
fn leading_escape(piece: &str) -> Option<char> {
    let digits = piece.get(..2)?;
    let upper_case = digits
        .bytes()
        .all(|digit| matches!(digit, b'0'..=b'9' | b'A'..=b'F'));
    let escaped = char::from(u8::from_str_radix(digits, 16).ok()?);
    (upper_case && is_reserved(escaped)).then_some(escaped)
}

/// The entries that one invalidation drops.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Target {
    /// Those whose path is a prefix of this one, or has it as a prefix.
    Overlapping(Path),
    /// Those with this very path.
    Exactly(Path),
}

impl Target {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix('=') {
            Some(path) => Path::parse(path).map(Self::Exactly),
            None => Path::parse(text).map(Self::Overlapping),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        let (Self::Overlapping(path) | Self::Exactly(path)) = self;
        path
    }

    pub(crate) fn is_whole_namespace(&self) -> bool {
        matches!(self, Self::Overlapping(path) if !path.0.contains(':'))
    }

    pub(crate) fn whole_namespace(&self) -> Self {
        Self::Overlapping(self.path().root())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overlapping(path) => f.write_str(&path.0),
            Self::Exactly(path) => write!(f, "={}", path.0),
        }
    }
}
