//! One entry that a call wants, and how far the call has got with it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::binding::{Binding, Paths};
use crate::key::Key;
use crate::memory::{Basis, Dependencies, Dependency, Entry, Flight, Prospect, Stamp, Vouch};
use crate::remote::{Action, Answer, Commands};
use crate::stats::Event;
use crate::value::Value;

/// Why an entry had to be loaded, for the debug log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Why {
    Absent,
    Expired,
    Invalidated,
    Undecodable,
    RedisDown,
}

impl Why {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Absent => "absent",
            Self::Expired => "expired",
            Self::Invalidated => "invalidated",
            Self::Undecodable => "undecodable",
            Self::RedisDown => "redis down",
        }
    }
}

/// What a stamp held.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    pub(super) stored: Option<u64>,
    pub(super) server: u64,
}

impl Seen {
    pub(super) fn of(answer: &Answer) -> Self {
        Self {
            stored: answer.token(),
            server: answer.server,
        }
    }

    /// A token counts only on the server that gave it: a restart or a failover can bring back a
    /// deleted stamp, but not the entries that were stored under it.
    pub(super) fn bound(self) -> Option<u64> {
        Some(self.stored? ^ self.server)
    }
}

/// Where the entry is in Redis, and what was last seen there.
pub(super) struct Sighting {
    pub(super) digest: [u8; 16],
    /// One for each of the item's own stamps.
    pub(super) tokens: SmallVec<[Seen; 2]>,
    /// The serial of an envelope that was read and would not do.
    pub(super) refused: Option<u64>,
    /// Changes the name of the lease, to get past a holder that has had its time.
    pub(super) term: u64,
    /// The term in the name of a lease that this call holds.
    pub(super) lease: Option<u64>,
    pub(super) waited: bool,
    /// The entry has a stale window, and its time left was not asked.
    pub(super) is_undated: bool,
}

pub(super) struct Item {
    pub(super) key: Key,
    pub(super) paths: Paths,
    /// The local stamps of those paths, once they are needed.
    pub(super) own: SmallVec<[Arc<Stamp>; 2]>,
    pub(super) sighting: Option<Sighting>,
    /// An entry past its time, which a stale window may still serve.
    pub(super) old: Option<Entry>,
    pub(super) flight: Option<Arc<Flight>>,
    /// What memory has said of the key, if it was asked before Redis.
    pub(super) prospect: Option<Prospect>,
    pub(super) why: Why,
    pub(super) answer: Option<Value>,
    pub(super) counts_as: Option<Event>,
    /// Whether the load that the call is nested in knows what the result rests on.
    pub(super) is_reported: bool,
}

/// Order matters and equal tokens do not cancel out. The inputs are random, so nothing stronger is needed.
pub(super) fn mix(hash: u64, token: u64) -> u64 {
    (hash.rotate_left(5) ^ token).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// `None` unless every stamp has a token.
#[inline]
pub(super) fn fingerprint(
    digest: &[u8; 16],
    mut stamps: impl Iterator<Item = Seen>,
) -> Option<u64> {
    let identity = u64::from_le_bytes(*digest.first_chunk()?);
    stamps.try_fold(identity, |hash, seen| Some(mix(hash, seen.bound()?)))
}

/// The answers are the entry's time left if that is wanted, the entry, and its stamps.
#[inline]
pub(super) fn ask_for_entry(
    binding: &Binding,
    paths: &Paths,
    digest: &[u8; 16],
    wants_time: bool,
    commands: &mut Commands,
) {
    binding.freshness.names.value(&paths[0], digest, |key| {
        if wants_time {
            commands.push(key, Action::TimeLeft);
        }
        commands.push(key, Action::Fetch);
    });
    ask_for_stamps(binding, paths, commands);
}

#[inline]
pub(super) fn ask_for_stamps(binding: &Binding, paths: &Paths, commands: &mut Commands) {
    let names = &binding.freshness.names;
    for path in paths {
        names.stamps_of(path, |name| commands.push(name, Action::Token));
    }
}

impl Item {
    pub(super) fn new(key: Key, paths: Paths) -> Self {
        Self {
            key,
            paths,
            own: SmallVec::new(),
            sighting: None,
            old: None,
            flight: None,
            prospect: None,
            why: Why::Absent,
            answer: None,
            counts_as: None,
            is_reported: false,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.answer.is_none()
    }

    /// Must come before Redis is read or the body starts, so that any later write kills them.
    pub(super) fn take_stamps(&mut self, binding: &Binding) {
        let freshness = &binding.freshness;
        self.own.clear();
        for path in &self.paths {
            freshness
                .names
                .stamps_of(path, |name| self.own.push(freshness.take(name)));
        }
    }

    /// These two do nothing until the item has a sighting.
    pub(super) fn on_value(&self, binding: &Binding, commands: &mut Commands, action: Action) {
        if let Some(Sighting { digest, .. }) = &self.sighting {
            let push = |key: &str| commands.push(key, action);
            binding.freshness.names.value(&self.paths[0], digest, push);
        }
    }

    pub(super) fn on_lease(
        &self,
        binding: &Binding,
        commands: &mut Commands,
        term: u64,
        action: Action,
    ) {
        if let Some(Sighting { digest, .. }) = &self.sighting {
            binding
                .freshness
                .names
                .lease(digest, term, |key| commands.push(key, action));
        }
    }

    fn tokens(&self) -> impl Iterator<Item = Option<u64>> {
        self.sighting
            .iter()
            .flat_map(|sighting| &sighting.tokens)
            .map(|seen| seen.bound())
    }

    pub(super) fn dependencies(&self) -> Dependencies {
        let tokens = self
            .tokens()
            .map(Option::unwrap_or_default)
            .chain(std::iter::repeat(0));
        self.own
            .iter()
            .zip(tokens)
            .map(|(stamp, token)| Dependency {
                stamp: Arc::clone(stamp),
                token,
            })
            .collect()
    }

    /// Whether the tokens that were last seen are those with which `basis` starts.
    pub(super) fn has_tokens_of(&self, basis: &Basis) -> bool {
        let theirs = basis.dependencies.iter().map(|on| Some(on.token));
        basis.vouch == Vouch::Fleet
            && self.sighting.is_some()
            && self
                .tokens()
                .zip(theirs)
                .all(|(ours, theirs)| ours == theirs)
    }

    pub(super) fn sighting(&mut self, binding: &Binding) -> &mut Sighting {
        self.sighting.get_or_insert_with(|| {
            let digest = binding.digest(&self.key);
            let stamps = self
                .paths
                .iter()
                .map(|path| path.proper_prefixes().count() + 1);
            Sighting {
                digest,
                tokens: smallvec::smallvec![Seen::default(); stamps.sum()],
                refused: None,
                term: 0,
                lease: None,
                waited: false,
                is_undated: false,
            }
        })
    }

    pub(super) fn fingerprint(&self) -> Option<u64> {
        let Sighting { digest, tokens, .. } = self.sighting.as_ref()?;
        fingerprint(digest, tokens.iter().copied())
    }

    /// How a value from Redis counts.
    pub(super) fn redis_hit(&self) -> Event {
        let waited = self
            .sighting
            .as_ref()
            .is_some_and(|sighting| sighting.waited);
        if waited {
            Event::SharedLoad
        } else {
            Event::RedisHit
        }
    }

    pub(super) fn release(&mut self, binding: &Binding, commands: &mut Commands) {
        if let Some(term) = self
            .sighting
            .as_mut()
            .and_then(|sighting| sighting.lease.take())
        {
            self.on_lease(binding, commands, term, Action::Delete);
        }
    }

    pub(super) fn note_undecodable(&mut self, binding: &Binding) {
        if std::mem::replace(&mut self.why, Why::Undecodable) != Why::Undecodable {
            binding.shelf.counters.count(Event::Undecodable);
        }
    }
}
