//! When a call promises to survive a power cut, a sync has covered its bytes.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Durability, Store};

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

#[test]
fn a_power_loss_push_of_any_size_is_synced_before_it_returns() -> Outcome {
    let synced = Arc::new(Synced::default());
    let store =
        Fixture::with(Store::options().durability(Durability::PowerLoss).observe_disk(synced.clone()));
    for text in ["s".repeat(100), "L".repeat(1 << 20)] {
        store.queue("texts")?.push(&text)?;
        assert!(synced.holds(&text), "{} bytes", text.len());
    }
    Ok(())
}

#[test]
fn by_default_a_push_is_synced_on_request_or_soon_by_itself() -> Outcome {
    let synced = Arc::new(Synced::default());
    let store = Fixture::with(Store::options().observe_disk(synced.clone()));
    store.queue("texts")?.push(&"on request".to_owned())?;
    store.sync()?;
    assert!(synced.holds("on request"));

    store.queue("texts")?.push(&"by itself".to_owned())?;
    wait_until(|| synced.holds("by itself"));
    Ok(())
}
