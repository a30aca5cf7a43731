//! Building a new store from the items of another.

use std::path::Path;

use super::restore::Restorer;
use super::snapshot::{Piece, Snapshot};
use crate::engine::lifecycle::OpenEngine;
use crate::engine::runtime::engine::Engine;
use crate::model::{ManualClock, Result, StoreConfig};
use crate::storage::Staging;

pub(crate) fn backup(engine: &Engine, path: &Path) -> Result<()> {
    let snapshot = Snapshot::of(engine)?;
    build_store(engine.database.path(), path, snapshot.next_id, |restorer| {
        snapshot.for_each(|piece| match piece {
            Piece::Of(queue, item) => restorer.restore(&queue.name, item),
            Piece::Flow(item) => restorer.restore_flow(&item),
        })
    })
}

/// Makes a new store from what `fill` restores. It gets its name only once it is closed.
pub(super) fn build_store(
    source: &Path,
    path: &Path,
    next_id: u64,
    fill: impl FnOnce(&mut Restorer) -> Result<()>,
) -> Result<()> {
    let staging = Staging::new(source, path)?;
    // With time standing still, nothing expires or fires while the copy is made.
    let clock = Some(ManualClock::new(std::time::UNIX_EPOCH));
    let engine = OpenEngine::open(&staging.path(), &StoreConfig { clock, ..StoreConfig::default() }, || {
        Ok(Vec::new())
    })?;
    let mut restorer = Restorer::new(&engine, next_id)?;
    fill(&mut restorer)?;
    restorer.finish()?;
    engine.close()?;
    staging.publish()
}
