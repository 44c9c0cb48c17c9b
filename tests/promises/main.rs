//! The promises, through the public API, on the Redis that `CACHE_TEST_TOPOLOGY` names.
//!
//! Failing open hides a dead cache, so these tests count loads and hits as well as compare values.

mod batches;
mod configuration;
mod counts;
mod delivery;
mod fleet;
mod fresh;
mod handle;
mod identity;
mod installing;
mod leases;
mod lifetimes;
mod memory;
mod nesting;
mod outages;
mod overrides;
mod paths;
mod processes;
mod scopes;
mod shared_loads;
mod stale_windows;
mod support;
mod values;
mod writes;
