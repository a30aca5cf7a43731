//! Tying a store to the one task that it was made for.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use sledq::{State, Store};

use super::Result;

/// Bounds the memory that the set of things seen may take.
const KEY_CACHE_BYTES: usize = 64 << 20;

/// Opens the store at `path`, unless another program made it or its subject is another.
pub fn open_state(path: &Path, program: &str, subject: &OsStr) -> Result<Store> {
    // The socket lets the `sledq` command look in while the program runs.
    let store = Store::options().key_cache_bytes(KEY_CACHE_BYTES).control_socket(cfg!(unix)).open(path)?;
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
