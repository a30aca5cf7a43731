//! A read that fails costs its own call, and nothing else.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Error, State, Store};

use crate::campaign::{self, Case, Tally, size};
use crate::files;
use crate::workload::{Ledger, Workload};

/// Fails one read in `one_in`, on any thread. 0 fails none.
struct BadSectors {
    one_in: AtomicU32,
    rng: Mutex<Rng>,
}

impl DiskObserver for BadSectors {
    fn before(&self, step: DiskStep, _: &Path) -> io::Result<()> {
        match self.one_in.load(SeqCst) {
            one_in @ 1.. if step == DiskStep::Read && self.rng.lock().unwrap().u32(..one_in) == 0 => {
                Err(io::Error::other("a bad sector"))
            }
            _ => Ok(()),
        }
    }
}

#[test]
fn a_failed_read_fails_one_call_and_changes_nothing() {
    campaign::run(
        "failing reads",
        |tally| tally.get("failed calls") >= size(60, 3000),
        |Case { mut rng, .. }| {
            let (dir, mut tally) = (tempfile::tempdir().unwrap(), Tally::default());
            let disk = Arc::new(BadSectors { one_in: 0.into(), rng: Mutex::new(rng.fork()) });
            let options = Store::options().tiny_checkpoints(32 << 10).observe_disk(disk.clone());
            let mut digest = 0;
            for _ in 0..6 {
                // Each life starts with empty caches, and an open that fails does no harm.
                disk.one_in.store(20, SeqCst);
                let store =
                    std::iter::repeat_with(|| options.open(dir.path())).find_map(|opened| match opened {
                        Err(Error::Io { action: "read", .. }) => None,
                        opened => Some(opened.unwrap()),
                    });
                disk.one_in.store(0, SeqCst);
                let store = store.unwrap();
                let mut workload = Workload::attach(&store, 0, rng.fork(), 80_000).unwrap();
                assert_eq!(workload.ledger.digest, digest);
                for _ in 0..300 {
                    let before = workload.ledger.digest;
                    disk.one_in.store(3, SeqCst);
                    let stepped = workload.step(drop);
                    disk.one_in.store(0, SeqCst);
                    if let Err(error) = stepped {
                        assert!(matches!(error, Error::Io { action: "read", .. }), "{error}");
                        workload.release_claims().unwrap();
                        workload = Workload::attach(&store, 0, rng.fork(), 80_000).unwrap();
                        assert_eq!(workload.ledger.digest, before, "a call that failed changed the store");
                        tally.add("failed calls", 1);
                    }
                }
                digest = Ledger::read(&store, 0).unwrap().digest;
                store.verify().unwrap();
                store.close().unwrap();
            }
            tally
        },
    );
}

#[test]
fn a_job_with_a_damaged_large_payload_is_set_aside_and_the_others_run() {
    let dir = tempfile::tempdir().unwrap();
    let pages = ["a", "b", "c", "d"].map(|letter| letter.repeat(100_000));
    let ids = Store::open(dir.path()).unwrap().queue("pages").unwrap().push_batch(&pages).unwrap();
    let mut damaged = files::read(dir.path());
    for bytes in damaged.values_mut() {
        for page in [&pages[0], &pages[2]] {
            memchr::memmem::find(bytes, page.as_bytes()).into_iter().for_each(|at| bytes[at] ^= 1);
        }
    }
    files::write(dir.path(), &damaged);

    let store = Store::open(dir.path()).unwrap();
    let queue = store.queue::<String>("pages").unwrap();
    let error = queue.try_pop().unwrap_err();
    assert!(
        matches!(error, Error::Corrupt { .. }) && error.to_string().contains(&format!("job {}", ids[0])),
        "{error}"
    );
    let pool = store.pool(1).serve(&queue, |_, _| Ok(())).start().unwrap();
    pool.wait_until_finished().unwrap();
    assert_eq!((queue.counts().failed, queue.counts().completed), (2, 2));
    assert_eq!(queue.purge(State::Failed, std::time::Duration::ZERO).unwrap(), 2);
    store.verify().unwrap();
}

/// Fails every read of one path in the store, with an error of the system's.
struct BadFile {
    path: &'static str,
    errno: AtomicI32,
}

impl DiskObserver for BadFile {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        match self.errno.load(SeqCst) {
            errno @ 1.. if step == DiskStep::Read && path.ends_with(self.path) => {
                Err(io::Error::from_raw_os_error(errno))
            }
            _ => Ok(()),
        }
    }
}

#[test]
fn a_checkpoint_that_cannot_read_the_index_does_not_halt_the_store() {
    let (dir, disk) = (tempfile::tempdir().unwrap(), Arc::new(BadFile { path: "index", errno: 1.into() }));
    let store =
        Store::options().tiny_checkpoints(4 << 10).observe_disk(disk.clone()).open(dir.path()).unwrap();
    let (queue, text) = (store.queue::<String>("q").unwrap(), "x".repeat(1000));
    // The backup grows until it is rewritten from sled. After that has failed, checkpoints must open both.
    let mut pushes_and_pops =
        std::iter::repeat_with(|| queue.push(&text).and_then(|_| queue.try_pop())).take(1_000_000);
    assert!(
        pushes_and_pops
            .find_map(Result::err)
            .is_some_and(|error| matches!(error, Error::Io { action: "read", .. }))
    );
    disk.errno.store(0, SeqCst);
    store.compact().and_then(|()| queue.push(&text)).and_then(|_| store.verify()).unwrap();
}

#[cfg(unix)]
#[test]
fn a_bad_sector_in_the_indexs_backup_does_not_stop_an_open() {
    let (dir, disk) =
        (tempfile::tempdir().unwrap(), Arc::new(BadFile { path: "index/backup", errno: 0.into() }));
    let options = Store::options().tiny_checkpoints(4 << 10).observe_disk(disk.clone());
    let store = options.open(dir.path()).unwrap();
    store
        .queue("q")
        .unwrap()
        .push(&"x".repeat(10_000))
        .and_then(|_| store.compact())
        .and_then(|()| store.close())
        .unwrap();
    disk.errno.store(libc::EIO, SeqCst);
    assert_eq!(options.open(dir.path()).unwrap().queue::<String>("q").unwrap().len(), 1);
}
