//! Finds a function's binding without taking a lock or counting a reference.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use super::binding::{Binding, BindingRef};
use crate::background;

/// An instantiation, by the start and length of its name, and an instance.
pub(super) type Address = (usize, usize, u64);

/// One function's bindings. The first few are kept here for good, which covers most programs.
#[derive(Default)]
pub struct Directory([OnceLock<(Address, Arc<Binding>)>; 4]);

#[derive(Default)]
struct Overflow(RefCell<foldhash::HashMap<(usize, Address), Arc<Binding>>>);

impl Drop for Overflow {
    /// A thread that is ending cannot free a store: the map needs thread-locals that may be gone.
    fn drop(&mut self) {
        let bindings = self.0.take();
        background::runtime().spawn(async { drop(bindings) });
    }
}

thread_local! {
    /// The rest, by directory. Those of dropped caches are cleared out as it grows.
    static OVERFLOW: Overflow = Overflow::default();
}

impl Directory {
    #[must_use]
    pub const fn new() -> Self {
        Self([const { OnceLock::new() }; 4])
    }

    #[inline]
    pub(super) fn among_first(&self, address: Address) -> Option<&Binding> {
        let mut filled = self.0.iter().map_while(OnceLock::get);
        filled
            .find(|(at, _)| *at == address)
            .map(|(_, binding)| &**binding)
    }

    pub(super) fn find(&'static self, address: Address) -> Option<BindingRef> {
        let in_overflow =
            || OVERFLOW.try_with(|all| all.0.borrow().get(&self.within(address)).cloned());
        self.among_first(address)
            .map(BindingRef::Static)
            .or_else(|| in_overflow().ok()?.map(BindingRef::Counted))
    }

    pub(super) fn insert(&self, address: Address, binding: &Arc<Binding>) {
        let fits = |slot: &OnceLock<(Address, _)>| {
            slot.get_or_init(|| (address, Arc::clone(binding))).0 == address
        };
        if self.0.iter().any(fits) {
            return;
        }
        // Dropped after the borrow has ended, since they may hold users' values.
        let _closed = OVERFLOW.try_with(|all| {
            let mut all = all.0.borrow_mut();
            let is_full = all.len() == all.capacity();
            let closed: Vec<_> = if is_full {
                all.extract_if(|_, binding| binding.instance.is_closed())
                    .collect()
            } else {
                Vec::new()
            };
            all.insert(self.within(address), Arc::clone(binding));
            closed
        });
    }

    fn within(&self, address: Address) -> (usize, Address) {
        (std::ptr::from_ref(self).addr(), address)
    }
}
