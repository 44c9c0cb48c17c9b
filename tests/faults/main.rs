//! What callers see when Redis, the network, the runtime or the input goes wrong.
//! `docs/faults.md` has the table.

mod bad_states;
mod cluster;
mod connecting;
mod different_redis;
mod finite;
mod garbage;
mod runtimes;
mod secrets;
mod sentinel;
mod support;
mod tls;
