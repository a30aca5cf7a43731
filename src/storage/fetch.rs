//! The work on the disk that a step asks for, done outside the store's mutex.
//!
//! A step that needs a run which is not cached, or has a large payload to store, ends with
//! [`Error::WouldBlock`] before it changes anything. Its call then fetches, and steps again.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::data::files::FilePin;
use super::data::run_body::{RunBody, Slots};
use super::extent::Extent;
use super::files::StoreFiles;
use super::lock::guard::{Companion, StoreGuard};
use crate::model::{Error, Result, SharedBytes, Wait};

/// A file of blobs ends at this many times a checkpoint's size.
const BLOB_FILE_CHECKPOINTS: u64 = 8;

/// What one call has fetched so far. Most calls fetch nothing, and pay for one pointer.
#[derive(Default)]
pub(crate) struct Fetched(Option<Box<Held>>);

#[derive(Default)]
struct Held {
    /// Holding them keeps them in the cache.
    runs: Vec<Arc<RunBody>>,
    /// By the address of their bytes.
    blobs: FxHashMap<usize, WrittenBlob>,
}

pub(super) struct WrittenBlob {
    pub extent: Extent,
    pub file: FilePin,
    /// Keeps its address from being used again.
    _bytes: SharedBytes,
}

impl Fetched {
    pub const NOTHING: &Self = &Self(None);

    pub(super) fn blob_of(&self, bytes: &[u8]) -> Option<&WrittenBlob> {
        self.0.as_ref()?.blobs.get(&bytes.as_ptr().addr())
    }

    /// For a call that has finished with them and goes on.
    #[inline]
    pub fn release_runs(&mut self) {
        self.0.iter_mut().for_each(|held| held.runs.clear());
    }

    /// Does what the last step asked for. A failure concerns this call alone.
    #[cold]
    pub(super) fn fetch<S: Companion>(
        &mut self,
        guard: &mut StoreGuard<S>,
        files: &StoreFiles,
        wait: Wait,
    ) -> Result<()> {
        let (held, storage) = (self.0.get_or_insert_default(), &mut guard.live()?.storage);
        let max_file_bytes = BLOB_FILE_CHECKPOINTS * storage.admission.checkpoint_bytes();
        let max_file_bytes =
            storage.admission.cap.map_or(max_file_bytes, |cap| max_file_bytes.min(cap.file_bytes()));
        let unwritten = std::mem::take(&mut storage.unwritten_blobs);
        // Pinned under the mutex, while they are still live.
        let missed = storage
            .trees
            .cache
            .missed
            .drain()
            .map(|(_, (tree, extent))| Ok((tree, extent, files.data.pin(extent.file)?)));
        let missed = missed.collect::<Result<Vec<_>>>()?;

        let read = guard.unlocked(|| {
            if !unwritten.is_empty() {
                let mut out = match wait {
                    _ if wait.waits_indefinitely() => files.blobs.begin(max_file_bytes)?,
                    _ => files.blobs.begin_at_once(max_file_bytes)?,
                };
                let extents = unwritten.iter().map(|bytes| out.blob(bytes)).collect::<Result<Vec<_>>>()?;
                let file = out.finish();
                for (bytes, extent) in unwritten.into_iter().zip(extents) {
                    held.blobs.insert(
                        bytes.as_ptr().addr(),
                        WrittenBlob { extent, file: file.clone(), _bytes: bytes },
                    );
                }
            }
            missed
                .iter()
                .map(|(tree, extent, _)| files.data.read_run(*tree, *extent))
                .collect::<Result<Vec<_>>>()
        });
        if read.as_ref().is_err_and(Error::is_disk_full) {
            // Otherwise the acks of a drain would keep their jobs, and free nothing.
            files.reserve.note_full_disk();
        }
        let cache = &mut guard.live()?.storage.trees.cache;
        for ((_, extent, _), body) in missed.iter().zip(read?) {
            // If another call has cached it meanwhile, that copy is the one to hold.
            let body = cache.cached(body.tree(), *extent).unwrap_or(body);
            cache.insert(*extent, body.clone());
            held.runs.push(body);
        }
        Ok(())
    }
}
