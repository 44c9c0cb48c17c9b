//! Caching for async functions, in memory and Redis.

#[doc(hidden)]
pub mod site;
