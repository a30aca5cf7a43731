//! Listening on the socket: a thread that accepts, and one for each connection.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use rustix::event::{PollFd, PollFlags, poll};

use super::address;
use super::capacity::{Capacity, Permit};
use super::conversation::{Service, converse, refuse};
use super::greeting::RefusalKind;
use crate::model::{Error, Result};

/// How long each stage of a close waits for clients.
const GRACE: Duration = Duration::from_secs(1);
/// The pause after the system refused a connection, as when descriptors have run out.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    service: Arc<Service>,
    store: PathBuf,
    socket: (u64, u64),
    /// Shutting it down ends the acceptor.
    stop_tx: UnixStream,
    acceptor: JoinHandle<Vec<Connection>>,
}

struct Connection {
    /// Weak, so that the client is hung up on as soon as the thread ends.
    stream: Weak<UnixStream>,
    thread: JoinHandle<()>,
    /// Disconnects when the thread ends. Unlike a join, it can be awaited with a timeout.
    ended: Receiver<()>,
}

impl Server {
    pub fn start(service: Service) -> Result<Self> {
        let store = &service.host.local.path().to_owned();
        let service = Arc::new(service);
        let start = || {
            let (stop_tx, stop_rx) = UnixStream::pair()?;
            let listener = address::bind(store)?;
            let socket = address::identity(store)?;
            listener.set_nonblocking(true)?;
            let shared = service.clone();
            let acceptor = thread::Builder::new()
                .name("sledq-listener".to_owned())
                .spawn(move || accept_all(&shared, &listener, &stop_rx))?;
            Ok(Self { service, store: store.to_owned(), socket, stop_tx, acceptor })
        };
        start().map_err(|cause| Error::io("listen on", &store.join(address::SOCKET), cause))
    }

    /// Ends every connection, and calls `close` at the right moment in between.
    pub fn stop_around(self, close: impl FnOnce() -> Result<()>) -> Result<()> {
        // While the store is still ours, so that it cannot be the next owner's socket.
        let unbound = address::unbind(&self.store, self.socket)
            .map_err(|cause| Error::io("remove", &self.store.join(address::SOCKET), cause));
        // If this fails, dropping it does the same.
        let _ = self.stop_tx.shutdown(Shutdown::Both);
        drop(self.stop_tx);
        let connections = self.acceptor.join().unwrap_or_default();

        // Calls under way may finish. Then no more can be sent, and a stalled import is undone.
        let idle = self.service.busy.try_write_for(GRACE);

        connections.iter().for_each(|connection| connection.shut_down(Shutdown::Read));
        let idle = idle.or_else(|| self.service.busy.try_write_for(GRACE));
        let closed = close();
        drop(idle);

        // Calls that were sent in time are told that the store is closed.
        let deadline = Instant::now() + GRACE;
        for connection in connections {
            let _ = connection.ended.recv_deadline(deadline);
            connection.shut_down(Shutdown::Both);
            // A panic has been printed, and cost only that connection.
            let _ = connection.thread.join();
        }
        closed.and(unbound)
    }
}

/// Returns the connections that are left when the other end of `stop_rx` is shut down.
fn accept_all(service: &Arc<Service>, listener: &UnixListener, stop_rx: &UnixStream) -> Vec<Connection> {
    let mut connections = Vec::<Connection>::new();
    loop {
        let mut ready = [PollFd::new(stop_rx, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        let polled = poll(&mut ready, None).map_err(io::Error::from);
        if !ready[0].revents().is_empty() {
            return connections;
        }
        connections.retain(|connection| !connection.thread.is_finished());
        let accepted = polled.and_then(|_| listener.accept()).and_then(|(stream, _)| {
            let Capacity { connections: all, handshakes, .. } = &service.capacity;
            let too_many = match (all.take(), handshakes.take()) {
                (Some(permit), Some(handshake)) => {
                    connections.push(Connection::start(service, stream, permit, handshake)?);
                    return Ok(());
                }
                (None, _) => format!(
                    "{} connections; end some of its clients, or raise its limit on open files",
                    all.max
                ),
                (_, None) => {
                    format!("{} connections that have sent no request; end what holds them", handshakes.max)
                }
            };
            refuse(&stream, RefusalKind::Busy, format!("the store's owner already serves {too_many}"));
            Ok(())
        });
        // The client sees that it was not served, and tries again.
        if accepted
            .is_err_and(|error| !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted))
        {
            thread::sleep(ACCEPT_RETRY);
        }
    }
}

impl Connection {
    fn start(
        service: &Arc<Service>,
        stream: UnixStream,
        permit: Permit,
        handshake: Permit,
    ) -> io::Result<Self> {
        let (service, stream) = (service.clone(), Arc::new(stream));
        let (weak, (alive, ended)) = (Arc::downgrade(&stream), crossbeam_channel::bounded(0));
        let thread = thread::Builder::new().name("sledq-control".to_owned()).spawn(move || {
            converse(&service, &stream, handshake);
            drop((stream, permit, alive));
        })?;
        Ok(Self { stream: weak, thread, ended })
    }

    fn shut_down(&self, how: Shutdown) {
        if let Some(stream) = self.stream.upgrade() {
            // It fails only if the client has left already.
            let _ = stream.shutdown(how);
        }
    }
}
