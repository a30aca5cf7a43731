//! When a call promises to survive a power cut, a sync has covered its bytes.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, io};

use parking_lot::Mutex;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Durability, JobOptions, QueueOptions, Schedule, Store, StoreOptions};

use crate::support::*;

/// What the files held when each was synced.
#[derive(Default)]
struct Synced(Mutex<Vec<String>>);

impl Synced {
    fn holds(&self, text: &str) -> bool {
        self.0.lock().iter().any(|contents| contents.contains(text))
    }
}

impl DiskObserver for Synced {
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()> {
        if step == DiskStep::Sync {
            self.0.lock().extend(fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        }
        Ok(())
    }
}

/// Counts the syncs that calls wait for, which are those of all but the store's own threads.
#[derive(Default)]
struct Waits(AtomicU64);

impl DiskObserver for Waits {
    fn before(&self, step: DiskStep, _: &Path) -> io::Result<()> {
        let thread = std::thread::current();
        let is_background = matches!(thread.name(), Some("sledq-timers" | "sledq-checkpoint"));
        self.0.fetch_add((step == DiskStep::Sync && !is_background).into(), Relaxed);
        Ok(())
    }
}

fn watched(options: StoreOptions) -> (Fixture, Arc<Synced>) {
    let synced = Arc::new(Synced::default());
    (Fixture::with(options.observe_disk(synced.clone())), synced)
}

#[test]
fn a_push_of_any_size_is_synced_before_it_returns() -> Outcome {
    for options in [Store::options(), Store::options().durability(Durability::PowerLoss)] {
        let (store, synced) = watched(options);
        for text in ["s".repeat(100), "L".repeat(1 << 20)] {
            store.queue("texts")?.push(&text)?;
            assert!(synced.holds(&text), "{} bytes", text.len());
        }
    }
    Ok(())
}

#[test]
fn by_default_all_that_a_call_brought_is_synced_before_it_returns() -> Outcome {
    let (store, synced) = watched(Store::options());
    let (texts, text) = (store.queue::<String>("texts")?, str::to_owned);
    let unsynced = texts.with_durability(Durability::ProcessCrash);

    let id = unsynced.push_unique("key", &text("the holder"), JobOptions::new())?.id();
    assert!(!texts.push_unique("key", &text("a duplicate"), JobOptions::new())?.is_new());
    assert!(synced.holds("the holder"));

    let claim = claim_now(&texts);
    claim.save_step("charge", "a receipt")?;
    assert!(synced.holds("a receipt"));
    store.cancel_with(id, "a reason")?;
    assert!(synced.holds("a reason"));
    store.queue_with::<String>("texts", QueueOptions::new().description("a setting"))?;
    assert!(synced.holds("a setting"));
    texts.pause_group("a group", start() + HOUR)?;
    assert!(synced.holds("a group"));
    texts.schedule("hourly", Schedule::every(HOUR)?, &text("a schedule"))?;
    assert!(synced.holds("a schedule"));
    store.batch("a batch")?;
    assert!(synced.holds("a batch"));

    let mut transaction = unsynced.store().transaction();
    transaction.push(&texts, &text("the greater durability"))?;
    transaction.commit()?;
    assert!(synced.holds("the greater durability"));
    Ok(())
}

#[test]
fn takes_acks_sends_and_unsynced_handles_wait_for_no_sync() -> Outcome {
    let waits = Arc::new(Waits::default());
    let store = Fixture::with(Store::options().observe_disk(waits.clone()));
    let (numbers, (sender, receiver)) = (store.numbers(), store.channel::<u32>("inbox")?);
    numbers.push(&0)?;
    let before = waits.0.load(Relaxed);

    numbers.with_durability(Durability::ProcessCrash).push_batch(&[1, 2])?;
    let (claim, mut transaction) = (claim_now(&numbers), store.transaction());
    claim.report_progress(1, 2)?;
    transaction.push(&numbers, &3)?;
    transaction.ack(claim);
    transaction.commit()?;
    claim_now(&numbers).ack_with("done")?;
    sender.clone().send(4)?;
    assert_eq!((numbers.pop()?, receiver.recv()?), (Some(2), 4));
    assert_eq!(waits.0.load(Relaxed), before);
    Ok(())
}

#[test]
fn a_handle_can_have_its_acks_synced_too() -> Outcome {
    let (store, synced) = watched(Store::options());
    store.numbers().push(&1)?;
    claim_now(&store.numbers().with_durability(Durability::PowerLoss)).ack_with("a result")?;
    assert!(synced.holds("a result"));
    Ok(())
}

#[test]
fn an_unsynced_push_is_synced_on_request_or_soon_by_itself() -> Outcome {
    let (store, synced) = watched(Store::options().durability(Durability::ProcessCrash));
    store.queue("texts")?.push(&"on request".to_owned())?;
    store.sync()?;
    assert!(synced.holds("on request"));

    store.queue("texts")?.push(&"by itself".to_owned())?;
    wait_until(|| synced.holds("by itself"));
    Ok(())
}

#[test]
fn dropping_the_last_sender_waits_for_the_sync() -> Outcome {
    let (store, synced) = watched(Store::options());
    let (sender, _receiver) = store.channel("texts")?;
    sender.send("the last word".to_owned())?;
    drop(sender);
    assert!(synced.holds("the last word"));
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_client_gets_its_own_durability_and_its_close_syncs() -> Outcome {
    let (dir, synced) = (tempfile::tempdir()?, Arc::new(Synced::default()));
    let options = Store::options().durability(Durability::ProcessCrash).control_socket(true);
    let _owner = options.observe_disk(synced.clone()).open(dir.path())?;
    let texts = Store::connect(dir.path())?.queue::<String>("texts")?;
    texts.push(&"by default".to_owned())?;
    assert!(synced.holds("by default"));
    texts.with_durability(Durability::ProcessCrash).push(&"at the close".to_owned())?;
    texts.store().close()?;
    assert!(synced.holds("at the close"));
    Ok(())
}

#[test]
fn a_temporary_store_never_syncs() -> Outcome {
    let synced = Arc::new(Synced::default());
    let store = Store::options().observe_disk(synced.clone()).open_temporary()?;
    store.queue("texts")?.push(&"L".repeat(1 << 20))?;
    store.sync().and(store.close())?;
    assert_eq!(synced.0.lock().len(), 0);
    Ok(())
}

#[cfg(feature = "async")]
#[test]
fn each_push_of_many_tasks_is_synced_before_it_returns() -> Outcome {
    let (store, synced) = watched(Store::options());
    let texts = store.queue::<String>("texts")?;
    let push = async |task| {
        for text in (0..4).map(|round| format!("task {task} in round {round}")) {
            texts.push_async(&text).await.unwrap();
            assert!(synced.holds(&text));
        }
    };
    futures_executor::block_on(futures_util::future::join_all((0..16).map(push)));
    assert_eq!(texts.len(), 64);
    Ok(())
}
