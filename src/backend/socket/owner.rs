//! Owning a store, and getting it from a guest.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::capacity::Capacity;
use super::connection::Connection;
use super::conversation::Service;
use super::host::Host;
use super::presence::Part;
use super::protocol::Opening;
use super::server::Server;
use crate::backend::local::Local;
use crate::model::{Error, Result, StoreConfig};

/// How long a guest may take to hand a store over. It may be opening it, or importing into it.
const HANDOVER_WAIT: Duration = Duration::from_secs(30);
/// The system's locks cannot be awaited with a timeout.
const RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// A store that this process owns, with its socket if it has one.
pub(crate) struct Owner {
    pub(super) host: Arc<Host>,
    /// Locked for the whole of a close, so that a second caller returns only when it is done.
    server: Mutex<Option<Server>>,
}

impl Owner {
    /// Fails at once if the store is taken.
    pub(super) fn open(path: &Path, config: &StoreConfig) -> Result<Self> {
        let mut living = Vec::new();
        let local = Local::open(path, config, || {
            living = Part::Session.living(path)?;
            Ok(living.clone())
        })?;
        Ok(Self { host: Host::new(local, &living, config.read_only), server: Mutex::default() })
    }

    /// For a process that will not share the store, except through a control socket.
    pub fn open_for_good(path: &Path, config: &StoreConfig) -> Result<Self> {
        let (started, wait, mut heir) = (Instant::now(), config.owner_wait.unwrap_or_default(), None);
        // A guest may leave between the open and the look for it.
        let mut may_have_met_a_guest = true;
        let owner = loop {
            let locked = match Self::open(path, config) {
                Err(locked @ Error::Locked { .. }) => locked,
                opened => break opened?,
            };
            let has_guest = Part::Guest.is_taken(path);
            if has_guest {
                // Without it the guest may take the store back first, and is asked again.
                heir = heir.or_else(|| Part::Heir.take(path).ok());
                // One that has no socket yet, or none any more, is asked again too.
                let _ =
                    Connection::to_owner(path, None).map(|mut guest| guest.outgoing.send(&Opening::StepDown));
            } else if std::mem::take(&mut may_have_met_a_guest) {
                continue;
            }
            may_have_met_a_guest = has_guest;
            if started.elapsed() >= if has_guest { wait.max(HANDOVER_WAIT) } else { wait } {
                return Err(locked);
            }
            std::thread::sleep(RETRY_INTERVAL);
        };
        if config.control_socket {
            owner.listen(|| {})?;
        }
        Ok(owner)
    }

    pub(super) fn listen(&self, on_step_down: impl Fn() + Send + Sync + 'static) -> Result<()> {
        let service = Service {
            capacity: Capacity::of_this_process(),
            host: self.host.clone(),
            busy: Default::default(),
            on_step_down: Box::new(on_step_down),
        };
        Server::start(service).map(|server| *self.server.lock() = Some(server))
    }

    pub fn backend(&self) -> &Local {
        &self.host.local
    }

    pub fn close(&self) -> Result<()> {
        let mut server = self.server.lock();
        match server.take() {
            Some(server) => server.stop_around(|| self.host.close()),
            None => self.host.close(),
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
