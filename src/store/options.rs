use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::handle::Store;
use crate::backend::open::OpenStore;
use crate::model::{
    DiskObserver, Durability, FanIn, ManualClock, OpenMode, PrivateDirectory, Result, StoreConfig,
};

/// How to open a [`Store`]. None of it is stored.
///
/// ```
/// use sledq::{Durability, Store};
/// # let dir = tempfile::tempdir()?; let path = dir.path();
///
/// let store = Store::options().durability(Durability::PowerLoss).open(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct StoreOptions(StoreConfig);

/// # Opening
impl Store {
    /// Opens the store at `path`, or makes one if the path is free or an empty directory.
    ///
    /// After a crash nothing needs cleaning up: jobs that were running are ready again, or failed
    /// if that was their last attempt.
    ///
    /// # Errors
    ///
    /// [`Locked`](crate::Error::Locked) if it is open elsewhere, except in a [guest](StoreOptions::guest).
    /// [`NotAStore`](crate::Error::NotAStore), [`NewerFormat`](crate::Error::NewerFormat) or
    /// [`Corrupt`](crate::Error::Corrupt) if the path holds something that cannot be opened.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?; let path = dir.path();
    /// let store = sledq::Store::open(path)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// Uses the store at `path` through the socket of the process that owns it, and never takes its lock. If
    /// that owner leaves, calls wait for the next and then go on.
    ///
    /// ```
    /// # #[cfg(unix)] {
    /// use sledq::Store;
    ///
    /// let owner = Store::options().control_socket(true).open_temporary()?;
    /// // In any process of the same user:
    /// Store::connect(owner.path())?.queue("mail")?.push(&7)?;
    /// assert_eq!(owner.queue("mail")?.pop()?, Some(7));
    /// # }
    /// # Ok::<(), sledq::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Unreachable`](crate::Error::Unreachable) if no process listens there, and
    /// [`Unsupported`](crate::Error::Unsupported) on other systems than Unix.
    pub fn connect(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().connect(path)
    }

    /// Uses the store in a schema of a PostgreSQL database, and makes it if there is none. Any number of
    /// machines can do so at once. The URL means what it does to psql, and the `PG` variables complete it.
    /// `docs/postgres.md` has sledq's own fields, and what differs from a local store.
    ///
    /// ```no_run
    /// let store = sledq::Store::connect_postgres("postgres://worker@localhost/app")?;
    /// store.queue("mail")?.push(&7)?;
    /// # Ok::<(), sledq::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Unreachable`](crate::Error::Unreachable) if the server does not answer or its certificate is not trusted, and
    /// [`Server`](crate::Error::Server) if it refuses, also if this role may not make or upgrade the schema.
    #[cfg(feature = "postgres")]
    pub fn connect_postgres(url: &str) -> Result<Self> {
        Self::options().connect_postgres(url)
    }

    /// Makes a store in a new directory under the system's temporary one, which is removed when the
    /// last handle is dropped, or after a kill by the next program that makes one. It never waits for the disk.
    ///
    /// ```
    /// let queue = sledq::Store::temporary()?.queue::<u32>("numbers")?;
    /// queue.push(&7)?;
    /// assert_eq!(queue.pop()?, Some(7));
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn temporary() -> Result<Self> {
        Self::options().open_temporary()
    }

    /// The default options, to change before opening.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?; let path = dir.path();
    /// let store = sledq::Store::options().memory_bytes(16 << 20).open(path)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn options() -> StoreOptions {
        StoreOptions::default()
    }
}

impl StoreOptions {
    /// [`Durability::Accepted`] by default. A handle can [choose its own](crate::PersistentQueue::with_durability).
    pub fn durability(mut self, durability: Durability) -> Self {
        self.0.storage.durability = durability;
        self
    }

    /// Uses `clock` in place of the system's.
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.0.clock = Some(clock);
        self
    }

    /// Whether a store is made if there is none. On by default.
    pub fn create(mut self, create: bool) -> Self {
        self.0.storage.mode = if create { OpenMode::Create } else { OpenMode::Existing };
        self
    }

    /// The limit on an encoded payload or result: 64 MiB by default, and below 1 GiB. Jobs that
    /// are already stored can be taken whatever it is.
    pub fn max_payload_bytes(mut self, bytes: usize) -> Self {
        self.0.size_limits.payload_bytes = bytes;
        self
    }

    /// The limit on a batch or a transaction: 256 MiB by default, and below 2 GiB.
    pub fn max_commit_bytes(mut self, bytes: usize) -> Self {
        self.0.size_limits.commit_bytes = bytes;
        self
    }

    /// How long [`open`](Self::open) waits for another owner to leave, as during a deploy, before it
    /// fails with [`Locked`](crate::Error::Locked). Not at all by default.
    ///
    /// On a [shared](Self::shared) store it is also how long a call waits for the next owner, before it fails with
    /// [`Unreachable`](crate::Error::Unreachable): 30 seconds by default, and at least one. There an open waits ten
    /// seconds by default for an owner that has no socket yet.
    pub fn lock_wait(mut self, wait: Duration) -> Self {
        self.0.owner_wait = Some(wait);
        self
    }

    /// The budget for caches and for commits that await a checkpoint: 192 MiB by default, and at
    /// least 1 MiB. It is used only as needed, and a quarter of it only for unique keys.
    ///
    /// On top come about 2 bytes for each stored job of 256 bytes, the payloads that calls have in hand,
    /// and what grows with queues, groups and open claims.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?; let path = dir.path();
    /// let store = sledq::Store::options().memory_bytes(16 << 20).open(path)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn memory_bytes(mut self, bytes: usize) -> Self {
        self.0.storage.set_memory_bytes(bytes);
        self
    }

    /// The most that all of the store's files may have allocated, at any moment. It is at least 16 MiB. Jobs get up to four fifths
    /// of 100 MiB or more, and half of 16 MiB. A push beyond that does what its queue's
    /// [`when_full`](crate::QueueOptions::when_full) says.
    ///
    /// The cap is stored, so it also holds for later opens that name none. `u64::MAX` removes it. Only the store's owner can
    /// change it, and the open fails if the files are too large for it already. A store on PostgreSQL has none.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?; let path = dir.path();
    /// let store = sledq::Store::options().max_disk_bytes(100 << 20).open(path)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn max_disk_bytes(mut self, bytes: u64) -> Self {
        self.0.storage.max_disk_bytes = Some(bytes);
        self
    }

    /// The most memory for unique keys read from the disk, at about 30 bytes a key plus its
    /// length. By default a quarter of [`memory_bytes`](Self::memory_bytes). A duplicate whose key is not in it costs a read.
    pub fn key_cache_bytes(mut self, bytes: usize) -> Self {
        self.0.storage.key_cache_bytes = Some(bytes);
        self
    }

    /// Lets other processes [connect](Store::connect), the `sledq` command among them, while the store is open here. Off by default.
    ///
    /// It listens on the Unix socket `sledq.sock` in the store's directory, which only this user
    /// can reach. That takes one sleeping thread, and a few more for each client. On
    /// other systems, opening fails with [`Invalid`](crate::Error::Invalid).
    ///
    /// ```
    /// # #[cfg(unix)] {
    /// # let dir = tempfile::tempdir()?; let path = dir.path();
    /// let store = sledq::Store::options().control_socket(true).open(path)?;
    /// // In a shell: sledq stats PATH --watch
    /// # }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn control_socket(mut self, listen: bool) -> Self {
        self.0.control_socket = listen;
        self
    }

    /// Lets any number of processes open the store. The first owns it, and the others [connect](Store::connect).
    /// When the owner closes or is killed, another takes over: calls go on, and claims hold. Off by default.
    ///
    /// ```
    /// # #[cfg(unix)] {
    /// # let directory = tempfile::tempdir().unwrap();
    /// let options = sledq::Store::options().shared(true);
    /// let (first, second) = (options.open(&directory)?, options.open(&directory)?);
    /// first.queue("mail")?.push(&7)?;
    /// let job = second.queue::<i32>("mail")?.claim()?.unwrap();
    /// first.close()?;
    /// job.ack()?;
    /// # }
    /// # Ok::<(), sledq::Error>(())
    /// ```
    pub fn shared(mut self, shared: bool) -> Self {
        self.0.is_shared = shared;
        self
    }

    /// Like [`shared`](Self::shared), for a tool that must keep no program out. While it owns the store, a plain
    /// [`Store::open`] elsewhere makes it hand the store over and go on as a client. Off by default.
    pub fn guest(mut self, guest: bool) -> Self {
        self.0.is_guest = guest;
        self
    }

    /// Refuses changes with [`Unsupported`](crate::Error::Unsupported). In return it opens a store that cannot be
    /// written to, and leaves one of an older format as it is, by working on a temporary copy. Off by default.
    /// Schedules and retention stand still until a process that may write opens the store. A local store has it only on Unix.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.0.read_only = read_only;
        self
    }

    /// Checkpoints after `bytes` of journal, with small caches and eager merges, so that a short
    /// test meets all of the storage. Not part of the API.
    #[doc(hidden)]
    pub fn tiny_checkpoints(mut self, bytes: u64) -> Self {
        let storage = &mut self.0.storage;
        (storage.checkpoint_bytes, storage.fan_in) = (bytes.max(1024), FanIn::EAGER);
        (storage.cache_bytes, storage.key_cache_bytes) = (256 << 10, Some(256 << 10));
        self
    }

    /// Lets a test watch or fail each step on the disk. Not part of the API.
    #[doc(hidden)]
    pub fn observe_disk(mut self, observer: Arc<dyn DiskObserver>) -> Self {
        self.0.storage.observer = Some(observer);
        self
    }

    /// Opens the store at `path`. See [`Store::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Store> {
        Ok(Store::new(OpenStore::open(path.as_ref(), &self.0)?, &self.0))
    }

    /// Connects to the owner of the store at `path`. See [`Store::connect`].
    pub fn connect(&self, path: impl AsRef<Path>) -> Result<Store> {
        Self(StoreConfig { only_connects: true, ..self.0.clone() }).open(path)
    }

    /// Connects to a store on a server. See [`Store::connect_postgres`]. The options about files, memory
    /// and sharing mean nothing there, nor does [`Durability`]: every push and ack is synced.
    /// [`lock_wait`](Self::lock_wait) is how long a call waits for a server that is away.
    #[cfg(feature = "postgres")]
    pub fn connect_postgres(&self, url: &str) -> Result<Store> {
        Ok(Store::new(OpenStore::connect_postgres(url, &self.0)?, &self.0))
    }

    /// Makes a [temporary](Store::temporary) store with these options, such as a manual clock.
    pub fn open_temporary(&self) -> Result<Store> {
        let directory = PrivateDirectory::temporary()?;
        let mut config = self.clone().create(true).0;
        config.storage.is_temporary = true;
        let mut open = OpenStore::open(&directory.store(), &config)?;
        open.directory = Some(directory);
        Ok(Store::new(open, &config))
    }
}

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoreOptions")
            .field("durability", &self.0.storage.durability)
            .field("create", &(self.0.storage.mode == OpenMode::Create))
            .field("memory_bytes", &self.0.storage.memory_bytes)
            .field("clock", &self.0.clock)
            .field("max_payload_bytes", &self.0.size_limits.payload_bytes)
            .field("max_commit_bytes", &self.0.size_limits.commit_bytes)
            .field("control_socket", &self.0.control_socket)
            .field("sharing", &self.0.sharing())
            .finish_non_exhaustive()
    }
}
