//! A set of invalidations that stays bounded by growing coarser, never by forgetting.

use foldhash::{HashMap, HashSet};

use super::{Path, Target};

/// More paths than this in one namespace collapse into the namespace.
const MAX_PATHS: usize = 10_000;

/// By escaped namespace.
#[derive(Default)]
pub(crate) struct Targets(HashMap<Box<str>, Aim>);

enum Aim {
    Paths(HashSet<Target>),
    Whole(Target),
}

impl Targets {
    pub(crate) fn insert(&mut self, target: Target) {
        let namespace = target.path().namespace();
        let aim = match self.0.get_mut(namespace) {
            Some(aim) => aim,
            None => self
                .0
                .entry(namespace.into())
                .or_insert(Aim::Paths(HashSet::default())),
        };
        if let Aim::Paths(paths) = aim {
            if target.is_whole_namespace() || (paths.len() >= MAX_PATHS && !paths.contains(&target))
            {
                *aim = Aim::Whole(target.whole_namespace());
            } else {
                paths.insert(target);
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Target> {
        self.0.values().flat_map(|aim| {
            let (paths, whole) = match aim {
                Aim::Paths(paths) => (Some(paths), None),
                Aim::Whole(target) => (None, Some(target)),
            };
            paths.into_iter().flatten().chain(whole)
        })
    }

    pub(crate) fn to_vec(&self) -> Vec<Target> {
        self.iter().cloned().collect()
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.iter().map(Target::path)
    }
}

impl Extend<Target> for Targets {
    fn extend<I: IntoIterator<Item = Target>>(&mut self, targets: I) {
        for target in targets {
            self.insert(target);
        }
    }
}
