//! Keeping a store's live entries far enough below its cap that its files always fit.
//!
//! The cap itself is kept by the [quota](crate::storage::fs::disk::Disk::capped_at), whatever happens here.

use std::cell::Cell;

use crate::model::{DiskCap, Error, OpenMode, Result, StorageConfig};
use crate::storage::fs::disk::Disk;
use crate::storage::fs::names::RESERVE;

/// Adding up the trees takes a while, so it is done once for this many bytes that are pushed.
const RECOUNT_BYTES: u64 = 64 << 10;

/// What a job's record gains when it starts and is put back: its attempts, two times and two flags. That is never refused.
const GROWTH_BYTES: u64 = 28;

/// How much the trees hold.
#[derive(Clone, Copy)]
pub(in crate::storage) struct Live {
    pub bytes: u64,
    pub entries: u64,
}

/// The share of a cap that live entries may have.
#[derive(Clone)]
pub(in crate::storage) struct LiveLimit {
    pub cap: DiskCap,
    /// As of the last checkpoint.
    pub index_entry_bytes: u64,
    for_pushes: Allowance,
    for_growth: Allowance,
}

/// What may still be added before the next count.
#[derive(Clone, Default)]
struct Allowance(Cell<u64>);

impl Allowance {
    /// `count_room` is negative if the limit is passed already.
    fn excess(&self, bytes: u64, count_room: impl FnOnce() -> i128) -> u64 {
        if let Some(left) = self.0.get().checked_sub(bytes).filter(|&left| left > 0) {
            self.0.set(left);
            return 0;
        }
        let left = count_room() - i128::from(bytes);
        self.0.set(left.clamp(0, RECOUNT_BYTES.into()) as u64);
        (-left).clamp(0, u64::MAX.into()) as u64
    }
}

impl LiveLimit {
    pub fn new(cap: DiskCap, index_entry_bytes: u64) -> Self {
        Self { cap, index_entry_bytes, for_pushes: Allowance::default(), for_growth: Allowance::default() }
    }

    /// How much must go before a push of `bytes` fits.
    pub fn excess(&self, bytes: u64, count: impl FnOnce() -> Live) -> u64 {
        self.for_pushes.excess(bytes, || {
            let live = count();
            let within_share =
                i128::from(self.cap.live_bytes(self.index_entry_bytes)) - i128::from(live.bytes);
            within_share.min(self.below_ceiling(live) - i128::from(self.cap.outcome_bytes()))
        })
    }

    /// Whether `bytes` more fit, of whatever kind.
    pub fn may_grow(&self, bytes: u64, count: impl FnOnce() -> Live) -> bool {
        self.for_growth.excess(bytes, || self.below_ceiling(count())) == 0
    }

    fn below_ceiling(&self, Live { bytes, entries }: Live) -> i128 {
        i128::from(self.cap.ceiling_bytes(self.index_entry_bytes))
            - i128::from(bytes + entries * GROWTH_BYTES)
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
