//! `examples/statements` and `examples/schedules` do what they say, and end by themselves.

use crate::support::*;

const SUMMARY: [&str; 2] = [
    "free: 148 completed, 2 failed, 21 retried, 0 left",
    "paying: 48 completed, 2 failed, 7 retried, 0 left",
];

#[test]
fn statements_works_off_every_account() {
    let finished = run(&mut example("statements"));
    assert_eq!(finished.lines().last_chunk(), Some(&SUMMARY));
}

#[test]
#[cfg(unix)]
fn statements_stops_cleanly_on_ctrl_c_and_the_next_run_finishes() -> Outcome {
    let state = tempfile::tempdir()?;
    let process = Process::start(example("statements").arg(state.path()));
    // The store is opened after the signal handler is set.
    wait_until(|| state.path().read_dir().unwrap().next().is_some());
    process.interrupt();
    assert!(process.wait().success());

    // Work was left, and none of it looks like a crash.
    let queues = sledq::Store::open(state.path())?.stats()?;
    assert!(queues.iter().any(|queue| queue.counts.unfinished() > 0), "the signal stopped nothing");
    assert_eq!(Vec::from_iter(queues.iter().map(|queue| queue.totals.leases_lost)), [0, 0]);

    let finished = run(example("statements").arg(state.path()));
    assert_eq!(finished.lines().last_chunk(), Some(&SUMMARY));
    Ok(())
}

#[test]
fn schedules_changes_its_tenants_while_running() {
    let finished = run(&mut example("schedules"));
    let listings =
        finished.lines().into_iter().filter(|line| line.starts_with("  ") && !line.contains("synced"));
    let tenants = Vec::from_iter(listings.filter_map(|line| line.split_whitespace().next()));
    assert_eq!(tenants, ["bakery", "florist", "bakery", "florist", "garage", "garage"]);
}
