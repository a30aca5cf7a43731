//! Moving a whole store: backup, export, import and repair.

mod export;
mod import;
mod line;
pub(crate) mod payload;
mod repair;

use std::io::{BufRead, Write};
use std::path::Path;

pub use self::repair::{Repaired, repair};
use crate::engine::{Engine, Restorer};
use crate::storage::Staging;
use crate::{ManualClock, Result, Store};

impl Store {
    /// Writes a copy of this moment as a new store at `path`, which must be free or an empty
    /// directory. The store stays in use meanwhile, and the copy appears only when it is whole
    /// and synced. In the copy, running jobs are ready.
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<()> {
        self.engine().backup(path.as_ref())
    }

    /// Writes this moment as JSON Lines: every job with its id and state, and every key,
    /// schedule and setting. The store stays in use meanwhile. Running jobs are written as ready.
    pub fn export(&self, out: impl Write) -> Result<()> {
        self.engine().export(out)
    }

    /// Reads an [export](Self::export) into a store that holds no jobs, keys or schedules yet,
    /// and returns the number of jobs. It replaces empty queues of the same names, whose handles
    /// get [`QueueDeleted`](crate::Error::QueueDeleted). Meanwhile pushes get
    /// [`Importing`](crate::Error::Importing).
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Error::Invalid) names a bad line. After any error nothing of the
    /// import is left; after a kill, a part may be.
    pub fn import(&self, input: impl BufRead) -> Result<u64> {
        self.engine().import(input)
    }
}

impl Engine {
    pub fn backup(&self, path: &Path) -> Result<()> {
        let snapshot = self.snapshot()?;
        let source = snapshot.root().to_owned();
        build_store(&source, path, snapshot.next_id, |restorer| {
            snapshot.for_each(|queue, item| restorer.restore(&queue.name, item))
        })
    }
}

/// Makes a new store from what `fill` restores. It gets its name only once it is closed.
fn build_store(
    source: &Path,
    path: &Path,
    next_id: u64,
    fill: impl FnOnce(&mut Restorer) -> Result<()>,
) -> Result<()> {
    let staging = Staging::new(source, path)?;
    // With time standing still, nothing expires or fires while the copy is made.
    let store = Store::options().clock(ManualClock::new(std::time::UNIX_EPOCH)).open(staging.path())?;
    fill(&mut Restorer::new(store.engine(), next_id)?)?;
    store.close()?;
    staging.publish()
}
