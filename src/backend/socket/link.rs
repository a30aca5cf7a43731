//! A session's tie to one owner.

use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::attachment::Attachment;
use super::connection::{Connection, Outgoing, unreachable};
use super::host::Host;
use super::protocol::{Control, Hello, LinkNo, Notice, Opening};
use crate::model::{Result, SessionId, SizeLimits};

/// The thread that tells an owner what is awaited also keeps every waiter's deadline. So a link whose owner has
/// stopped reading is cut.
const LONGEST_TELLING: Duration = Duration::from_secs(1);

pub struct Link {
    pub session: SessionId,
    pub number: LinkNo,
    pub limits: SizeLimits,
    pub end: FarEnd,
}

pub enum FarEnd {
    /// The owner is this process.
    Here(Arc<Host>, Arc<Attachment>),
    There {
        stream: Arc<UnixStream>,
        controls: Box<Mutex<Outgoing>>,
    },
}

/// What the owner says, until the link breaks.
pub type Notices = Box<dyn Iterator<Item = Notice> + Send>;

impl Link {
    pub fn here(host: &Arc<Host>, hello: &Hello) -> Result<(Self, Notices)> {
        let (attachment, notices) = host.attach(hello)?;
        let end = FarEnd::Here(host.clone(), attachment);
        Ok((
            Self { session: hello.session, number: hello.link, limits: host.local.size_limits(), end },
            Box::new(notices),
        ))
    }

    pub fn there(store: &Path, mut connection: Connection, hello: Hello) -> Result<(Self, Notices)> {
        let (session, number) = (hello.session, hello.link);
        let limits = (connection.outgoing.send(&Opening::Attach(hello)))
            .and_then(|()| connection.incoming.receive_reply())
            .map_err(|cause| unreachable(store, &cause))??;
        let Connection { mut incoming, outgoing, .. } = connection;
        outgoing
            .stream
            .set_read_timeout(None)
            .and_then(|()| outgoing.stream.set_write_timeout(Some(LONGEST_TELLING)))
            .map_err(|cause| unreachable(store, &cause))?;
        let end = FarEnd::There { stream: outgoing.stream.clone(), controls: Box::new(Mutex::new(outgoing)) };
        Ok((
            Self { session, number, limits, end },
            Box::new(std::iter::from_fn(move || incoming.receive().ok())),
        ))
    }

    /// If that fails the link is broken, which its notices show by ending.
    pub fn tell(&self, control: &Control) {
        let was_heard = match (&self.end, control) {
            (FarEnd::There { controls, .. }, _) => controls.lock().send(control).is_ok(),
            (FarEnd::Here(_, attachment), &Control::Watch(topic)) => attachment.watch(topic).is_ok(),
            (FarEnd::Here(_, attachment), &Control::Unwatch(topic)) => {
                attachment.unwatch(topic);
                true
            }
            (FarEnd::Here(host, _), Control::Goodbye) => {
                // The close that follows gives the same error.
                let _ = host.end(self.session, false);
                false
            }
        };
        if !was_heard {
            self.cut();
        }
    }

    pub fn cut(&self) {
        match &self.end {
            FarEnd::Here(_, attachment) => attachment.end(),
            // It fails only if the owner has left already.
            FarEnd::There { stream, .. } => _ = stream.shutdown(Shutdown::Both),
        }
    }

    /// A new connection for calls.
    pub fn connect(&self, store: &Path, cutoff: Option<Instant>) -> Result<Connection> {
        let mut connection = Connection::to_owner(store, cutoff)?;
        let opened = connection.outgoing.send(&Opening::Calls(self.session, self.number));
        opened
            .and_then(|()| connection.outgoing.stream.set_read_timeout(None))
            .map_err(|cause| unreachable(store, &cause))?;
        connection.incoming.bytes.get_mut().spins = true;
        Ok(connection)
    }
}
