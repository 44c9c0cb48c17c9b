//! The few things that the cache asks of Redis, in terms that know no client and no topology.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Error;

#[derive(Clone)]
pub(crate) enum Command {
    /// The bytes of an entry.
    Fetch(Arc<str>),
    /// The seal of an entry.
    Peek(Arc<str>),
    /// The milliseconds that a key has left.
    TimeLeft(Arc<str>),
    /// The token in a stamp or a lease.
    Token(Arc<str>),
    /// Stores the token unless the key exists, and answers with what was there.
    Create {
        key: Arc<str>,
        token: u64,
        life: Duration,
    },
    /// Makes a key live at least this long.
    Extend {
        key: Arc<str>,
        life: Duration,
    },
    /// Holds a moment and not a duration, so that time in a queue lengthens no lifetime.
    Store {
        key: Arc<str>,
        bytes: Arc<Vec<u8>>,
        until: Instant,
    },
    Delete(Arc<str>),
    Publish {
        channel: Arc<str>,
        message: String,
    },
}

impl Command {
    /// What routes the command on Cluster.
    pub(super) fn key(&self) -> &str {
        match self {
            Self::Fetch(key)
            | Self::Peek(key)
            | Self::TimeLeft(key)
            | Self::Token(key)
            | Self::Create { key, .. }
            | Self::Extend { key, .. }
            | Self::Store { key, .. }
            | Self::Delete(key)
            | Self::Publish { channel: key, .. } => key,
        }
    }

    pub(super) fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Fetch(_) | Self::Peek(_) | Self::TimeLeft(_) | Self::Token(_)
        )
    }

    pub(super) fn stored_bytes(&self) -> usize {
        match self {
            Self::Store { bytes, .. } => bytes.len(),
            _ => 0,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) enum Reply {
    /// No such key, or nothing to say.
    #[default]
    Nothing,
    Bytes(Vec<u8>),
    Number(i64),
    Token(u64),
    /// The key holds something that we did not write.
    Garbage,
    Refused(Box<Error>),
}

#[derive(Clone, Default)]
pub(crate) struct Answer {
    pub(crate) reply: Reply,
    /// Differs after a restart or a failover; zero if the server does not say who it is.
    pub(crate) server: u64,
}

impl Answer {
    pub(crate) fn token(&self) -> Option<u64> {
        match self.reply {
            Reply::Token(token) => Some(token),
            _ => None,
        }
    }

    pub(crate) fn refusal(&self) -> Option<&Error> {
        match &self.reply {
            Reply::Refused(error) => Some(error),
            _ => None,
        }
    }
}

/// Fails with the first refusal among the answers.
pub(crate) fn all_accepted(answers: &[Answer]) -> Result<(), Error> {
    answers
        .iter()
        .find_map(Answer::refusal)
        .cloned()
        .map_or(Ok(()), Err)
}
