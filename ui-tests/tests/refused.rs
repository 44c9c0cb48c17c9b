//! Every error that the attributes can give, with its message and its place.
//!
//! After a change, `TRYBUILD=overwrite cargo test -p ui-tests --test refused` writes the snapshots
//! again. Read them as a new user would.

#[test]
fn each_mistake_gets_one_error_with_its_remedy() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
