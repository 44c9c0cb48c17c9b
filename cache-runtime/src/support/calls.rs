//! The runtime's calls, in terms of the return type that the function declares.

use std::pin::Pin;

use super::shape::Shape;
use crate::loading::{Batch, BatchMap, Function, Hooks, Miss, Parts, lookup};
use crate::value::Encoding;

/// Proof that `V` has the traits that its options ask for.
pub struct Store<V>(pub(super) Encoding<V>);

impl<V: Clone + Send + Sync + 'static> Store<V> {
    /// `Ok` is what the function returns.
    #[inline(always)]
    pub fn lookup<R, E>(
        self,
        shape: Shape<R, V, E>,
        function: Function<'_>,
        parts: Parts<'_>,
    ) -> Result<R, SingleCall<R, V, E>> {
        let (join, encoding) = (shape.join, self.0);
        lookup(
            function,
            parts,
            move |value| join(Ok(value)),
            move |miss| SingleCall {
                miss,
                shape,
                encoding,
            },
        )
    }
}

impl<T> Store<Option<T>> {
    pub fn batch<R, M: BatchMap<Value = T>, E>(
        self,
        shape: Shape<R, M, E>,
        function: Function<'_>,
    ) -> BatchCall<R, M, E> {
        BatchCall {
            batch: Batch::new(function),
            shape,
            encoding: self.0,
        }
    }
}

pub struct SingleCall<R, V, E> {
    miss: Miss<V>,
    shape: Shape<R, V, E>,
    encoding: Encoding<V>,
}

impl<R, V: Clone + Send + Sync + 'static, E> SingleCall<R, V, E> {
    pub async fn load<F: Future<Output = R>>(self, hooks: Hooks<V, E>, body: Pin<&mut F>) -> R {
        let Shape {
            split,
            join,
            is_absent,
        } = self.shape;
        join(
            self.miss
                .load(self.encoding, hooks, is_absent, body, split)
                .await,
        )
    }
}

pub struct BatchCall<R, M: BatchMap, E> {
    batch: Batch<M>,
    shape: Shape<R, M, E>,
    encoding: Encoding<Option<M::Value>>,
}

impl<R, M: BatchMap, E> BatchCall<R, M, E> {
    pub fn ids<'a, L: IdList<M::Id> + ?Sized>(&mut self, list: &'a L) -> &'a [M::Id] {
        self.batch.reserve(list.ids().len());
        list.ids()
    }

    #[inline]
    pub fn add(&mut self, id: &M::Id, parts: Parts<'_>) {
        self.batch.add(id, parts);
    }

    pub async fn load<F: Future<Output = R>>(
        self,
        hooks: Hooks<M::Value, E>,
        body: impl FnOnce(Vec<M::Id>) -> F,
    ) -> R {
        let Shape { split, join, .. } = self.shape;
        join(self.batch.load(self.encoding, hooks, body, split).await)
    }
}

#[diagnostic::on_unimplemented(
    message = "the ids of this batch must be a `&[{Id}]` or a `Vec<{Id}>`",
    label = "the returned map is keyed by `{Id}`, but this is `{Self}`"
)]
pub trait IdList<Id> {
    fn ids(&self) -> &[Id];

    /// The ids that are missing, as the type that the body expects a reference to.
    #[allow(clippy::ptr_arg, reason = "the body may expect a `&Vec`")]
    fn lend(missing: &Vec<Id>) -> &Self;
}

#[diagnostic::do_not_recommend]
impl<Id> IdList<Id> for [Id] {
    fn ids(&self) -> &[Id] {
        self
    }

    fn lend(missing: &Vec<Id>) -> &Self {
        missing
    }
}

#[diagnostic::do_not_recommend]
impl<Id> IdList<Id> for Vec<Id> {
    fn ids(&self) -> &[Id] {
        self
    }

    fn lend(missing: &Vec<Id>) -> &Self {
        missing
    }
}
