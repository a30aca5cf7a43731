//! What compaction does to large stores is in the levelling and kill campaigns.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use sledq::internal::{DiskObserver, DiskStep};
use sledq::{QueueOptions, Retention, Store};

struct DataRemoved(mpsc::Sender<()>);

impl DiskObserver for DataRemoved {
    fn before(&self, step: DiskStep, path: &Path) -> std::io::Result<()> {
        if step == DiskStep::Remove && path.to_string_lossy().contains("data-") {
            let _ = self.0.send(());
        }
        Ok(())
    }
}

fn data_bytes(store: &Path) -> u64 {
    let entries = std::fs::read_dir(store).unwrap().flatten();
    let data = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("data-"));
    data.filter_map(|entry| Some(entry.metadata().ok()?.len())).sum()
}

#[test]
fn a_drained_store_gives_its_space_back_with_no_further_call() {
    const CHECKPOINT_BYTES: u64 = 1 << 18;
    // The drains end at various distances from their last checkpoint.
    for (jobs, len) in [(5200, 1000), (5800, 1000), (130, 40_000)] {
        let (dir, (removed, removals)) = (tempfile::tempdir().unwrap(), mpsc::channel());
        let options = Store::options().tiny_checkpoints(CHECKPOINT_BYTES);
        let queue = options.open(dir.path()).unwrap().queue::<String>("jobs").unwrap();
        (0..jobs).for_each(|_| _ = queue.push(&"x".repeat(len)).unwrap());
        drop(queue);

        let store = options.observe_disk(Arc::new(DataRemoved(removed))).open(dir.path()).unwrap();
        assert_eq!(store.queue::<String>("jobs").unwrap().try_iter().map(Result::unwrap).count(), jobs);
        let deadline = Instant::now() + Duration::from_secs(30);
        while data_bytes(dir.path()) > 2 * CHECKPOINT_BYTES {
            assert!(Instant::now() < deadline, "{} bytes stay", data_bytes(dir.path()));
            // A removal is announced just before it happens.
            let _ = removals.recv_timeout(Duration::from_millis(100));
        }
    }
}

#[test]
fn a_large_payload_is_written_once() {
    let (dir, page) = (tempfile::tempdir().unwrap(), "x".repeat(2 << 20));
    let store = Store::open(dir.path()).unwrap();
    let queue = store.queue::<String>("pages").unwrap();
    let id = queue.push(&page).unwrap();
    store.compact().unwrap();
    queue.claim().unwrap().unwrap().ack_with(&page).unwrap();
    store.compact().unwrap();
    let copies = |(_, bytes): &(_, Vec<u8>)| memchr::memmem::find_iter(bytes, page.as_bytes()).count();
    assert_eq!(
        crate::sample::files(dir.path()).iter().map(copies).sum::<usize>(),
        2,
        "the payload and the result"
    );
    let job = store.job(id).unwrap().unwrap();
    assert!(job.payload::<String>().unwrap() == page && job.result().unwrap() == Some(page));
}

#[test]
fn retention_by_bytes_bounds_what_large_jobs_leave_behind() {
    let (dir, page) = (tempfile::tempdir().unwrap(), "x".repeat(1 << 20));
    let store = Store::open(dir.path()).unwrap();
    let options = QueueOptions::new().keep_completed(Retention::newest(1000).max_bytes(5 << 19));
    let queue = store.queue_with::<String>("pages", options).unwrap();
    for text in ["small", "small"].into_iter().chain([&*page; 12]) {
        queue.push(&text.to_owned()).unwrap();
        queue.claim().unwrap().unwrap().ack().unwrap();
    }
    store.compact().unwrap();
    assert_eq!((queue.counts().completed, data_bytes(dir.path()) >> 20), (2, 2));
}

#[test]
fn compacting_a_tiny_store_does_not_make_it_larger() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).unwrap();
    store.queue::<u8>("jobs").unwrap().push(&1).unwrap();
    let before = store.disk_bytes().unwrap();
    store.compact().unwrap();
    assert_eq!(store.disk_bytes().unwrap(), before);
}
