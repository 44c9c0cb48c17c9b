//! Invalidations that have been decided on, ready to be made together.

use std::time::Duration;

use futures_util::future::join_all;
use smallvec::SmallVec;

use crate::key::{Target, Targets};
use crate::remote::Receipt;
use crate::{Cache, Error};

struct Order {
    cache: Cache,
    again_after: Duration,
    targets: Targets,
}

#[derive(Default)]
pub(crate) struct Orders(SmallVec<[Order; 1]>);

/// Invalidations that have taken effect on this instance and are queued for Redis.
pub(super) struct Posted(SmallVec<[(Cache, Option<Receipt>); 1]>);

impl Orders {
    pub(super) fn add(
        &mut self,
        cache: &Cache,
        again_after: Duration,
        targets: impl IntoIterator<Item = Target>,
    ) {
        let same = |order: &Order| order.cache.is(cache) && order.again_after == again_after;
        let index = self.0.iter().position(same).unwrap_or_else(|| {
            self.0.push(Order {
                cache: cache.clone(),
                again_after,
                targets: Targets::default(),
            });
            self.0.len() - 1
        });
        self.0[index].targets.extend(targets);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for order in &other.0 {
            self.add(
                &order.cache,
                order.again_after,
                order.targets.iter().cloned(),
            );
        }
    }

    /// All that is for one cache goes to Redis in one piece.
    pub(super) fn post(&self) -> Posted {
        let mut posted = Posted(SmallVec::new());
        for Order { cache, .. } in &self.0 {
            if posted.0.iter().any(|(done, _)| done.is(cache)) {
                continue;
            }
            let orders = self.0.iter().filter(|order| order.cache.is(cache));
            let targets: Vec<_> = orders
                .clone()
                .flat_map(|order| order.targets.iter())
                .cloned()
                .collect();
            posted
                .0
                .push((cache.clone(), cache.instance().invalidate(&targets)));
            for order in orders {
                order
                    .targets
                    .iter()
                    .for_each(|target| cache.instance().repeat(target, order.again_after));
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
