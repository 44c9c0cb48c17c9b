//! Which entry makes room for a new one.
//!
//! New entries wait in a short queue. Those that are hit there move to the main queue, where a hand
//! goes round and takes one use from each entry until it finds one with none. The others leave a
//! ghost, and on coming back may replace the entry under the hand only if that one is unused. So a
//! scan passes through the short queue, and a loop larger than the cache keeps a steady part of it.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use crate::sync::AtomicU8;

const MAX_USES: u8 = 3;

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

/// The hashes of entries that were turned away, in two generations.
#[derive(Default)]
struct Ghosts {
    young: foldhash::HashSet<u64>,
    old: foldhash::HashSet<u64>,
}

impl Ghosts {
    /// Says whether the hash was already here.
    fn revisit(&mut self, hash: u64, residents: usize) -> bool {
        if self.young.len() > residents / 2 {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
        !self.young.insert(hash) || self.old.contains(&hash)
    }
}

/// Orders places, each of which stands for an entry. `uses` gives `None` for one that is gone.
pub(super) struct Eviction<P> {
    newcomers: VecDeque<(P, u64)>,
    main: VecDeque<P>,
    ghosts: Ghosts,
}

impl<P> Default for Eviction<P> {
    fn default() -> Self {
        Self {
            newcomers: VecDeque::new(),
            main: VecDeque::new(),
            ghosts: Ghosts::default(),
        }
    }
}

impl<P> Eviction<P> {
    pub(super) fn len(&self) -> usize {
        self.newcomers.len() + self.main.len()
    }

    pub(super) fn admit(&mut self, place: P, hash: u64) {
        self.newcomers.push_back((place, hash));
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&P) -> bool) {
        self.newcomers.retain(|(place, _)| keep(place));
        self.main.retain(keep);
        self.newcomers.shrink_to_fit();
        self.main.shrink_to_fit();
    }

    /// The place to give up. Never the newest, unless it is the only one.
    pub(super) fn victim<'a>(&mut self, uses: impl Fn(&P) -> Option<&'a Uses>) -> Option<P> {
        let residents = self.len();
        let share = (residents / 10).max(1);
        while self.newcomers.len() > share {
            let (place, hash) = self.newcomers.pop_front()?;
            let Some(count) = uses(&place) else { continue };
            // Until the cache is full there is nobody to compete with.
            if self.newcomers.len() > share || count.spend() {
                self.main.push_back(place);
                continue;
            }
            if self.ghosts.revisit(hash, residents)
                && let Some(unused) = self.advance_hand(&uses)
            {
                self.main.push_back(place);
                return Some(unused);
            }
            return Some(place);
        }
        // Bounded, because readers can add uses as fast as the hand takes them.
        (0..self.main.len() * usize::from(MAX_USES))
            .find_map(|_| self.advance_hand(&uses))
            .or_else(|| self.main.pop_front())
            .or_else(|| Some(self.newcomers.pop_front()?.0))
    }

    fn advance_hand<'a>(&mut self, uses: &impl Fn(&P) -> Option<&'a Uses>) -> Option<P> {
        let place = self.main.pop_front()?;
        if uses(&place).is_some_and(Uses::spend) {
            self.main.push_back(place);
            return None;
        }
        Some(place)
    }
}
