//! A read that fails costs its own call, and nothing else.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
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
