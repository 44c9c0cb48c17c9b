//! Which entry makes room for a new one.
//!
//! New entries wait in a short queue. Those that are hit there move to the main queue, where a hand
//! goes round and takes one use from each entry. A key that comes to a full cache leaves a ghost.
//! When it comes back, it may replace an entry that has been idle for all the time that it was away.
//! So a scan passes through the short queue, a loop larger than the cache keeps a steady part of it,
//! and a new working set displaces the old one from its second visit on.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crate::sync::AtomicU8;

const MAX_USES: u8 = 3;
/// The short queue's room is lost to a loop, so it is kept small.
const RESIDENTS_PER_NEWCOMER: usize = 64;
/// With fewer, a new working set is noticed late; with more, rare keys displace popular ones.
const GHOSTS_PER_RESIDENT: usize = 4;
/// The furthest that the hand moves for one ghost.
const MAX_STEPS: usize = 16;

/// How often an entry was hit lately. A hot entry's count is full, so its hits write nothing.
#[derive(Default)]
pub(super) struct Uses(AtomicU8);

impl Uses {
    #[inline]
    pub(super) fn record(&self) {
        let uses = self.0.load(Relaxed);
        if uses < MAX_USES {
            self.0.store(uses + 1, Relaxed);
        }
    }

    pub(super) fn copy(&self) -> Self {
        Self(AtomicU8::new(self.0.load(Relaxed)))
    }

    fn spend(&self) -> bool {
        let uses = self.0.load(Relaxed);
        self.0.store(uses.saturating_sub(1), Relaxed);
        uses > 0
    }
}

/// Time, counted in keys that were judged. It wraps, which at worst misjudges an entry for a while.
#[derive(Clone, Copy, Default)]
struct Moment(u32);

impl Moment {
    fn since(self, earlier: Self) -> usize {
        self.0.wrapping_sub(earlier.0) as usize
    }
}

/// When keys last came. Each has one slot, which a later key takes over.
#[derive(Default)]
struct Ghosts(Vec<(u32, Moment)>);

enum Visit {
    First,
    /// Its slot has only just been taken by another, so a second visit would go unnoticed.
    Unrecorded,
    Again {
        away: usize,
    },
}

impl Ghosts {
    #[expect(clippy::cast_possible_truncation, reason = "parts of a hash")]
    fn visit(&mut self, hash: u64, now: Moment, residents: usize) -> Visit {
        let wanted = residents.max(1) * GHOSTS_PER_RESIDENT;
        if self.0.len() <= wanted / 2 {
            let long_ago = Moment(now.0.wrapping_sub(u32::MAX / 2));
            self.0 = vec![(0, long_ago); wanted];
        }
        let (slot, fingerprint) = (hash as usize % self.0.len(), (hash >> 32) as u32);
        let (previous, came_at) = self.0[slot];
        let away = now.since(came_at);
        // Two keys of a loop that share a slot would otherwise erase each other for ever.
        if previous != fingerprint && away <= residents / 4 {
            return Visit::Unrecorded;
        }
        self.0[slot] = (fingerprint, now);
        if previous == fingerprint {
            Visit::Again { away }
        } else {
            Visit::First
        }
    }
}

/// What a key that is not resident can expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Prospect {
    /// A place in the short queue, which it will most likely leave unused.
    Poor,
    /// A place in the short queue.
    Fair,
    /// The place of an idle entry.
    Earned,
}

/// Orders places, each of which stands for an entry. `uses` gives `None` for one that is gone.
pub(super) struct Eviction<P> {
    newcomers: VecDeque<P>,
    /// With the last time that the hand found a use.
    main: VecDeque<(P, Moment)>,
    /// The idle ones whose places others have earned.
    displaced: VecDeque<P>,
    ghosts: Ghosts,
    now: Moment,
}

impl<P> Default for Eviction<P> {
    fn default() -> Self {
        Self {
            newcomers: VecDeque::new(),
            main: VecDeque::new(),
            displaced: VecDeque::new(),
            ghosts: Ghosts::default(),
            now: Moment::default(),
        }
    }
}

impl<P> Eviction<P> {
    pub(super) fn len(&self) -> usize {
        self.newcomers.len() + self.main.len() + self.displaced.len()
    }

    fn room_for_newcomers(&self) -> usize {
        (self.len() / RESIDENTS_PER_NEWCOMER).max(1)
    }

    /// Notes that a key has come to a full cache.
    pub(super) fn judge<'a>(
        &mut self,
        hash: u64,
        uses: impl Fn(&P) -> Option<&'a Uses>,
    ) -> Prospect {
        self.now.0 = self.now.0.wrapping_add(1);
        let (residents, room) = (self.len(), self.room_for_newcomers());
        // Those that came before the cache was full had nobody to compete with.
        let early = self.newcomers.len().saturating_sub(room);
        let early = self.newcomers.drain(..early);
        self.main.extend(early.map(|place| (place, self.now)));
        match self.ghosts.visit(hash, self.now, residents) {
            Visit::First => Prospect::Poor,
            Visit::Unrecorded => Prospect::Fair,
            Visit::Again { away } if away <= room => Prospect::Fair,
            Visit::Again { away } => {
                // Each step wears down a resident, so a key that was long away gets few.
                let steps = (residents * GHOSTS_PER_RESIDENT / away).clamp(1, MAX_STEPS);
                let Some(idler) = (0..steps).find_map(|_| self.advance_hand(&uses, away + 1))
                else {
                    return Prospect::Poor;
                };
                self.displaced.push_back(idler);
                Prospect::Earned
            }
        }
    }

    pub(super) fn admit(&mut self, place: P, prospect: Prospect) {
        match prospect {
            Prospect::Poor | Prospect::Fair => self.newcomers.push_back(place),
            Prospect::Earned => self.main.push_back((place, self.now)),
        }
    }

    /// Also gives back the memory that a fuller cache needed.
    pub(super) fn retain(&mut self, keep: impl Fn(&P) -> bool) {
        for queue in [&mut self.newcomers, &mut self.displaced] {
            queue.retain(&keep);
            queue.shrink_to_fit();
        }
        self.main.retain(|(place, _)| keep(place));
        self.main.shrink_to_fit();
        self.ghosts = Ghosts::default();
    }

    /// The place to give up. Never the last of the short queue, unless it is the only one.
    pub(super) fn victim<'a>(&mut self, uses: impl Fn(&P) -> Option<&'a Uses>) -> Option<P> {
        let room = self.room_for_newcomers();
        let mut next = || {
            let is_over = self.newcomers.len() > room;
            let oldest = || is_over.then(|| self.newcomers.pop_front())?;
            self.displaced.pop_front().or_else(oldest)
        };
        while let Some(place) = next() {
            match uses(&place).map(Uses::spend) {
                Some(false) => return Some(place),
                Some(true) => self.main.push_back((place, self.now)),
                None => {}
            }
        }
        // Bounded, because readers can add uses as fast as the hand takes them.
        (0..self.main.len() * usize::from(MAX_USES))
            .find_map(|_| self.advance_hand(&uses, 0))
            .or_else(|| Some(self.main.pop_front()?.0))
            .or_else(|| self.newcomers.pop_front())
    }

    /// Takes out the place under the hand if its entry is gone, or unused for at least `idle`.
    fn advance_hand<'a>(
        &mut self,
        uses: &impl Fn(&P) -> Option<&'a Uses>,
        idle: usize,
    ) -> Option<P> {
        let (place, used_at) = self.main.pop_front()?;
        match uses(&place).map(Uses::spend) {
            Some(true) => self.main.push_back((place, self.now)),
            Some(false) if self.now.since(used_at) < idle => self.main.push_back((place, used_at)),
            _ => return Some(place),
        }
        None
    }
}

#[cfg(all(test, not(shuttle)))]
mod tests {
    use std::collections::HashMap;
    use std::hash::BuildHasher;
    use std::ops::Range;

    use rand::rngs::SmallRng;
    use rand::{RngExt, SeedableRng};

    use super::{Eviction, Prospect, Uses};

    /// The policy over a plain map.
    #[derive(Default)]
    struct Model {
        capacity: usize,
        /// Whether a key with a poor prospect is left out, as when its value came from Redis.
        is_choosy: bool,
        stored: usize,
        entries: HashMap<u64, Uses>,
        order: Eviction<u64>,
    }

    impl Model {
        fn new(capacity: usize) -> Self {
            Self {
                capacity,
                ..Self::default()
            }
        }

        fn choosy(capacity: usize) -> Self {
            Self {
                is_choosy: true,
                ..Self::new(capacity)
            }
        }

        fn both(capacity: usize) -> [Self; 2] {
            [Self::new(capacity), Self::choosy(capacity)]
        }

        fn hits(&mut self, key: u64) -> bool {
            if let Some(uses) = self.entries.get(&key) {
                uses.record();
                return true;
            }
            let prospect = if self.entries.len() < self.capacity {
                Prospect::Fair
            } else {
                let hash = foldhash::quality::FixedState::default().hash_one(key);
                self.order.judge(hash, |key| self.entries.get(key))
            };
            if self.is_choosy && prospect == Prospect::Poor {
                return false;
            }
            self.order.admit(key, prospect);
            self.stored += 1;
            self.entries.insert(key, Uses::default());
            while self.entries.len() > self.capacity {
                let victim = self.order.victim(|key| self.entries.get(key));
                self.entries.remove(&victim.unwrap());
            }
            false
        }

        /// The hits of the last lap.
        fn laps(&mut self, laps: usize, keys: Range<u64>) -> usize {
            let lap = |_| keys.clone().filter(|&key| self.hits(key)).count();
            (0..laps).map(lap).fold(0, |_, hits| hits)
        }
    }

    #[test]
    fn a_scan_leaves_the_working_set_in_place() {
        for mut model in Model::both(1_000) {
            model.laps(2, 0..900);
            model.laps(1, 10_000..30_000);
            assert_eq!(model.laps(1, 0..900), 900);
        }
    }

    #[test]
    fn a_loop_larger_than_the_cache_hits_nearly_all_that_fits() {
        for length in [1_050, 1_500, 3_000, 10_000] {
            for mut model in Model::both(1_000) {
                let hits = model.laps(8, 0..length);
                assert!(hits >= 975, "{hits} hits in a loop of {length}");
            }
        }
    }

    #[test]
    fn a_new_loop_displaces_an_old_one() {
        for length in [900, 1_500, 2_500] {
            for mut model in Model::both(1_000) {
                model.laps(8, 0..length);
                let hits = model.laps(8, 10_000..10_000 + length);
                assert!(hits >= 800, "{hits} hits in a loop of {length}");
            }
        }
    }

    #[test]
    fn popular_keys_win_their_places_among_one_time_keys() {
        let mut random = SmallRng::seed_from_u64(1);
        let mut model = Model::new(1_000);
        model.laps(1, 10_000..11_000);
        for one_time in 20_000..60_000 {
            model.hits(one_time);
            model.hits(random.random_range(0..800));
        }
        let hits = model.laps(1, 0..800);
        assert!(hits >= 790, "{hits} of 800 popular keys are resident");
    }

    #[test]
    fn leaving_out_poor_prospects_saves_most_copies_and_costs_few_hits() {
        let [(all_hits, all_stored), (hits, stored)] = Model::both(1_000).map(|mut model| {
            let mut random = SmallRng::seed_from_u64(3);
            // Each doubling of the keys is asked for equally often, much as by Zipf's law.
            let hits = |_: &u32| {
                let first = 1_u64 << random.random_range(0..14);
                model.hits(random.random_range(first..2 * first))
            };
            ((0..200_000).filter(hits).count(), model.stored)
        });
        assert!(stored * 3 < all_stored, "{stored} of {all_stored} copies");
        assert!(hits * 100 > all_hits * 98, "{hits} of {all_hits} hits");
    }

    #[test]
    fn a_key_that_is_left_out_is_taken_when_it_comes_straight_back() {
        for capacity in [1, 2, 10, 200] {
            let mut model = Model::choosy(capacity);
            for key in 0..2_000 {
                assert_eq!(model.laps(3, key..key + 1), 1, "capacity {capacity}");
            }
        }
    }

    #[test]
    fn a_cache_that_is_just_full_makes_room_for_a_small_new_loop() {
        let mut model = Model::choosy(1_000);
        model.laps(1, 0..1_000);
        assert_eq!(model.laps(5, 5_000..5_020), 20);
    }

    #[test]
    fn a_new_entry_is_there_for_the_next_call() {
        let mut random = SmallRng::seed_from_u64(2);
        for capacity in [1, 2, 3, 10, 200] {
            let mut model = Model::new(capacity);
            for _ in 0..5_000 {
                let key = random.random_range(0..3 * capacity as u64);
                model.hits(key);
                assert!(model.entries.contains_key(&key), "capacity {capacity}");
            }
        }
    }
}
