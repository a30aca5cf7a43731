//! What all handles to one store share.

use parking_lot::Mutex;

use crate::Result;
use crate::control::Server;
use crate::engine::Running;

pub(super) struct Open {
    pub running: Running,
    /// Locked for the whole of a close, so that a second caller returns only when it is done.
    server: Mutex<Option<Server>>,
}

impl Open {
    pub fn new(running: Running, control_socket: bool) -> Result<Self> {
        let server = control_socket.then(|| Server::start(&running.engine, &running.path)).transpose()?;
        Ok(Self { running, server: Mutex::new(server) })
    }

    pub fn close(&self) -> Result<()> {
        let mut server = self.server.lock();
        match server.take() {
            Some(server) => server.stop_around(|| self.running.close()),
            None => self.running.close(),
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            error.report("closing the store");
        }
    }
}
