//! How a store is opened. None of it is stored but the cap on its files.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::disk_step::DiskObserver;
use crate::model::{Error, ManualClock, Result};

/// The formats keep lengths in 32 bits, and a job's body is its payload and its result.
const LARGEST_PAYLOAD_BYTES: usize = (1 << 30) - 1;
const LARGEST_COMMIT_BYTES: usize = i32::MAX as usize;

const DEFAULT_MEMORY_BYTES: usize = 192 << 20;
const MIN_MEMORY_BYTES: usize = 1 << 20;
/// Larger checkpoints gain no speed.
const MAX_CHECKPOINT_BYTES: u64 = 4 << 20;
/// Two journals of one and a half checkpoints can be in flight, each also as a memtable.
const MEMORY_PER_CHECKPOINT_BYTE: usize = 24;
/// Room for the run that takers are at, and half as much again for other reads.
const CACHE_BYTES_PER_LAYER: usize = 48 << 10;

/// What a call has survived once it returns, from the least to the most.
///
/// Every call survives the death of its process, even by `kill -9`. What a power cut leaves is whole commits in
/// their order. Threads and tasks that wait for the disk at the same time share one sync.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Durability {
    /// No call waits for the disk. A power cut may take about the last second of commits.
    ProcessCrash,
    /// What a call brought is synced before it returns: a push, a duplicate's answer, a step's result, a cancel or a
    /// change of settings. Claims, acks, pops, progress and whatever commits with an ack do not wait, since losing
    /// them only runs a job again. Nor does a [channel](crate::mpsc)'s `send`.
    #[default]
    Accepted,
    /// Every call returns only once all that it wrote or saw is synced.
    PowerLoss,
}

impl Durability {
    /// In the order of their discriminants.
    pub(crate) const ALL: [Self; 3] = [Self::ProcessCrash, Self::Accepted, Self::PowerLoss];
}

#[derive(Clone, Default)]
pub(crate) struct StoreConfig {
    pub storage: StorageConfig,
    /// `None` for the system's clock.
    pub clock: Option<ManualClock>,
    pub size_limits: SizeLimits,
    pub control_socket: bool,
    pub is_shared: bool,
    pub is_guest: bool,
    pub only_connects: bool,
    pub read_only: bool,
    /// How long to wait for an owner to leave or to come, if that was chosen.
    pub owner_wait: Option<Duration>,
}

impl StoreConfig {
    pub fn sharing(&self) -> Sharing {
        match self {
            Self { only_connects: true, .. } => Sharing::Never,
            Self { is_guest: true, .. } => Sharing::AsGuest,
            Self { is_shared: true, .. } => Sharing::WhenFree,
            _ => Sharing::Always,
        }
    }
}

/// When a process is the owner of its store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sharing {
    Always,
    /// While no other does.
    WhenFree,
    /// While no other wants to.
    AsGuest,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OpenMode {
    /// A store is made if there is none.
    Create,
    Existing,
    /// Its files are only read. Commits go to a temporary directory, and are lost at the close.
    Scratch,
}

#[derive(Clone)]
pub(crate) struct StorageConfig {
    pub mode: OpenMode,
    pub durability: Durability,
    /// Its directory goes with it, so nothing of it need survive a power cut.
    pub is_temporary: bool,
    /// How long to wait for another owner to leave.
    pub lock_wait: Duration,
    /// A checkpoint starts when the journal is this long.
    pub checkpoint_bytes: u64,
    pub cache_bytes: usize,
    /// `None` for its share of the budget.
    pub key_cache_bytes: Option<usize>,
    pub memory_bytes: usize,
    pub fan_in: FanIn,
    /// `None` keeps the store's own.
    pub max_disk_bytes: Option<u64>,
    pub observer: Option<Arc<dyn DiskObserver>>,
}

impl Default for StorageConfig {
    fn default() -> Self {
        let mut config = Self {
            mode: OpenMode::Create,
            durability: Durability::default(),
            is_temporary: false,
            lock_wait: Duration::ZERO,
            checkpoint_bytes: 0,
            cache_bytes: 0,
            key_cache_bytes: None,
            memory_bytes: 0,
            fan_in: FanIn::EAGER,
            max_disk_bytes: None,
            observer: None,
        };
        config.set_memory_bytes(DEFAULT_MEMORY_BYTES);
        config
    }
}

impl StorageConfig {
    /// Shares the budget out: a quarter for unique keys, an eighth for other runs, and a third for
    /// checkpoints. The rest is left for the index, which grows with the backlog.
    pub fn set_memory_bytes(&mut self, bytes: usize) {
        self.memory_bytes = bytes.max(MIN_MEMORY_BYTES);
        self.cache_bytes = self.memory_bytes / 8;
        self.checkpoint_bytes =
            MAX_CHECKPOINT_BYTES.min((self.memory_bytes / MEMORY_PER_CHECKPOINT_BYTE) as u64);
        let cached_layers = self.cache_bytes / CACHE_BYTES_PER_LAYER;
        self.fan_in =
            FanIn { hashed: 8, laned: cached_layers.clamp(8, 64), plain: cached_layers.clamp(8, 512) };
    }

    pub fn skips_syncs(&self) -> bool {
        self.is_temporary && self.durability < Durability::PowerLoss
    }

    pub fn key_cache_bytes(&self) -> usize {
        self.key_cache_bytes.unwrap_or(self.memory_bytes / 4)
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
    /// For tests, which must meet merges with little data.
    pub const EAGER: Self = Self { hashed: 2, laned: 3, plain: 4 };
}

/// The most that one call may store.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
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

/// A directory named like a URL, even a misspelt one, would surprise. And the messages about it would show the password.
pub(crate) fn check_is_no_url(path: &std::path::Path) -> Result<()> {
    let text = path.to_string_lossy().to_lowercase();
    let is_url = text.split_once(":/").is_some_and(|(scheme, rest)| {
        scheme.len() > 1
            && !scheme.contains(['/', '\\'])
            && (scheme.contains("postgres") || rest.starts_with('/') || rest.contains('@'))
    });
    // As in `user:password@host/database`.
    let has_login =
        text.split_once('@').is_some_and(|(login, _)| login.contains(':') && !login.contains(['/', '\\']));
    let is_list_of_settings = text.contains([' ', ';'])
        && ["host=", "hostaddr=", "dbname=", "user=", "server="].iter().any(|key| text.starts_with(key));
    let has_password = text.contains("password=") || text.contains("pwd=");
    if (is_url || text.starts_with("jdbc:") || has_login || is_list_of_settings || has_password)
        && !path.exists()
    {
        let reason = "that looks like a server's address, and a directory is needed here; a store on a server is written postgres://USER@HOST/DATABASE, needs the feature `postgres`, and is opened by `Store::connect_postgres`";
        return Err(Error::Unsupported { reason: reason.to_owned() });
    }
    Ok(())
}
