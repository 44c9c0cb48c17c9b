//! The one error type. Its text never holds an argument, a value or a password.

use std::borrow::Cow;
use std::fmt;

/// Why a cache could not be built, or why Redis has not done what was asked.
///
/// Cached functions never return it: they fail open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: Cow<'static, str>,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is wrong.
    Config,
    /// There is no connection to Redis.
    Unreachable,
    /// Redis did not answer in time.
    Timeout,
    /// Redis wants another user or password.
    Authentication,
    /// The Redis user may not run a command that the cache needs.
    Permission,
    /// Redis has reached `maxmemory`.
    OutOfMemory,
    /// Redis is loading its data.
    Loading,
    /// The server is a replica.
    ReadOnly,
    /// Redis refused a command for another reason.
    Refused,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    pub(crate) fn config(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(ErrorKind::Config, message)
    }

    pub(crate) fn missing_feature(what: &str, feature: &str) -> Self {
        Self::config(format!(
            "{what} needs the `{feature}` feature of cache-runtime"
        ))
    }

    pub(crate) fn timeout() -> Self {
        Self::new(ErrorKind::Timeout, "timed out waiting for Redis")
    }

    #[cfg(feature = "redis")]
    pub(crate) fn at(self, address: &str) -> Self {
        Self::new(self.kind, format!("{} (at {address})", self.message))
    }

    /// The cause, for programs. `Display` gives it for people.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
