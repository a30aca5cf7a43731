//! While the disk does not answer one thread, the others go on.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Store, StoreOptions};

/// Only a hang takes this long.
const WATCHDOG: Duration = Duration::from_secs(60);

/// Holds each step of one kind on a data file, until its sender is dropped.
struct Hang {
    step: DiskStep,
    /// The thread that opens the store and checks it is never held.
    spared: ThreadId,
    arrived: Sender<()>,
    release: Receiver<()>,
}

impl DiskObserver for Hang {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        if step == self.step
            && std::thread::current().id() != self.spared
            && path.to_string_lossy().contains("data-")
        {
            let _ = (self.arrived.send(()), self.release.recv());
        }
        Ok(())
    }
}

/// Runs `meanwhile` once `start`, or the checkpoint that it brings on, hangs at `step`.
fn while_hung(
    options: StoreOptions,
    path: &Path,
    step: DiskStep,
    start: impl FnOnce(&Store) + Send,
    meanwhile: impl FnOnce(&Store) + Send,
) {
    let ((arrived, arrivals), (release, released)) =
        (crossbeam_channel::unbounded(), crossbeam_channel::bounded(0));
    let store = &options
        .observe_disk(Arc::new(Hang {
            step,
            spared: std::thread::current().id(),
            arrived,
            release: released,
        }))
        .open(path)
        .unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| start(store));
        let (done, finished) = crossbeam_channel::bounded(1);
        let is_hung = arrivals.recv_timeout(WATCHDOG).is_ok();
        scope.spawn(move || {
            meanwhile(store);
            done.send(())
        });
        let went_on = finished.recv_timeout(WATCHDOG).is_ok();
        drop(release);
        assert!(is_hung && went_on);
    });
    store.verify().unwrap();
}

fn use_another_queue(store: &Store) {
    let queue = store.queue::<u8>("small").unwrap();
    queue.push(&1).unwrap();
    assert_eq!(queue.try_pop().unwrap(), Some(1));
}

#[test]
fn calls_with_a_deadline_keep_it_while_a_checkpoint_hangs() {
    let (dir, page) = (tempfile::tempdir().unwrap(), "x".repeat(20_000));
    let start = |store: &Store| drop(store.queue("pages").unwrap().push_batch([&page; 4]).unwrap());
    while_hung(Store::options().tiny_checkpoints(64 << 10), dir.path(), DiskStep::Write, start, |store| {
        let queue = store.queue::<String>("pages").unwrap();
        // Far beyond the backlog at which a push without a deadline waits.
        (0..20).for_each(|_| _ = queue.try_push(&page).unwrap());
        queue.push_timeout(&page, Duration::from_millis(1)).unwrap();
        assert!(queue.try_pop().unwrap().is_some());
        queue.claim_timeout(Duration::from_millis(1)).unwrap().unwrap().ack().unwrap();
    });
}

#[test]
fn large_unsynced_pushes_with_a_deadline_never_wait_for_a_sync() {
    let (dir, page) = (tempfile::tempdir().unwrap(), "x".repeat(200_000));
    let start = |store: &Store| {
        store.queue("pages").unwrap().push(&page).unwrap();
        store.sync().unwrap();
    };
    let options = Store::options().durability(sledq::Durability::ProcessCrash).tiny_checkpoints(16 << 10);
    while_hung(options, dir.path(), DiskStep::Sync, start, |store| {
        // Each fills a data file.
        let queue = store.queue::<String>("pages").unwrap();
        (0..10).for_each(|_| _ = queue.try_push(&page).unwrap());
    });
}

#[test]
fn writing_a_large_payload_holds_up_no_other_call() {
    let dir = tempfile::tempdir().unwrap();
    let start = |store: &Store| _ = store.queue("pages").unwrap().push(&"x".repeat(1 << 20)).unwrap();
    while_hung(Store::options(), dir.path(), DiskStep::Write, start, use_another_queue);
}

#[test]
fn reading_a_run_or_a_large_payload_holds_up_no_other_call() {
    for (jobs, len) in [(2000, 1000), (1, 1 << 20)] {
        let (dir, page) = (tempfile::tempdir().unwrap(), "x".repeat(len));
        let store = Store::open(dir.path()).unwrap();
        store.queue("pages").unwrap().push_batch(vec![&page; jobs]).unwrap();
        store.close().unwrap();
        let start = |store: &Store| {
            assert_eq!(store.queue("pages").unwrap().try_pop().unwrap().as_ref(), Some(&page))
        };
        while_hung(Store::options(), dir.path(), DiskStep::Read, start, use_another_queue);
    }
}
