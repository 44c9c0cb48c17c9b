//! What a result rests on, and how an outer load inherits that from the calls that it makes.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Stamp, Ticket};
use crate::clock::Tick;
use crate::sync::Mutex;
use crate::value::Value;

/// An entry that inherits more stamps than this is not stored.
const MAX_DEPENDENCIES: usize = 1024;

/// The same for all the entries of a batch together, each of which inherits everything.
const MAX_BATCH_DEPENDENCIES: usize = 64 * MAX_DEPENDENCIES;

/// A stamp in both of its forms.
#[derive(Clone)]
pub(crate) struct Dependency {
    pub(crate) stamp: Arc<Stamp>,
    /// Meaningful under [`Vouch::Fleet`] only.
    pub(crate) token: u64,
}

pub(crate) type Dependencies = SmallVec<[Dependency; 2]>;

/// Who would learn of a write that affects a result. Weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Vouch {
    /// The list of dependencies is incomplete.
    Nobody,
    /// Local stamps cover it, but not all of them have a token in Redis.
    Instance,
    Fleet,
}

pub(crate) struct Basis {
    pub(crate) dependencies: Dependencies,
    /// Until then the result is too young for a missed message to matter.
    pub(crate) young_until: Tick,
    pub(crate) vouch: Vouch,
}

impl Basis {
    pub(crate) fn survived(&self, kill: u64) -> bool {
        self.dependencies.iter().all(|on| on.stamp.survived(kill))
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.dependencies.iter().all(|on| on.stamp.is_alive())
    }

    #[inline]
    pub(crate) fn is_trusted(&self, ticket: Ticket) -> bool {
        ticket.listening || ticket.now < self.young_until
    }

    pub(crate) fn admits(&self, ticket: Ticket) -> bool {
        self.is_trusted(ticket) && self.survived(ticket.last_kill)
    }
}

/// The result of a load.
#[derive(Clone)]
#[repr(C)]
pub(crate) struct Entry {
    pub(crate) value: Value,
    pub(crate) basis: Arc<Basis>,
    /// In the past for a result that may not be stored.
    pub(crate) expires: Tick,
}

struct Gathered {
    dependencies: foldhash::HashMap<(usize, u64), Dependency>,
    /// The stamps of inner calls that were still under way.
    watched: Vec<Arc<Stamp>>,
    young_until: Tick,
    expires: Tick,
    vouch: Vouch,
}

/// What the cached calls inside one running body have read so far.
pub(crate) struct Inherited {
    instance: u64,
    outer: Option<Arc<Self>>,
    gathered: Mutex<Gathered>,
}

impl Inherited {
    pub(crate) fn new(instance: u64, outer: Option<Arc<Self>>) -> Self {
        let gathered = Mutex::new(Gathered {
            dependencies: foldhash::HashMap::default(),
            watched: Vec::new(),
            young_until: Tick::NEVER,
            expires: Tick::NEVER,
            vouch: Vouch::Fleet,
        });
        Self {
            instance,
            outer,
            gathered,
        }
    }

    pub(super) fn and_outer(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |load| load.outer.as_deref())
    }

    /// The body has read something that no stamp covers.
    pub(crate) fn spoil(&self) {
        self.gathered.lock().vouch = Vouch::Nobody;
    }

    pub(crate) fn absorb(&self, instance: u64, inner: &Entry) {
        let gathered = &mut *self.gathered.lock();
        // The stamps of another cache mean nothing to this one.
        let vouch = if instance == self.instance {
            inner.basis.vouch
        } else {
            Vouch::Nobody
        };
        gathered.vouch = gathered.vouch.min(vouch);
        if gathered.vouch == Vouch::Nobody {
            return;
        }
        gathered.expires = gathered.expires.min(inner.expires);
        gathered.young_until = gathered.young_until.min(inner.basis.young_until);
        for on in &inner.basis.dependencies {
            let identity = (Arc::as_ptr(&on.stamp).addr(), on.token);
            gathered
                .dependencies
                .entry(identity)
                .or_insert_with(|| on.clone());
        }
        if gathered.dependencies.len() > MAX_DEPENDENCIES {
            gathered.vouch = Vouch::Nobody;
        }
    }

    /// Lets callers see, before they join, that an inner load has been overtaken by a write.
    pub(crate) fn watch(&self, instance: u64, inner: &[Arc<Stamp>]) {
        for load in self
            .and_outer()
            .take_while(|load| load.instance == instance)
        {
            let watched = &mut load.gathered.lock().watched;
            if watched.len() < MAX_DEPENDENCIES {
                watched.extend_from_slice(inner);
            }
        }
    }

    pub(crate) fn survived(&self, kill: u64) -> bool {
        let gathered = self.gathered.lock();
        let finished = gathered.dependencies.values().map(|on| &on.stamp);
        finished
            .chain(&gathered.watched)
            .all(|stamp| stamp.survived(kill))
    }

    /// Adds the inheritance to the basis of one of the body's `entries`, and gives its expiry.
    pub(crate) fn bequeath(&self, basis: &mut Basis, entries: usize) -> Tick {
        let gathered = self.gathered.lock();
        basis.vouch = basis.vouch.min(gathered.vouch);
        if gathered.dependencies.len() * entries > MAX_BATCH_DEPENDENCIES {
            basis.vouch = Vouch::Nobody;
        }
        if basis.vouch == Vouch::Nobody {
            return Tick::PAST;
        }
        basis.young_until = basis.young_until.min(gathered.young_until);
        let own = basis.dependencies.len();
        for inner in gathered.dependencies.values() {
            let same =
                |on: &Dependency| Arc::ptr_eq(&on.stamp, &inner.stamp) && on.token == inner.token;
            if !basis.dependencies[..own].iter().any(same) {
                basis.dependencies.push(inner.clone());
            }
        }
        gathered.expires
    }
}
