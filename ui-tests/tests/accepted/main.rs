//! Code that the attributes must accept. All of it is run, and shown to cache and to invalidate.
//! `edition-2021/` compiles the same modules again.
#![forbid(unsafe_code)]
#![deny(warnings)]

mod batches;
mod declared;
mod options;
mod returns;
mod signatures;
mod traits;
mod writes;
