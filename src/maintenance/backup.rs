//! Building a new store from the items of another.

use std::path::Path;

use super::restore::Restorer;
use super::snapshot::{Piece, Show, Snapshot};
use crate::engine::lifecycle::OpenEngine;
use crate::engine::runtime::engine::Engine;
use crate::model::{ManualClock, Result, SizeLimits, StoreConfig};
use crate::storage::Staging;

pub(crate) fn backup(engine: &Engine, path: &Path) -> Result<()> {
    let snapshot = Snapshot::to_copy(engine)?;
    of_pieces(engine.database.path(), path, snapshot.next_id, |show| snapshot.for_each(show))?.check()
}

pub(crate) fn of_pieces<T>(
    source: &Path,
    path: &Path,
    next_id: u64,
    for_each: impl FnOnce(Show) -> Result<T>,
) -> Result<T> {
    build_store(source, path, next_id, |restorer| {
        for_each(&mut |piece| match piece {
            Piece::Of(queue, item) => restorer.restore(&queue.name, item),
            Piece::Flow(item) => restorer.restore_flow(&item),
        })
    })
}

/// Makes a new store from what `fill` restores. It gets its name only once it is closed.
pub(super) fn build_store<T>(
    source: &Path,
    path: &Path,
    next_id: u64,
    fill: impl FnOnce(&mut Restorer) -> Result<T>,
) -> Result<T> {
    crate::model::check_is_no_url(path)?;
    let staging = Staging::new(source, path)?;
    let engine = open_still(&staging.path(), SizeLimits::default())?;
    let mut restorer = Restorer::new(&engine, next_id)?;
    let filled = fill(&mut restorer)?;
    restorer.finish()?;
    engine.close()?;
    staging.publish().map(|()| filled)
}

/// With time standing still, nothing expires or fires while a copy is made.
pub(super) fn open_still(path: &Path, size_limits: SizeLimits) -> Result<OpenEngine> {
    let clock = Some(ManualClock::new(std::time::UNIX_EPOCH));
    OpenEngine::open(path, &StoreConfig { clock, size_limits, ..StoreConfig::default() }, || Ok(Vec::new()))
}
