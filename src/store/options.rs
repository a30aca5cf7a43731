use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::{Open, Store};
use crate::clock::{Clock, ManualClock};
use crate::engine::{self, Running};
use crate::storage::{self, DiskObserver, FanIn};
use crate::{Error, Result};

/// The formats keep lengths in 32 bits, and a job's body is its payload and its result.
pub(crate) const LARGEST_PAYLOAD_BYTES: usize = (1 << 30) - 1;
pub(crate) const DEFAULT_PAYLOAD_BYTES: usize = 64 << 20;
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

/// How to open a [`Store`]. None of it is stored.
///
/// ```
/// use sledq::{Durability, Store};
/// # let dir = tempfile::tempdir()?; let path = dir.path();
///
/// let store = Store::options().durability(Durability::PowerLoss).open(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct StoreOptions {
    storage: storage::Config,
    clock: Option<ManualClock>,
    max_payload_bytes: usize,
    max_commit_bytes: usize,
    control_socket: bool,
}

impl Default for StoreOptions {
    fn default() -> Self {
        let storage = storage::Config {
            create: true,
            syncs_every_commit: false,
            checkpoint_bytes: 8 << 20,
            cache_bytes: 32 << 20,
            key_cache_bytes: 288 << 20,
            fan_in: FanIn::NORMAL,
            observer: None,
        };
        Self {
            storage,
            clock: None,
            max_payload_bytes: DEFAULT_PAYLOAD_BYTES,
            max_commit_bytes: 256 << 20,
            control_socket: false,
        }
    }
}

impl StoreOptions {
    /// [`Durability::ProcessCrash`] by default.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.storage.syncs_every_commit = durability == Durability::PowerLoss;
        self
    }

    /// Uses `clock` in place of the system's.
    pub fn clock(self, clock: ManualClock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Whether a store is made if there is none. On by default.
    pub fn create(mut self, create: bool) -> Self {
        self.storage.create = create;
        self
    }

    /// The limit on an encoded payload or result: 64 MiB by default, and below 1 GiB. Jobs that
    /// are already stored can be taken whatever it is.
    pub fn max_payload_bytes(self, bytes: usize) -> Self {
        Self { max_payload_bytes: bytes, ..self }
    }

    /// The limit on a batch or a transaction: 256 MiB by default, and below 2 GiB.
    pub fn max_commit_bytes(self, bytes: usize) -> Self {
        Self { max_commit_bytes: bytes, ..self }
    }

    /// The most memory for unique keys read from the disk, at about 30 bytes a key plus its
    /// length. 288 MiB by default. A duplicate whose key is not in it costs a read.
    pub fn key_cache_bytes(mut self, bytes: usize) -> Self {
        self.storage.key_cache_bytes = bytes;
        self
    }

    /// Lets the `sledq` command see and change the store while it is open here. Off by default.
    ///
    /// It listens on the Unix socket `sledq.sock` in the store's directory, which only this user
    /// can reach. That takes one sleeping thread, and one more for each connected command. On
    /// other systems, opening fails with [`Invalid`](Error::Invalid).
    ///
    /// ```
    /// # #[cfg(unix)] {
    /// # let dir = tempfile::tempdir()?; let path = dir.path();
    /// let store = sledq::Store::options().control_socket(true).open(path)?;
    /// // In a shell: sledq stats PATH --watch
    /// # }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn control_socket(self, listen: bool) -> Self {
        Self { control_socket: listen, ..self }
    }

    /// Checkpoints after `bytes` of journal, with small caches and eager merges, so that a short
    /// test meets all of the storage. Not part of the API.
    #[doc(hidden)]
    pub fn tiny_checkpoints(mut self, bytes: u64) -> Self {
        let storage = &mut self.storage;
        (storage.checkpoint_bytes, storage.fan_in) = (bytes.max(1024), FanIn::EAGER);
        (storage.cache_bytes, storage.key_cache_bytes) = (256 << 10, 256 << 10);
        self
    }

    /// Lets a test watch or fail each step on the disk. Not part of the API.
    #[doc(hidden)]
    pub fn observe_disk(mut self, observer: Arc<dyn DiskObserver>) -> Self {
        self.storage.observer = Some(observer);
        self
    }

    /// Opens the store at `path`. See [`Store::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Store> {
        if self.max_payload_bytes > LARGEST_PAYLOAD_BYTES || self.max_commit_bytes > LARGEST_COMMIT_BYTES {
            return Err(Error::invalid(
                "the payload limit must be below 1 GiB, and the commit limit below 2 GiB",
            ));
        }
        let config = engine::Config {
            storage: self.storage.clone(),
            clock: self
                .clock
                .clone()
                .map_or_else(|| Clock::System { started: Instant::now() }, Clock::Manual),
            max_payload_bytes: self.max_payload_bytes,
            max_commit_bytes: self.max_commit_bytes,
        };
        let running = Running::open(path.as_ref(), config)?;
        Ok(Store(Arc::new(Open::new(running, self.control_socket)?)))
    }
}

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreOptions")
            .field("power_loss", &self.storage.syncs_every_commit)
            .field("create", &self.storage.create)
            .field("clock", &self.clock)
            .field("max_payload_bytes", &self.max_payload_bytes)
            .field("max_commit_bytes", &self.max_commit_bytes)
            .field("control_socket", &self.control_socket)
            .finish_non_exhaustive()
    }
}
