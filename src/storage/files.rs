use std::sync::Arc;

use super::data::appender::Appender;
use super::data::files::DataFiles;
use super::fs::disk::Disk;
use super::manifest::ManifestFile;
use super::position::Position;
use super::space::reserve::Reserve;
use super::syncer::Syncer;
use crate::model::Result;

/// The parts of an open store that work outside its mutex, each with a lock of its own.
pub(super) struct StoreFiles {
    pub disk: Disk,
    pub manifest: Arc<ManifestFile>,
    pub syncer: Syncer,
    pub data: Arc<DataFiles>,
    /// For the blobs that calls write.
    pub blobs: Arc<Appender>,
    pub reserve: Arc<Reserve>,
}

impl StoreFiles {
    /// Syncs up to `position` and says so in the manifest, after which damage there can no
    /// longer pass for a torn tail.
    pub fn sync_and_record(&self, position: Position) -> Result<()> {
        self.syncer.sync_to(position)?;
        self.disk.check_present()?;
        self.manifest.amend(|manifest| manifest.synced = manifest.synced.max(position))
    }
}
