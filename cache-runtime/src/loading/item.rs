//! One entry that a call wants, and how far the call has got with it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::binding::{Binding, Paths};
use crate::key::Key;
use crate::memory::{Dependencies, Dependency, Entry, Flight};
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

/// Where the entry is in Redis, and what was last seen there.
pub(super) struct Sighting {
    pub(super) key: Arc<str>,
    identity: u64,
    /// What each of the item's own stamps holds, before the server's identity is mixed in.
    pub(super) stored: SmallVec<[Option<u64>; 2]>,
    /// The serial of an envelope that was read and would not do.
    pub(super) refused: Option<u64>,
    /// Changes the name of the lease, to get past a holder that has had its time.
    pub(super) term: u64,
    /// A lease that this call holds.
    pub(super) lease: Option<Arc<str>>,
    pub(super) waited: bool,
}

pub(super) struct Item {
    pub(super) key: Key,
    pub(super) paths: Paths,
    /// The stamps of those paths.
    pub(super) own: Dependencies,
    pub(super) sighting: Option<Sighting>,
    /// An entry past its time, which a stale window may still serve.
    pub(super) old: Option<Entry>,
    pub(super) flight: Option<Arc<Flight>>,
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

impl Item {
    pub(super) fn new(key: Key, paths: Paths) -> Self {
        Self {
            key,
            paths,
            own: Dependencies::new(),
            sighting: None,
            old: None,
            flight: None,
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
            freshness.names.stamps_of(path, |name| {
                self.own.push(Dependency {
                    stamp: freshness.take(name),
                    token: 0,
                });
            });
        }
        if let Some(sighting) = &mut self.sighting {
            sighting.stored.fill(None);
        }
    }

    pub(super) fn sighting(&mut self, binding: &Binding) -> &mut Sighting {
        self.sighting.get_or_insert_with(|| {
            let digest = binding.digest(&self.key);
            Sighting {
                key: binding.freshness.names.value(&self.paths[0], &digest),
                identity: u64::from_le_bytes(*digest.first_chunk().expect("a digest is longer")),
                stored: smallvec::smallvec![None; self.own.len()],
                refused: None,
                term: 0,
                lease: None,
                waited: false,
            }
        })
    }

    /// A token counts only on the server that gave it: a restart or a failover can bring back a
    /// deleted stamp, but not the entries that were stored under it.
    pub(super) fn note_token(&mut self, index: usize, stored: Option<u64>, server: u64) {
        self.own[index].token = stored.unwrap_or_default() ^ server;
        if let Some(sighting) = &mut self.sighting {
            sighting.stored[index] = stored;
        }
    }

    /// `None` unless every one of the item's own stamps has a token.
    pub(super) fn fingerprint(&self) -> Option<u64> {
        let sighting = self.sighting.as_ref()?;
        let complete = sighting.stored.iter().all(Option::is_some);
        complete.then(|| {
            self.own
                .iter()
                .fold(sighting.identity, |hash, on| mix(hash, on.token))
        })
    }

    pub(super) fn take_lease(&mut self) -> Option<Arc<str>> {
        self.sighting.as_mut()?.lease.take()
    }

    pub(super) fn note_undecodable(&mut self, binding: &Binding) {
        if std::mem::replace(&mut self.why, Why::Undecodable) != Why::Undecodable {
            binding.shelf.counters.count(Event::Undecodable);
        }
    }
}
