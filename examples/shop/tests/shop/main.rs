//! The shop as a process and as a library, on real databases and a real Redis.

mod fleet;
mod isolation;
mod monitoring;
mod routes;
mod support;
mod tour;
mod transactions;

#[test]
fn every_namespace_is_read_and_written_alike() {
    // Account pages are dropped through the calls that they make.
    cache_runtime::check()
        .only_reads(shop::account::ACCOUNTS)
        .assert_ok();
}
