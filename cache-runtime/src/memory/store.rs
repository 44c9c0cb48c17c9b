//! The entries of one function. Readers take no lock; whoever changes the map holds the books.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::RandomState;
use papaya::{Guard as _, HashMap};

use super::eviction::{Eviction, Prospect, Uses};
use super::{Entry, Ticket};
use crate::clock::Tick;
use crate::key::{Key, KeyRef};
use crate::sync::{AtomicU64, Mutex};

/// The map frees removed entries in batches. Past this many bytes we hurry it.
const MAX_UNFREED_BYTES: usize = 1 << 20;

/// Keeps the entries that were found under it from being freed.
pub(crate) type Guard<'a> = papaya::LocalGuard<'a>;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) entries: usize,
    pub(crate) bytes: usize,
}

/// The terms on which memory holds an entry.
#[derive(Clone, Copy)]
pub(crate) struct Tenure {
    pub(crate) serve_until: Tick,
    /// Later than `serve_until` when there is a stale window.
    pub(crate) keep_until: Tick,
    pub(crate) bytes: usize,
}

/// What a hit reads comes first, next to the key.
#[repr(C)]
struct Resident {
    uses: Uses,
    /// The last kill that the entry is known to have survived, which saves a hit the look at its stamps.
    survived: AtomicU64,
    serve_until: Tick,
    entry: Entry,
    keep_until: Tick,
    bytes: usize,
    place: u64,
}

/// A key's position in the eviction order. It lapses when the key is removed, even if it comes back.
struct Place {
    key: Key,
    number: u64,
}

#[derive(Default)]
struct Books {
    order: Eviction<Place>,
    places_given: u64,
    usage: Usage,
    unfreed_bytes: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) entries: usize,
    pub(crate) bytes: usize,
    pub(crate) evictions: u64,
}

impl Books {
    fn strike_off(&mut self, resident: &Resident, guard: &Guard<'_>) {
        self.usage.entries -= 1;
        self.usage.bytes -= resident.bytes;
        self.unfreed_bytes += resident.bytes;
        if self.unfreed_bytes > MAX_UNFREED_BYTES {
            self.unfreed_bytes = 0;
            guard.flush();
        }
    }
}

pub(crate) struct Store {
    map: HashMap<Key, Resident, RandomState>,
    hasher: RandomState,
    limits: Limits,
    /// Boxed, so that writers do not dirty a cache line that readers need.
    books: Box<Mutex<Books>>,
}

impl Store {
    pub(crate) fn new(limits: Limits) -> Self {
        Self {
            map: HashMap::default(),
            hasher: RandomState::default(),
            limits,
            books: Box::default(),
        }
    }

    #[inline(always)]
    pub(crate) fn guard(&self) -> Guard<'_> {
        self.map.guard()
    }

    /// The entry, if a call with this ticket may be served from it.
    #[inline(always)]
    pub(crate) fn hit<'g>(
        &self,
        key: KeyRef<'_>,
        ticket: Ticket,
        guard: &'g Guard<'_>,
    ) -> Option<&'g Entry> {
        let resident = self.map.get(&key, guard)?;
        if ticket.now >= resident.serve_until || !resident.entry.basis.is_trusted(ticket) {
            return None;
        }
        if resident.survived.load(Relaxed) < ticket.last_kill {
            if !resident.entry.basis.survived(ticket.last_kill) {
                return None;
            }
            resident.survived.store(ticket.last_kill, Relaxed);
        }
        resident.uses.record();
        Some(&resident.entry)
    }

    /// The entry, whether or not it may be served.
    pub(crate) fn peek(&self, key: &Key) -> Option<Entry> {
        self.map
            .pin()
            .get(key)
            .map(|resident| resident.entry.clone())
    }

    /// Counts as the key's visit, so the answer must be passed on to [`Self::insert`].
    pub(crate) fn judge(&self, key: &Key) -> Prospect {
        let guard = self.map.guard();
        if self.map.contains_key(key, &guard) {
            return Prospect::Fair;
        }
        self.prospect_of(key, &mut self.books.lock(), &guard)
    }

    fn prospect_of(&self, key: &Key, books: &mut Books, guard: &Guard<'_>) -> Prospect {
        let Usage { entries, bytes, .. } = books.usage;
        if entries < self.limits.entries && bytes + bytes / entries.max(1) <= self.limits.bytes {
            return Prospect::Fair;
        }
        let hash = self.hasher.hash_one(key);
        books.order.judge(hash, |place| self.uses(place, guard))
    }

    pub(crate) fn insert(&self, key: &Key, entry: Entry, tenure: Tenure, judged: Option<Prospect>) {
        if tenure.bytes > self.limits.bytes || self.limits.entries == 0 {
            return;
        }
        // Outlives the lock, so that no value is dropped under it.
        let guard = self.map.guard();
        let books = &mut *self.books.lock();
        let (uses, place) = if let Some(old) = self.map.get(key, &guard) {
            books.strike_off(old, &guard);
            old.uses.record();
            (old.uses.copy(), old.place)
        } else {
            books.places_given += 1;
            let place = Place {
                key: key.clone(),
                number: books.places_given,
            };
            let prospect = judged.unwrap_or_else(|| self.prospect_of(key, books, &guard));
            books.order.admit(place, prospect);
            (Uses::default(), books.places_given)
        };
        let resident = Resident {
            entry,
            serve_until: tenure.serve_until,
            keep_until: tenure.keep_until,
            bytes: tenure.bytes,
            survived: AtomicU64::new(0),
            uses,
            place,
        };
        self.map.insert(key.clone(), resident, &guard);
        books.usage.entries += 1;
        books.usage.bytes += tenure.bytes;

        while books.usage.entries > self.limits.entries || books.usage.bytes > self.limits.bytes {
            let Some(victim) = books.order.victim(|place| self.uses(place, &guard)) else {
                break;
            };
            if let Some(resident) = self.at(&victim, &guard) {
                self.map.remove(&victim.key, &guard);
                books.strike_off(resident, &guard);
                books.usage.evictions += 1;
            }
        }
    }

    fn at<'g>(&self, place: &Place, guard: &'g Guard<'_>) -> Option<&'g Resident> {
        self.map
            .get(&place.key, guard)
            .filter(|resident| resident.place == place.number)
    }

    fn uses<'g>(&self, place: &Place, guard: &'g Guard<'_>) -> Option<&'g Uses> {
        self.at(place, guard).map(|resident| &resident.uses)
    }

    /// Frees what is expired or invalidated by `now`, and says how many entries it looked at.
    pub(crate) fn sweep(&self, now: Tick) -> usize {
        let guard = self.map.guard();
        let is_spent =
            |resident: &Resident| now >= resident.keep_until || !resident.entry.basis.is_alive();
        let mut seen = 0;
        for (key, resident) in self.map.iter(&guard) {
            seen += 1;
            if is_spent(resident) {
                let books = &mut *self.books.lock();
                if let Ok(Some((_, gone))) =
                    self.map
                        .remove_if(key, |_, current| is_spent(current), &guard)
                {
                    books.strike_off(gone, &guard);
                }
            }
        }
        let books = &mut *self.books.lock();
        if books.order.len() > 2 * books.usage.entries {
            books.order.retain(|place| self.at(place, &guard).is_some());
        }
        guard.flush();
        seen
    }

    pub(crate) fn usage(&self) -> Usage {
        self.books.lock().usage
    }
}
