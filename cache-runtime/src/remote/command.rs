//! The few things that the cache asks of Redis, in terms that know no client and no topology.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use crate::Error;
use crate::clock::millis;

/// What is done with a key.
#[derive(Clone)]
pub(crate) enum Action {
    /// The bytes of an entry.
    Fetch,
    /// The seal of an entry.
    Peek,
    /// The milliseconds that the key has left.
    TimeLeft,
    /// The token in a stamp or a lease.
    Token,
    /// Stores the token unless the key exists, and answers with what was there.
    Create {
        token: u64,
        millis: u64,
    },
    /// Makes the key live at least this long.
    Extend {
        millis: u64,
    },
    /// Until a moment and not for a duration, so that time in a queue lengthens no lifetime.
    Store(Box<(Vec<u8>, Instant)>),
    Delete,
    /// The key is a channel.
    Publish(Box<str>),
}

impl Action {
    pub(crate) fn create(token: u64, life: Duration) -> Self {
        Self::Create {
            token,
            millis: millis(life),
        }
    }

    pub(crate) fn extend(life: Duration) -> Self {
        Self::Extend {
            millis: millis(life),
        }
    }

    pub(super) fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Fetch | Self::Peek | Self::TimeLeft | Self::Token
        )
    }

    pub(super) fn stored_bytes(&self) -> usize {
        match self {
            Self::Store(entry) => entry.0.len(),
            _ => 0,
        }
    }
}

/// Actions on keys, in order. Those of a call for one entry fit on the stack.
#[derive(Clone, Default)]
pub(crate) struct Commands {
    keys: SmallVec<[u8; 256]>,
    /// With the length of each one's key.
    actions: SmallVec<[(usize, Action); 4]>,
}

impl Commands {
    #[inline]
    pub(crate) fn push(&mut self, key: impl AsRef<[u8]>, action: Action) {
        self.keys.extend_from_slice(key.as_ref());
        self.actions.push((key.as_ref().len(), action));
    }

    /// Leaves `other` empty.
    pub(crate) fn append(&mut self, other: &mut Self) {
        self.keys.extend_from_slice(&other.keys);
        other.keys.clear();
        self.actions.append(&mut other.actions);
    }

    pub(crate) fn len(&self) -> usize {
        self.actions.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.actions.is_empty()
    }

    pub(super) fn key_bytes(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn clear(&mut self) {
        self.keys.clear();
        self.actions.clear();
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&[u8], &Action)> + Clone {
        let mut keys = &self.keys[..];
        self.actions
            .iter()
            .map(move |(len, action)| (keys.split_off(..*len).unwrap_or_default(), action))
    }
}

impl<K: AsRef<[u8]>> FromIterator<(K, Action)> for Commands {
    fn from_iter<I: IntoIterator<Item = (K, Action)>>(commands: I) -> Self {
        let mut all = Self::default();
        commands
            .into_iter()
            .for_each(|(key, action)| all.push(key, action));
        all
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
