//! Handing out ids, none of them twice, even when a power cut loses the commit that used one.

use std::sync::Arc;

use super::manifest::ManifestFile;
use crate::model::Result;

/// The manifest's ceiling is raised by this many at a time.
pub(super) const ID_BLOCK: u64 = 1 << 22;

pub(super) struct IdAllocator {
    manifest: Arc<ManifestFile>,
    next: u64,
    /// The manifest promises that no id from here up was handed out.
    ceiling: u64,
}

impl IdAllocator {
    pub fn new(manifest: Arc<ManifestFile>, next: u64, ceiling: u64) -> Self {
        Self { manifest, next, ceiling }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    #[inline]
    pub fn has_available(&self, count: u64) -> bool {
        count == 0 || self.next + count <= self.ceiling
    }

    /// Makes sure that `count` ids can be taken. Checkpoints keep the ceiling ahead, so this
    /// syncs only on the first push after opening and for a huge batch.
    #[inline]
    pub fn make_available(&mut self, count: u64) -> Result<()> {
        if !self.has_available(count) {
            let ceiling = self.next + count + ID_BLOCK;
            self.manifest.amend(|manifest| manifest.id_ceiling = manifest.id_ceiling.max(ceiling))?;
            self.ceiling = ceiling;
        }
        Ok(())
    }

    #[inline]
    pub fn take(&mut self) -> u64 {
        assert!(self.next < self.ceiling, "a commit took more ids than it announced");
        self.next += 1;
        self.next - 1
    }

    /// Never hands out an id below `next` from now on.
    pub fn skip_to(&mut self, next: u64) -> Result<()> {
        self.make_available(next.saturating_sub(self.next))?;
        self.next = self.next.max(next);
        Ok(())
    }

    /// The ceiling for a checkpoint to store, since it writes the manifest anyway.
    pub fn next_ceiling(&self) -> u64 {
        self.ceiling.max(self.next + ID_BLOCK)
    }

    pub fn ceiling_was_stored(&mut self, ceiling: u64) {
        self.ceiling = self.ceiling.max(ceiling);
    }
}
