//! The modules of `../tests/accepted`, compiled in edition 2021.
#![forbid(unsafe_code)]
#![deny(warnings)]

extern crate memo as cache_runtime;

// They are formatted in the style of the other edition.
#[rustfmt::skip]
#[path = "../../tests/accepted"]
mod accepted {
    mod batches;
    mod declared;
    mod options;
    mod returns;
    mod signatures;
    mod traits;
    mod writes;
}

#[tokio::test]
async fn a_renamed_or_re_exported_dependency_caches_and_invalidates() {
    let (_cache, db) = ui_tests::set_up();
    ui_tests::assert_caches_until!(
        ui_tests_2021::read(1, std::time::Duration::ZERO, db.load()).await,
        ui_tests_2021::write(1).await
    );
}
