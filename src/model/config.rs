//! How a store is opened. None of it is stored.

use std::sync::Arc;

use super::clock::ManualClock;
use super::disk_step::DiskObserver;
use super::error::{Error, Result};

/// The formats keep lengths in 32 bits, and a job's body is its payload and its result.
const LARGEST_PAYLOAD_BYTES: usize = (1 << 30) - 1;
const LARGEST_COMMIT_BYTES: usize = i32::MAX as usize;

/// What a call has survived once it returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// The death of the process, even by `kill -9`. A power cut may take about the last second
    /// of commits, but what it leaves is whole commits in their order.
    #[default]
    ProcessCrash,
    /// A power cut too: a call returns once all that it wrote or saw is synced. Threads that wait
    /// at the same time share one sync.
    PowerLoss,
}

#[derive(Clone, Default)]
pub(crate) struct StoreConfig {
    pub storage: StorageConfig,
    /// `None` for the system's clock.
    pub clock: Option<ManualClock>,
    pub size_limits: SizeLimits,
    pub control_socket: bool,
}

#[derive(Clone)]
pub(crate) struct StorageConfig {
    pub create: bool,
    pub durability: Durability,
    /// A checkpoint starts when the journal is this long.
    pub checkpoint_bytes: u64,
    pub cache_bytes: usize,
    pub key_cache_bytes: usize,
    pub fan_in: FanIn,
    pub observer: Option<Arc<dyn DiskObserver>>,
}

impl Default for StorageConfig {
    fn default() -> Self {
        Self {
            create: true,
            durability: Durability::default(),
            checkpoint_bytes: 8 << 20,
            cache_bytes: 32 << 20,
            key_cache_bytes: 288 << 20,
            fan_in: FanIn::NORMAL,
            observer: None,
        }
    }
}

/// How many layers of one size a tree puts up with. Merging rewrites them all, so each kind of
/// tree waits as long as its reads can afford.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FanIn {
    /// A probe asks every layer.
    pub hashed: usize,
    /// Finding a lane's front may read a run of every layer.
    pub laned: usize,
    /// Taking the first entry only needs one cached run for each layer.
    pub plain: usize,
}

impl FanIn {
    pub const NORMAL: Self = Self { hashed: 8, laned: 48, plain: 512 };
    /// For tests, which must meet merges with little data.
    pub const EAGER: Self = Self { hashed: 2, laned: 3, plain: 4 };
}

/// The most that one call may store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SizeLimits {
    pub payload_bytes: usize,
    pub commit_bytes: usize,
}

impl Default for SizeLimits {
    fn default() -> Self {
        Self { payload_bytes: 64 << 20, commit_bytes: 256 << 20 }
    }
}

impl SizeLimits {
    /// Fails if the limits themselves are more than the formats can hold.
    pub fn check(self) -> Result<()> {
        if self.payload_bytes > LARGEST_PAYLOAD_BYTES || self.commit_bytes > LARGEST_COMMIT_BYTES {
            return Err(Error::invalid(
                "the payload limit must be below 1 GiB, and the commit limit below 2 GiB",
            ));
        }
        Ok(())
    }

    #[inline]
    pub fn check_commit(self, bytes: usize) -> Result<()> {
        Error::check_size("commit", bytes, self.commit_bytes, "split it, or raise `max_commit_bytes`")
    }
}
