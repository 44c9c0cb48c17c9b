//! One round on each topology.

use std::process::Command;

fn assert_round_passes(seed: &str, topology: &str) {
    let run = Command::new(env!("CARGO_BIN_EXE_history"))
        .args(["--seed", seed])
        .output()
        .unwrap();
    let [report, errors] = [&run.stdout, &run.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(
        run.status.success() && errors.is_empty(),
        "{report}{errors}"
    );
    assert!(report.contains(topology), "{report}");
}

#[test]
fn no_read_breaks_a_promise_on_one_server() {
    assert_round_passes("0", "Standalone");
}

#[test]
fn no_read_breaks_a_promise_under_sentinel() {
    assert_round_passes("1", "Sentinel");
}

#[test]
fn no_read_breaks_a_promise_on_a_cluster() {
    assert_round_passes("2", "Cluster");
}
