//! Choosing a store's backend, and closing it.

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use super::interface::Backend;
use super::readiness::Readiness;
use super::socket::client::Client;
use super::socket::owner::Owner;
use crate::model::{Error, HomeProcess, Result, Sharing, StoreConfig, check_is_no_url};

/// A store that this process has open. Dropping it closes the store, even if some thread still holds
/// the backend.
pub(crate) struct OpenStore {
    pub backend: Arc<dyn Backend>,
    pub readiness: Readiness,
    #[cfg(feature = "async")]
    pub errands: super::errands::Errands,
    #[cfg(feature = "async")]
    pub takes: super::in_hand::Takes,
    /// `None` if the backend sees to that itself.
    owner: Option<Owner>,
    home: HomeProcess,
    /// Of a temporary store. It is removed after the close.
    pub directory: Option<TempDir>,
}

impl OpenStore {
    pub fn open(path: &Path, config: &StoreConfig) -> Result<Self> {
        check_is_no_url(path)?;
        let (backend, owner): (Arc<dyn Backend>, _) =
            if config.sharing() == Sharing::Always && !config.read_only {
                let owner = Owner::open_for_good(path, config)?;
                (Arc::new(owner.backend().clone()), Some(owner))
            } else {
                (Arc::new(Client::open(path, config)?), None)
            };
        Ok(Self::of(backend, owner))
    }

    #[cfg(feature = "postgres")]
    pub fn connect_postgres(url: &str, config: &StoreConfig) -> Result<Self> {
        Ok(Self::of(Arc::new(super::postgres::client::PostgresClient::connect(url, config)?), None))
    }

    fn of(backend: Arc<dyn Backend>, owner: Option<Owner>) -> Self {
        Self {
            #[cfg(feature = "async")]
            errands: super::errands::Errands::new(backend.clone()),
            #[cfg(feature = "async")]
            takes: Default::default(),
            backend,
            readiness: Readiness::default(),
            owner,
            home: HomeProcess::current(),
            directory: None,
        }
    }

    pub fn close(&self) -> Result<()> {
        if self.home.is_left() {
            return Err(Error::Forked);
        }
        #[cfg(feature = "async")]
        {
            self.takes.give_up();
            self.errands.finish();
        }
        self.owner.as_ref().map_or_else(|| self.backend.close(), Owner::close)
    }
}

impl Drop for OpenStore {
    fn drop(&mut self) {
        if self.home.is_left() {
            // Its threads and its files are the parent's.
            std::mem::forget((
                self.directory.take(),
                self.owner.take(),
                self.backend.clone(),
                std::mem::take(&mut self.readiness),
            ));
        }
        if let Err(error) = self.close() {
            error.report("closing the store");
        }
    }
}
