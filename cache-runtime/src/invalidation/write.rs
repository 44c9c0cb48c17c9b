//! The guard around a write, which invalidates however the write ends.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use smallvec::SmallVec;
use tracing::Instrument;

use super::Orders;
use super::orders::{Posted, Terms};
use crate::key::{KeyPart, MAX_PARTS, PartWriter, Path, Target};
use crate::scope::Scope;
use crate::site::Writer;
use crate::{Cache, Error};

struct Attribute {
    writer: &'static Writer,
    cache: Cache,
    namespace: Path,
    targets: Vec<Target>,
    awaits_result: bool,
}

/// One call of an `#[invalidates]` function, or one [`transaction`].
#[doc(hidden)]
pub struct Write {
    attributes: SmallVec<[Attribute; 1]>,
    /// Shared by nested writes. The outermost makes all that is in it again.
    journal: Arc<Mutex<Orders>>,
    is_outermost: bool,
}

impl Default for Write {
    fn default() -> Self {
        Self::new()
    }
}

impl Write {
    #[must_use]
    pub fn new() -> Self {
        let outer = Scope::current().journal;
        Self {
            attributes: SmallVec::new(),
            is_outermost: outer.is_none(),
            journal: outer.unwrap_or_default(),
        }
    }

    /// Gives the index by which the attribute's keys are added.
    pub fn attribute(
        &mut self,
        writer: &'static Writer,
        cache: Option<&Cache>,
        key_from_result: bool,
    ) -> usize {
        self.attributes.push(Attribute {
            writer,
            cache: cache.cloned().unwrap_or_else(Cache::current),
            namespace: Path::of_namespace(writer.usage.namespace),
            targets: Vec::new(),
            awaits_result: key_from_result,
        });
        self.attributes.len() - 1
    }

    pub fn key(&mut self, index: usize, parts: &[&dyn KeyPart]) {
        self.aim(index, &PartWriter::of(parts));
    }

    /// One item of `keys`, where a tuple is several parts.
    pub fn spread_key(&mut self, index: usize, key: &dyn KeyPart) {
        self.aim(index, PartWriter::spelling(MAX_PARTS).spread(key));
    }

    fn aim(&mut self, index: usize, parts: &PartWriter) {
        let attribute = &mut self.attributes[index];
        attribute
            .targets
            .push(Target::Overlapping(attribute.namespace.join(parts)));
    }

    pub fn got_result(&mut self, index: usize) {
        self.attributes[index].awaits_result = false;
    }

    pub fn run<'a, F: Future>(
        &self,
        body: Pin<&'a mut F>,
    ) -> impl Future<Output = F::Output> + use<'a, F> {
        Scope {
            journal: Some(Arc::clone(&self.journal)),
            ..Scope::current()
        }
        .enter(body)
    }

    /// Never fails the write: what Redis does not have by now stays queued, and has been logged.
    pub async fn finish(mut self, ok: bool) {
        let (posted, span) = self.post(ok);
        let _queued = Box::pin(posted.delivered()).instrument(span).await;
    }

    /// Does nothing the second time.
    fn post(&mut self, ok: bool) -> (Posted, tracing::Span) {
        let mut orders = Orders::default();
        for attribute in self.attributes.drain(..) {
            let Attribute {
                writer,
                cache,
                namespace,
                mut targets,
                awaits_result,
            } = attribute;
            if writer.only_on_ok && !ok {
                continue;
            }
            if awaits_result {
                targets.push(Target::Exactly(namespace));
            }
            let again_after = cache
                .instance()
                .again_after(writer.usage.namespace, writer.again_after);
            orders.add(
                Terms {
                    cache,
                    follows_install: !writer.own_cache,
                    again_after,
                },
                targets,
            );
        }
        if std::mem::take(&mut self.is_outermost) {
            let inner = std::mem::take(&mut *self.journal.lock());
            orders.merge(&inner);
        } else {
            self.journal.lock().merge(&orders);
        }
        let span = orders.span();
        (span.in_scope(|| orders.post()), span)
    }
}

impl Drop for Write {
    /// After a panic or a cancellation nobody knows whether the write landed.
    fn drop(&mut self) {
        if self.is_outermost || !self.attributes.is_empty() {
            self.post(true);
        }
    }
}

/// Marks a future that runs a database transaction, commit included.
///
/// Inside it, cached functions just run their bodies, so that the transaction sees its own rows and
/// neither uncommitted rows nor an old snapshot reach the cache. Invalidations made inside it are
/// made again when it ends, however it ends. The mark does not cross `tokio::spawn`.
pub async fn transaction<F: Future>(future: F) -> F::Output {
    let write = Write::new();
    let output = write.run(pin!(future)).await;
    write.finish(true).await;
    output
}

impl Cache {
    /// Drops every entry whose path overlaps the namespace and key, on every instance.
    ///
    /// A tuple is several parts, and `()` is the whole namespace. The invalidation takes effect on
    /// this instance, and is queued for Redis, when the function is called; the future only waits.
    /// It is repeated only if the [`Config`](crate::Config) gives the namespace an `again_after`.
    ///
    /// # Errors
    ///
    /// Why Redis does not have it yet. It is queued, not lost.
    pub fn invalidate<N: AsRef<str>, K: Serialize>(
        &self,
        namespace: N,
        key: K,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<N, K> {
        let namespace = namespace.as_ref();
        let again_after = self.instance().again_after(namespace, Duration::ZERO);
        let path = Path::of_namespace(namespace).join(PartWriter::spelling(MAX_PARTS).spread(&key));
        let delivered = (!namespace.is_empty()).then(|| self.invalidate_path(path, again_after));
        async {
            delivered
                .ok_or(Error::config("the namespace is empty"))?
                .await
        }
    }

    pub(crate) fn invalidate_path(
        &self,
        path: Path,
        again_after: Duration,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        let mut orders = Orders::default();
        let terms = Terms {
            cache: self.clone(),
            follows_install: false,
            again_after,
        };
        orders.add(terms, [Target::Overlapping(path)]);
        if let Some(journal) = Scope::current().journal {
            journal.lock().merge(&orders);
        }
        let span = orders.span();
        span.in_scope(|| orders.post()).delivered().instrument(span)
    }
}
