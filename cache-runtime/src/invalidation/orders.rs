//! Invalidations that have been decided on, ready to be made together.

use std::time::Duration;

use futures_util::future::join_all;
use smallvec::SmallVec;

use crate::key::{Target, Targets};
use crate::remote::Receipt;
use crate::{Cache, Error};

#[derive(Clone)]
pub(super) struct Terms {
    pub(super) cache: Cache,
    /// The cache was the installed one, so whichever replaces it is meant as well.
    pub(super) follows_install: bool,
    pub(super) again_after: Duration,
}

struct Order {
    terms: Terms,
    targets: Targets,
}

#[derive(Default)]
pub(crate) struct Orders(SmallVec<[Order; 1]>);

/// Invalidations that have taken effect on this instance and are queued for Redis.
pub(super) struct Posted(SmallVec<[(Cache, Option<Receipt>); 1]>);

impl Orders {
    pub(super) fn add(&mut self, terms: Terms, targets: impl IntoIterator<Item = Target>) {
        let same = |Order { terms: other, .. }: &Order| {
            other.cache.is(&terms.cache)
                && (other.follows_install, other.again_after)
                    == (terms.follows_install, terms.again_after)
        };
        let index = self.0.iter().position(same).unwrap_or_else(|| {
            self.0.push(Order {
                terms,
                targets: Targets::default(),
            });
            self.0.len() - 1
        });
        self.0[index].targets.extend(targets);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for order in &other.0 {
            self.add(order.terms.clone(), order.targets.iter().cloned());
        }
    }

    /// All that is for one cache goes to Redis in one piece.
    pub(super) fn post(&self) -> Posted {
        let installed = self
            .0
            .iter()
            .any(|order| order.terms.follows_install)
            .then(Cache::current);
        let mut posted = Posted(SmallVec::new());
        for cache in self
            .0
            .iter()
            .map(|order| &order.terms.cache)
            .chain(&installed)
        {
            if posted.0.iter().any(|(done, _)| done.is(cache)) {
                continue;
            }
            let is_installed = installed
                .as_ref()
                .is_some_and(|installed| installed.is(cache));
            let orders = self.0.iter().filter(|order| {
                order.terms.cache.is(cache) || (order.terms.follows_install && is_installed)
            });
            let targets: Vec<_> = orders
                .clone()
                .flat_map(|order| order.targets.iter())
                .cloned()
                .collect();
            posted
                .0
                .push((cache.clone(), cache.instance().invalidate(&targets)));
            for Order { terms, targets } in orders {
                targets
                    .iter()
                    .for_each(|target| cache.instance().repeat(target, terms.again_after));
            }
        }
        posted
    }

    pub(super) fn span(&self) -> tracing::Span {
        let targets = || self.0.iter().flat_map(|order| order.targets.iter());
        let Some(first) = targets().next() else {
            return tracing::Span::none();
        };
        tracing::info_span!(
            "cache.invalidate",
            namespace = first.path().namespace_as_typed(),
            paths = targets().count()
        )
    }
}

impl Posted {
    pub(super) async fn delivered(self) -> Result<(), Error> {
        let waits = self.0.iter().map(|(cache, receipt)| async move {
            let instance = cache.instance();
            instance.delivered(*receipt, &mut instance.budget()).await
        });
        join_all(waits).await.into_iter().collect()
    }
}
