use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::interface::Backend;
use super::local::Local;
use super::socket::server::Server;
use crate::model::{Result, StoreConfig};

/// A store that this process has open, with its control socket if it has one. Dropping it closes
/// the store, even if some thread still holds the backend.
pub(crate) struct Owner {
    pub backend: Arc<dyn Backend>,
    /// Locked for the whole of a close, so that a second caller returns only when it is done.
    server: Mutex<Option<Server>>,
}

impl Owner {
    pub fn open(path: &Path, config: &StoreConfig) -> Result<Self> {
        let backend: Arc<dyn Backend> = Arc::new(Local::open(path, config)?);
        let server = config.control_socket.then(|| Server::start(&backend)).transpose()?;
        Ok(Self { backend, server: Mutex::new(server) })
    }

    pub fn close(&self) -> Result<()> {
        let mut server = self.server.lock();
        match server.take() {
            Some(server) => server.stop_around(|| self.backend.close()),
            None => self.backend.close(),
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            error.report("closing the store");
        }
    }
}
