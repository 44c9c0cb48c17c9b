//! The user's closures, and what the load path needs from an error type.

use std::any::TypeId;
use std::sync::Arc;
use std::time::Duration;

use super::lifetime::Verdict;
use crate::value::{Value, unerase};

pub struct Hooks<T, E> {
    pub ttl: Option<fn(&T) -> Duration>,
    pub store_if: Option<fn(&T) -> bool>,
    pub stale_when: Option<fn(&E) -> bool>,
    pub sharing: Option<ErrorSharing<E>>,
}

impl<T, E> Clone for Hooks<T, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, E> Copy for Hooks<T, E> {}

impl<T, E> Hooks<T, E> {
    pub const NONE: Self = Self {
        ttl: None,
        store_if: None,
        stale_when: None,
        sharing: None,
    };

    /// `value` is `None` for an id that a batch left out.
    pub(super) fn judge(self, value: Option<&T>, absent: bool) -> Verdict {
        Verdict {
            absent,
            ttl: self.ttl.zip(value).map(|(ttl, value)| ttl(value)),
            keep: self
                .store_if
                .zip(value)
                .is_none_or(|(keep, value)| keep(value)),
        }
    }
}

/// How an error is handed to the callers that waited for it.
pub struct ErrorSharing<E> {
    pub(super) type_id: TypeId,
    pub(super) erase: fn(&E) -> Value,
    pub(super) unerase: fn(Value) -> E,
}

impl<E> Clone for ErrorSharing<E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for ErrorSharing<E> {}

impl<E: Clone + Send + Sync + 'static> ErrorSharing<E> {
    #[must_use]
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self {
            type_id: TypeId::of::<E>(),
            erase: |error| Arc::new(error.clone()),
            unerase,
        }
    }
}
