//! Which entry makes room for a new one.
//!
//! New entries wait in a short queue. Those that are hit there move to the main queue, where a hand
//! goes round and takes one use from each entry. The others leave a ghost. When a ghost's key comes
//! back, it may replace only an entry that has been idle for all the time that the key was away. So
//! a scan passes through the short queue, a loop larger than the cache keeps a steady part of it,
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

/// Time, counted in admissions. It wraps, which at worst misjudges an entry for a while.
#[derive(Clone, Copy, Default)]
struct Moment(u32);

impl Moment {
    fn since(self, earlier: Self) -> usize {
        self.0.wrapping_sub(earlier.0) as usize
    }
}

/// When keys were last turned away. Each has one slot, which a later key takes over.
#[derive(Default)]
struct Ghosts(Vec<(u32, Moment)>);

impl Ghosts {
    /// Leaves a ghost, and says how old the key's previous one was.
    #[expect(clippy::cast_possible_truncation, reason = "parts of a hash")]
    fn revisit(&mut self, hash: u64, now: Moment, residents: usize) -> Option<usize> {
        let wanted = residents * GHOSTS_PER_RESIDENT;
        if self.0.len() <= wanted / 2 {
            self.0 = vec![Default::default(); wanted];
        }
        let (slot, fingerprint) = (hash as usize % self.0.len(), (hash >> 32) as u32);
        let (previous, left_at) = self.0[slot];
        let age = now.since(left_at);
        // Two keys of a loop that share a slot would otherwise erase each other for ever.
        if previous == fingerprint || age > residents / 4 {
            self.0[slot] = (fingerprint, now);
        }
        (previous == fingerprint).then_some(age)
    }
}

/// Orders places, each of which stands for an entry. `uses` gives `None` for one that is gone.
pub(super) struct Eviction<P> {
    /// With the hash of the key.
    newcomers: VecDeque<(P, u64)>,
    /// With the last time that the hand found a use.
    main: VecDeque<(P, Moment)>,
    ghosts: Ghosts,
    now: Moment,
}

impl<P> Default for Eviction<P> {
    fn default() -> Self {
        Self {
            newcomers: VecDeque::new(),
            main: VecDeque::new(),
            ghosts: Ghosts::default(),
            now: Moment::default(),
        }
    }
}

impl<P> Eviction<P> {
    pub(super) fn len(&self) -> usize {
        self.newcomers.len() + self.main.len()
    }

    pub(super) fn admit(&mut self, place: P, hash: u64) {
        self.now.0 = self.now.0.wrapping_add(1);
        self.newcomers.push_back((place, hash));
    }

    /// Also gives back the memory that a fuller cache needed.
    pub(super) fn retain(&mut self, keep: impl Fn(&P) -> bool) {
        self.newcomers.retain(|(place, _)| keep(place));
        self.main.retain(|(place, _)| keep(place));
        self.newcomers.shrink_to_fit();
        self.main.shrink_to_fit();
        self.ghosts = Ghosts::default();
    }

    /// The place to give up. Never the newest, unless it is the only one.
    pub(super) fn victim<'a>(&mut self, uses: impl Fn(&P) -> Option<&'a Uses>) -> Option<P> {
        let residents = self.len();
        let share = (residents / RESIDENTS_PER_NEWCOMER).max(1);
        while self.newcomers.len() > share {
            let (place, hash) = self.newcomers.pop_front()?;
            let Some(count) = uses(&place) else { continue };
            // Until the cache is full there is nobody to compete with.
            if self.newcomers.len() > share || count.spend() {
                self.main.push_back((place, self.now));
                continue;
            }
            let idler = self
                .ghosts
                .revisit(hash, self.now, residents)
                .and_then(|away| {
                    // Each step wears down a resident, so a key that was long away gets few.
                    let steps = (residents * GHOSTS_PER_RESIDENT / away.max(1)).clamp(1, MAX_STEPS);
                    (0..steps).find_map(|_| self.advance_hand(&uses, away + 1))
                });
            if idler.is_none() {
                return Some(place);
            }
            self.main.push_back((place, self.now));
            return idler;
        }
        // Bounded, because readers can add uses as fast as the hand takes them.
        (0..self.main.len() * usize::from(MAX_USES))
            .find_map(|_| self.advance_hand(&uses, 0))
            .or_else(|| Some(self.main.pop_front()?.0))
            .or_else(|| Some(self.newcomers.pop_front()?.0))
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

    use super::{Eviction, Uses};

    /// The policy over a plain map.
    #[derive(Default)]
    struct Model {
        capacity: usize,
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

        fn hits(&mut self, key: u64) -> bool {
            if let Some(uses) = self.entries.get(&key) {
                uses.record();
                return true;
            }
            self.order
                .admit(key, foldhash::quality::FixedState::default().hash_one(key));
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
        let mut model = Model::new(1_000);
        model.laps(2, 0..900);
        model.laps(1, 10_000..30_000);
        assert_eq!(model.laps(1, 0..900), 900);
    }

    #[test]
    fn a_loop_larger_than_the_cache_hits_nearly_all_that_fits() {
        for length in [1_050, 1_500, 3_000, 10_000] {
            let hits = Model::new(1_000).laps(8, 0..length);
            assert!(hits >= 975, "{hits} hits in a loop of {length}");
        }
    }

    #[test]
    fn a_new_loop_displaces_an_old_one() {
        for length in [900, 1_500, 2_500] {
            let mut model = Model::new(1_000);
            model.laps(8, 0..length);
            let hits = model.laps(8, 10_000..10_000 + length);
            assert!(hits >= 800, "{hits} hits in a loop of {length}");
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
