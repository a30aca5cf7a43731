//! What compaction does to large stores is in the levelling and kill campaigns.

use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use sledq::Store;
use sledq::internal::{DiskObserver, DiskStep};

struct FirstVolumeRemoved(mpsc::Sender<()>);

impl DiskObserver for FirstVolumeRemoved {
    fn before(&self, step: DiskStep, path: &Path) -> std::io::Result<()> {
        if step == DiskStep::Remove && path.ends_with("sled-000000000001") {
            let _ = self.0.send(());
        }
        Ok(())
    }
}

#[test]
fn a_drained_store_gives_its_space_back_with_no_further_call() {
    // The drain's checkpoints come every 1,000 jobs, so it ends at various distances from the last.
    for jobs in [5200, 5500, 5800] {
        let (dir, (removed, removals)) = (tempfile::tempdir().unwrap(), mpsc::channel());
        let options = Store::options().tiny_checkpoints(1 << 18);
        let queue = options.open(dir.path()).unwrap().queue::<String>("jobs").unwrap();
        (0..jobs).for_each(|_| _ = queue.push(&"x".repeat(1000)).unwrap());
        drop(queue);

        let store = options.observe_disk(Arc::new(FirstVolumeRemoved(removed))).open(dir.path()).unwrap();
        assert_eq!(store.queue::<String>("jobs").unwrap().try_iter().map(Result::unwrap).count(), jobs);
        removals.recv_timeout(Duration::from_secs(30)).expect("the volume is deleted");
    }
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
