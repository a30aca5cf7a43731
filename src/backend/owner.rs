use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;

use super::interface::Backend;
use super::local::Local;
use super::socket::server::Server;
use crate::model::{Error, HomeProcess, Result, StoreConfig};

/// A store that this process has open, with its control socket if it has one. Dropping it closes
/// the store, even if some thread still holds the backend.
pub(crate) struct Owner {
    pub backend: Arc<dyn Backend>,
    /// Locked for the whole of a close, so that a second caller returns only when it is done.
    server: Mutex<Option<Server>>,
    home: HomeProcess,
    /// Of a temporary store. It is removed after the close.
    pub directory: Option<TempDir>,
}

impl Owner {
    pub fn open(path: &Path, config: &StoreConfig) -> Result<Self> {
        let backend: Arc<dyn Backend> = Arc::new(Local::open(path, config)?);
        let server = config.control_socket.then(|| Server::start(&backend)).transpose()?;
        Ok(Self { backend, server: Mutex::new(server), home: HomeProcess::current(), directory: None })
    }

    pub fn close(&self) -> Result<()> {
        if self.home.is_left() {
            return Err(Error::Forked);
        }
        let mut server = self.server.lock();
        match server.take() {
            Some(server) => server.stop_around(|| self.backend.close()),
            None => self.backend.close(),
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.home.is_left() {
            // Its threads and its files are the parent's.
            std::mem::forget(self.directory.take());
            std::mem::forget(self.server.get_mut().take());
        }
        if let Err(error) = self.close() {
            error.report("closing the store");
        }
    }
}
