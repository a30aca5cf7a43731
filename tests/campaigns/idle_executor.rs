//! A task's thread never waits for the disk, and a task that is dropped meanwhile loses nothing.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use futures_util::FutureExt;
use parking_lot::RwLock;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Durability, JobOptions, Store};

const EXECUTOR: &str = "executor";

#[derive(Default)]
struct Disk {
    /// The reads and syncs on the executor's thread, and on any other.
    waits: [AtomicU64; 2],
    /// Write-locked to hold up every sync.
    syncs: RwLock<()>,
}

impl DiskObserver for Disk {
    fn before(&self, step: DiskStep, _: &Path) -> io::Result<()> {
        if matches!(step, DiskStep::Read | DiskStep::Sync) {
            self.waits[usize::from(std::thread::current().name() != Some(EXECUTOR))].fetch_add(1, SeqCst);
        }
        drop((step == DiskStep::Sync).then(|| self.syncs.read()));
        Ok(())
    }
}

#[test]
fn syncs_cache_misses_and_checkpoints_that_lag_are_awaited_elsewhere() {
    for (durability, jobs) in [(Durability::ProcessCrash, 3000), (Durability::PowerLoss, 300)] {
        let (dir, disk) = (tempfile::tempdir().unwrap(), Arc::new(Disk::default()));
        let options =
            Store::options().durability(durability).tiny_checkpoints(16 << 10).observe_disk(disk.clone());
        let store = options.open(&dir).unwrap();
        let queue = store.sized_queue::<String>("q", jobs / 2).unwrap();
        let page = |job: usize| "x".repeat(if job.is_multiple_of(100) { 100_000 } else { 1000 });
        let push = async {
            for job in 0..jobs {
                queue.push_unique_async(job.to_string(), &page(job), JobOptions::new()).await.unwrap();
            }
        };
        let take = async {
            while queue.len() < jobs / 2 {
                store.sync_async().await.unwrap();
            }
            for job in (0..jobs).step_by(2) {
                assert!(queue.pop_async().await.unwrap() == Some(page(job)));
                queue.claim_async().await.unwrap().unwrap().ack_with_async(&page(job)).await.unwrap();
            }
        };
        std::thread::scope(|scope| {
            let run = || futures_executor::block_on(futures_util::future::join(push, take));
            std::thread::Builder::new().name(EXECUTOR.into()).spawn_scoped(scope, run).unwrap();
        });
        assert_eq!(disk.waits[0].load(SeqCst), 0);
        assert!(disk.waits[1].load(SeqCst) > 100);
    }
}

#[test]
fn a_take_that_is_dropped_during_its_sync_gives_the_job_back_with_its_attempt() {
    let (dir, disk) = (tempfile::tempdir().unwrap(), Arc::new(Disk::default()));
    let store =
        Store::options().durability(Durability::PowerLoss).observe_disk(disk.clone()).open(&dir).unwrap();
    let queue = store.queue::<u32>("q").unwrap();
    let takes = [
        queue.pop_async().map(drop).boxed(),
        queue.claim_async().map(drop).boxed(),
        queue.pop_batch_async(9).map(drop).boxed(),
        queue.claim_batch_async(9).map(drop).boxed(),
    ];
    for mut take in takes {
        queue.push(&7).unwrap();
        let (hang, before) = (disk.syncs.write(), disk.waits[1].load(SeqCst));
        while disk.waits[1].load(SeqCst) == before {
            assert!((&mut take).now_or_never().is_none());
        }
        drop((take, hang));
        let claim = queue.claim().unwrap().unwrap();
        assert_eq!(claim.attempt(), 1);
        claim.ack().unwrap();
    }
}
