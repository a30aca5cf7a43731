//! `max_disk_bytes`. The campaign `disk_cap` measures the files under load.

use std::path::Path;

use sledq::{Durability, Error, PersistentQueue, QueueOptions, Store, StoreOptions, WhenFull};
use tempfile::tempdir;

use crate::support::*;

const MIB: u64 = 1 << 20;

fn capped(bytes: u64) -> StoreOptions {
    Store::options().max_disk_bytes(bytes).durability(Durability::ProcessCrash)
}

fn page() -> String {
    "x".repeat(10_000)
}

/// A queue that has all the room of a store of 16 MiB.
fn filled(path: &Path) -> PersistentQueue<String> {
    let queue = capped(16 * MIB).open(path).unwrap().queue("pages").unwrap();
    let error = std::iter::repeat_with(|| queue.try_push(&page())).find_map(Result::err).unwrap();
    assert!(
        matches!(error, Error::Full { .. }) && error.to_string().contains("`max_disk_bytes` of 16777216"),
        "{error}"
    );
    queue
}

#[test]
fn a_cap_below_16_mib_is_refused_with_that_figure() -> Outcome {
    let dir = tempdir()?;
    let path = dir.path().join("store");
    assert_fails!(capped(16 * MIB - 1).open(&path), ref error @ Error::Invalid { .. } if error.to_string().contains("16 MiB"));
    assert!(!path.exists());
    Ok(())
}

#[test]
fn the_cap_is_stored_until_it_is_changed() -> Outcome {
    let dir = tempdir()?;
    filled(dir.path()).store().close()?;
    let queue = Store::open(dir.path())?.queue::<String>("pages")?;
    assert_eq!(queue.store().max_disk_bytes()?, Some(16 * MIB));
    assert_fails!(queue.try_push(&page().repeat(50)), Error::Full { .. });
    queue.store().close()?;

    let queue = capped(u64::MAX).open(dir.path())?.queue("pages")?;
    queue.push_batch(&vec![page(); 1000])?;
    queue.store().close()?;
    assert_fails!(capped(16 * MIB).open(dir.path()), Error::Invalid { .. });
    assert_eq!(Store::open(dir.path())?.max_disk_bytes()?, None);
    Ok(())
}

#[test]
fn only_the_owner_can_change_it() -> Outcome {
    let dir = tempdir()?;
    let _owner = capped(16 * MIB).control_socket(true).open(dir.path())?;
    assert_fails!(capped(32 * MIB).connect(dir.path()), Error::Unsupported { .. });
    assert_eq!(capped(16 * MIB).connect(dir.path())?.max_disk_bytes()?, Some(16 * MIB));
    Ok(())
}

#[test]
fn taking_from_one_queue_lets_the_pusher_of_another_in() -> Outcome {
    let dir = tempdir()?;
    let queue = filled(dir.path());
    let pusher = blocked(&queue.store().queue("other")?, |other| other.push(&page().repeat(20)));
    queue.pop_batch(100)?;
    pusher.join()?;
    Ok(())
}

#[test]
fn a_queue_drops_only_its_own_jobs() -> Outcome {
    let dir = tempdir()?;
    let (queue, dropping) = (filled(dir.path()), QueueOptions::new().when_full(WhenFull::DropOldest));
    let (len, other) = (queue.len(), queue.store().queue_with("other", dropping)?);
    assert_fails!(other.push(&page().repeat(20)), Error::Full { .. });
    queue.pop_batch(100)?;
    (0..2000).try_for_each(|_| other.push(&page()).map(drop))?;
    assert_eq!((queue.len(), other.len() as u64 + other.stats()?.totals.dropped), (len - 100, 2000));
    assert!(other.len() > 50 && allocated_bytes(dir.path()) <= 16 * MIB);
    Ok(())
}

#[test]
fn a_job_that_can_never_fit_is_refused_at_once_and_drops_nothing() -> Outcome {
    let dir = tempdir()?;
    let (queue, dropping) = (filled(dir.path()), QueueOptions::new().when_full(WhenFull::DropOldest));
    for options in [QueueOptions::new(), dropping] {
        let queue = queue.store().queue_with("pages", options)?;
        assert_fails!(queue.push(&page().repeat(1000)), Error::TooLarge { .. });
    }
    assert_eq!(queue.stats()?.totals.dropped, 0);
    queue.push(&page().repeat(500))?;
    assert!(allocated_bytes(dir.path()) <= 16 * MIB);
    Ok(())
}
