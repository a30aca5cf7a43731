//! Keeping a store's live entries far enough below its cap that its files always fit.
//!
//! The cap itself is kept by the [quota](crate::storage::fs::disk::Disk::capped_at), whatever happens here.

use std::cell::Cell;

use crate::model::{DiskCap, Error, OpenMode, Result, StorageConfig};
use crate::storage::fs::disk::Disk;
use crate::storage::fs::names::RESERVE;

/// Adding up the trees takes a while, so it is done once for this many bytes that are pushed.
const RECOUNT_BYTES: u64 = 64 << 10;

/// The share of a cap that live entries may have.
#[derive(Clone)]
pub(in crate::storage) struct LiveLimit {
    pub cap: DiskCap,
    /// As of the last checkpoint.
    pub index_entry_bytes: u64,
    /// What may still be pushed before the next count.
    allowance: Cell<u64>,
}

impl LiveLimit {
    pub fn new(cap: DiskCap, index_entry_bytes: u64) -> Self {
        Self { cap, index_entry_bytes, allowance: Cell::new(0) }
    }

    /// How much must go before `bytes` more fit.
    pub fn excess(&self, bytes: u64, count_live_bytes: impl FnOnce() -> u64) -> u64 {
        if let Some(left) = self.allowance.get().checked_sub(bytes).filter(|&left| left > 0) {
            self.allowance.set(left);
            return 0;
        }
        let (wanted, limit) =
            (count_live_bytes().saturating_add(bytes), self.cap.live_bytes(self.index_entry_bytes));
        self.allowance.set(limit.saturating_sub(wanted).min(RECOUNT_BYTES));
        wanted.saturating_sub(limit)
    }
}

/// The cap that an open is to keep and store. It refuses a new one that leaves the store no room to drain.
pub(in crate::storage) fn choose(
    disk: &Disk,
    config: &StorageConfig,
    stored: Option<DiskCap>,
) -> Result<Option<DiskCap>> {
    let chosen = config.max_disk_bytes.map_or(Ok(stored), DiskCap::new)?;
    if let Some(cap) = chosen.filter(|cap| stored.is_none_or(|stored| cap.bytes() < stored.bytes()))
        && config.mode != OpenMode::Scratch
    {
        let used = disk
            .allocated_under(disk.root())
            .saturating_sub(disk.allocated_under(&disk.root().join(RESERVE)));
        if used + cap.reserve_bytes() > cap.bytes() {
            return Err(Error::invalid(format!(
                "the store at {:?} has {used} bytes of files and needs {} more to work in, which is past a `max_disk_bytes` of {}; \
                allow more, or first take jobs out and compact it",
                disk.root(),
                cap.reserve_bytes(),
                cap.bytes()
            )));
        }
    }
    Ok(chosen)
}
