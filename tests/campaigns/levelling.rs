//! Disk use follows what a store holds, not what has passed through it.

use std::time::Duration;

use sledq::{Backoff, JobOptions, QueueOptions, State, Store};

use crate::campaign::size;

/// The largest size of the store during each of `rounds`.
fn peaks(store: &Store, rounds: usize, mut round: impl FnMut(&mut dyn FnMut())) -> Vec<u64> {
    let mut peak_of_a_round = || {
        let mut peak = 0;
        round(&mut || peak = peak.max(store.disk_bytes().unwrap()));
        peak
    };
    (0..rounds).map(|_| peak_of_a_round()).collect()
}

/// These are about space, and push too often to wait for the disk each time.
fn unsynced() -> sledq::StoreOptions {
    Store::options().durability(sledq::Durability::ProcessCrash)
}

#[track_caller]
fn assert_below(peaks: &[u64], limit_mib: u64) {
    println!("peaks in MiB: {:?}", peaks.iter().map(|peak| peak >> 20).collect::<Vec<_>>());
    assert!(peaks.iter().all(|peak| *peak < limit_mib << 20), "{peaks:?}");
}

#[test]
fn large_jobs_passing_through_a_shallow_queue_leave_nothing_behind() {
    let dir = tempfile::tempdir().unwrap();
    let store = unsynced().open(dir.path()).unwrap();
    let (queue, page) = (store.queue::<String>("pages").unwrap(), "x".repeat(10_000));
    // A gigabyte passes. The 1,000 completed jobs that are kept are 10 MB.
    let peaks = peaks(&store, 10, |measure| {
        for _ in 0..10 {
            for _ in 0..100 {
                queue.push_batch([&page; 10]).unwrap();
                queue.claim_batch(10).unwrap().into_iter().for_each(|claim| claim.ack().unwrap());
            }
            measure();
        }
    });
    assert_below(&peaks, 200);
}

#[test]
fn two_old_jobs_do_not_pin_the_space_of_jobs_that_are_retried_for_ever() {
    let dir = tempfile::tempdir().unwrap();
    let store = unsynced().tiny_checkpoints(1 << 20).open(dir.path()).unwrap();
    let options = QueueOptions::new().max_attempts(u32::MAX).backoff(Backoff::fixed(Duration::ZERO));
    let queue = store.queue_with::<u32>("jobs", options).unwrap();
    queue.push(&0).unwrap();
    queue.claim().unwrap().unwrap().fail("for good").unwrap();
    queue.push_with(&0, JobOptions::new().delay(Duration::from_secs(365 * 86_400))).unwrap();
    queue.push_batch(&[1; 1000]).unwrap();

    // Each round journals 10 MB of errors.
    let error = "e".repeat(1000);
    let peaks = peaks(&store, size(12, 100), |measure| {
        queue.claim_batch(1000).unwrap().into_iter().for_each(|claim| claim.retry(&error).unwrap());
        measure();
    });
    assert_below(&peaks, 80);
    assert_eq!((queue.counts().failed, queue.counts().scheduled), (1, 1));
    assert!(queue.jobs(State::Ready).all(|job| job.unwrap().errors().len() == 5));
}

#[test]
fn a_store_that_is_filled_and_drained_stops_growing_and_compacts_to_little() {
    let dir = tempfile::tempdir().unwrap();
    let store = unsynced().open(dir.path()).unwrap();
    let (jobs, len) = size((10_000, 4000), (1_000_000, 256));
    let (queue, payload) = (store.queue::<String>("jobs").unwrap(), "x".repeat(len));
    let peaks = peaks(&store, 8, |measure| {
        (0..jobs).for_each(|_| _ = queue.push(&payload).unwrap());
        measure();
        assert_eq!(queue.try_iter().map(Result::unwrap).count(), jobs);
    });
    assert_below(&peaks, 100 + 2 * ((jobs * len) >> 20) as u64);

    store.compact().unwrap();
    let reserve = dir.path().join("reserve").metadata().unwrap().len();
    assert_below(&[store.disk_bytes().unwrap() - reserve], 8);
}
