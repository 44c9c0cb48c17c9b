//! The primitives under local stamps, shared loads and eviction. With `--cfg shuttle` the model
//! checker supplies them, and so explores the production code.

#[cfg(not(shuttle))]
pub(crate) use {
    parking_lot::Mutex,
    std::sync::atomic::{AtomicU8, AtomicU64},
};

#[cfg(shuttle)]
pub(crate) use shuttle::sync::atomic::{AtomicU8, AtomicU64};

#[cfg(shuttle)]
#[derive(Default)]
pub(crate) struct Mutex<T>(shuttle::sync::Mutex<T>);

#[cfg(shuttle)]
impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(shuttle::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> shuttle::sync::MutexGuard<'_, T> {
        self.0.lock().expect("no model panics under a lock")
    }
}
