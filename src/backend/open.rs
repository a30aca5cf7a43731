//! Choosing a store's backend, and closing it.

use std::path::Path;
use std::sync::Arc;

use super::flavor::Backend;
use super::readiness::Readiness;
use super::socket::owner::Owner;
use crate::calls::MaxDiskBytes;
use crate::model::{
    DiskCap, Durability, Error, HomeProcess, PrivateDirectory, Result, Sharing, StoreConfig, check_is_no_url,
};

/// A store that this process has open. Dropping it closes the store, even if some thread still holds
/// the backend.
pub(crate) struct OpenStore {
    /// One store, seen with each [`Durability`].
    backends: [Arc<Backend>; Durability::ALL.len()],
    pub readiness: Readiness,
    #[cfg(feature = "async")]
    blocking_calls: [super::blocking_calls::BlockingCalls; Durability::ALL.len()],
    #[cfg(feature = "async")]
    pub takes: super::undelivered::Takes,
    #[cfg(feature = "async")]
    pub syncs: Arc<super::shared_sync::SharedSync>,
    /// `None` if the backend sees to that itself.
    owner: Option<Owner>,
    home: HomeProcess,
    /// Of a temporary store. It is removed after the close.
    pub directory: Option<PrivateDirectory>,
}

impl OpenStore {
    pub fn open(path: &Path, config: &StoreConfig) -> Result<Self> {
        check_is_no_url(path)?;
        let (backend, owner) = if config.sharing() == Sharing::Always && !config.read_only {
            let owner = Owner::open_for_good(path, config)?;
            (Backend::Local(owner.backend().clone()), Some(owner))
        } else {
            (Self::connect(path, config)?, None)
        };
        Self::of(backend, owner).with_cap_of(config)
    }

    /// Fails if the cap that was asked for does not hold, as when another process has opened the store.
    fn with_cap_of(self, config: &StoreConfig) -> Result<Self> {
        let Some(wanted) = config.storage.max_disk_bytes.map(DiskCap::new).transpose()? else {
            return Ok(self);
        };
        if self.backend(Durability::default()).call(&MaxDiskBytes)? == wanted.map(DiskCap::bytes) {
            return Ok(self);
        }
        let reason = "only the process that owns a local store can change its `max_disk_bytes`; set it there, or limit \
            the queues with `max_bytes`";
        Err(Error::Unsupported { reason: reason.to_owned() })
    }

    #[cfg(unix)]
    fn connect(path: &Path, config: &StoreConfig) -> Result<Backend> {
        super::socket::client::Client::open(path, config).map(Backend::Socket)
    }

    #[cfg(not(unix))]
    fn connect(_: &Path, _: &StoreConfig) -> Result<Backend> {
        let reason = "processes can share a store only on Unix; open it with the default options";
        Err(Error::Unsupported { reason: reason.to_owned() })
    }

    #[cfg(feature = "postgres")]
    pub fn connect_postgres(url: &str, config: &StoreConfig) -> Result<Self> {
        Self::of(Backend::Postgres(super::postgres::client::Client::connect(url, config)?), None)
            .with_cap_of(config)
    }

    fn of(backend: Backend, owner: Option<Owner>) -> Self {
        let backends = Durability::ALL.map(|durability| Arc::new(backend.with_durability(durability)));
        Self {
            #[cfg(feature = "async")]
            blocking_calls: super::blocking_calls::BlockingCalls::for_each(&backends),
            #[cfg(feature = "async")]
            takes: Default::default(),
            #[cfg(feature = "async")]
            syncs: Arc::default(),
            backends,
            readiness: Readiness::default(),
            owner,
            home: HomeProcess::current(),
            directory: None,
        }
    }

    #[inline]
    pub fn backend(&self, durability: Durability) -> &Arc<Backend> {
        &self.backends[durability as usize]
    }

    #[cfg(feature = "async")]
    #[inline]
    pub fn blocking_calls(&self, durability: Durability) -> &super::blocking_calls::BlockingCalls {
        &self.blocking_calls[durability as usize]
    }

    pub fn close(&self) -> Result<()> {
        if self.home.in_forked_child() {
            return Err(Error::Forked);
        }
        #[cfg(feature = "async")]
        {
            self.takes.give_up();
            self.blocking_calls(Durability::default()).finish();
        }
        self.owner.as_ref().map_or_else(|| self.backend(Durability::default()).close(), Owner::close)
    }
}

impl Drop for OpenStore {
    fn drop(&mut self) {
        if self.home.in_forked_child() {
            // Its threads and its files are the parent's.
            std::mem::forget((
                self.directory.take(),
                self.owner.take(),
                self.backends.clone(),
                std::mem::take(&mut self.readiness),
            ));
        }
        if let Err(error) = self.close() {
            error.report("closing the store");
        }
    }
}
