//! Tying a store to the one task that it was made for.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use sledq::{Error, State, Store};

use super::{Result, note};

/// Bounds the memory that the set of things seen may take.
const KEY_CACHE_BYTES: usize = 64 << 20;
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
const LOCK_RETRY: Duration = Duration::from_millis(10);

/// Opens the store at `path`, unless another program made it or its subject is another.
pub fn open_state(path: &Path, program: &str, subject: &OsStr) -> Result<Store> {
    let store = open_when_free(path)?;
    let label = format!("{program}-subject");
    let names = store.queue_names()?;
    if !names.is_empty() && !names.contains(&label) {
        return Err(format!("{path:?} holds the queues of another program; name a new STATE").into());
    }

    // A queue that nobody takes from keeps its one job for good.
    let subjects = store.queue::<OsString>(&label)?;
    match subjects.jobs(State::Ready).next() {
        None => drop(subjects.push(&subject.to_owned())?),
        Some(job) => {
            let stored: OsString = job?.payload()?;
            if stored != subject {
                return Err(
                    format!("{path:?} belongs to {stored:?}, not {subject:?}; name a new STATE").into()
                );
            }
        }
    }
    Ok(store)
}

/// A killed process keeps its lock until the disk has answered it, and a script may start the
/// next run sooner than that.
fn open_when_free(path: &Path) -> sledq::Result<Store> {
    let options = Store::options().key_cache_bytes(KEY_CACHE_BYTES);
    let mut locked_since = None;
    loop {
        match options.open(path) {
            Err(Error::Locked { .. }) if locked_since.is_none() => {
                note(format_args!("waiting for another run to let go of {path:?}"));
                locked_since = Some(Instant::now());
            }
            Err(Error::Locked { .. })
                if locked_since.is_some_and(|since| since.elapsed() < LOCK_PATIENCE) =>
            {
                thread::sleep(LOCK_RETRY);
            }
            opened => return opened,
        }
    }
}
