//! A session's tie to one owner, and its calls on the way there.

use std::io::{self, BufRead, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::attachment::Attachment;
use super::calls::{
    Calls, Control, Hello, LinkNo, Notice, Opening, Request, Unmigrated, Verb, lent, with_all_calls,
    with_plain_calls,
};
use super::connection::{Connection, Outgoing, unreachable};
use super::frame::{StreamReader, StreamWriter};
use super::host::Host;
use super::timed::is_timeout;
use super::wire::{Get, Out, Put};
use crate::backend::interface::Backend;
use crate::model::{
    Ack, BatchChange, BatchId, BatchStatus, BulkChange, Changed, Cursor, Durability, Encoded, Error,
    GroupChange, GroupRule, GroupStatus, HistoryRequest, Job, JobChange, JobId, Latency, LeaseToken,
    LostClaims, Migrated, NewJob, OwnedSettlement, PageRequest, PoolEnd, PoolId, PoolSource, PoolTake,
    Prerequisite, Progress, PushResults, QueueId, QueueInfo, QueueOptions, QueueSettings, QueueSignal,
    QueueStatus, RequestId, Result, Sample, Schedule, ScheduleInfo, SendMode, SendOutcome, SessionId,
    SettingChange, Shape, SizeLimits, State, Stats, TakeOutcome, TakeRequest, TakenJobs, ToMigrate, Topic,
    UniqueKey, Verified, Wait,
};

const CHUNK_BYTES: usize = 64 << 10;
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
        let limits = connection
            .ask::<Result<_>>(&Opening::Attach(hello))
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

/// One call on a connection.
pub struct Remote<'a> {
    pub connection: &'a mut Connection,
    pub request: RequestId,
    pub durability: Durability,
    /// False unless the connection is known to stand between two calls.
    pub is_reusable: bool,
    /// Where the connection's cutoff has ended the call.
    pub stall: Option<Stall>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    /// The owner does not have the whole request, and so never acts on it.
    Unsent,
    Unanswered,
}

/// To a caller, a connection that breaks is an owner that has left.
fn left(_: io::Error) -> Error {
    Error::StoreClosed
}

impl Remote<'_> {
    fn ask<T: Get>(&mut self, verb: Verb, put_arguments: impl FnOnce(&mut Out)) -> Result<T> {
        let sent = self.connection.outgoing.send_with(|out| {
            // As `Request::Call`, whose arguments would have to be copied.
            (0_u8, (self.request, (self.durability, verb as u8))).put(out);
            put_arguments(out);
        });
        sent.map_err(|error| self.note(Stall::Unsent, error)).and_then(|()| self.answer())
    }

    fn answer<T: Get>(&mut self) -> Result<T> {
        let answer =
            self.connection.incoming.receive().map_err(|error| self.note(Stall::Unanswered, error))?;
        self.is_reusable = true;
        answer
    }

    fn note(&mut self, stall: Stall, error: io::Error) -> Error {
        self.stall = is_timeout(&error).then_some(stall);
        left(error)
    }
}

macro_rules! ask {
    ($(fn $name:ident($($argument:ident: $by:ident $type:ty),*) -> $answer:ty;)*) => {$(
        fn $name(&mut self, $($argument: lent!($by $type)),*) -> Result<$answer> {
            self.ask(Verb::$name, |_out| { $($argument.put(_out);)* })
        }
    )*};
}

impl Calls for Remote<'_> {
    with_all_calls!(ask);

    fn export(&mut self, out: &mut dyn Write) -> Result<()> {
        let unwritable = |cause: io::Error| Error::Stream { action: "write the export", cause: cause.into() };
        self.connection.outgoing.send(&Request::Export).map_err(left)?;
        let (mut stream, mut chunk) =
            (StreamReader::new(&mut self.connection.incoming.bytes), vec![0; CHUNK_BYTES]);
        while let len @ 1.. = stream.read(&mut chunk).map_err(left)? {
            out.write_all(&chunk[..len]).map_err(unwritable)?;
        }
        out.flush().map_err(unwritable)?;
        self.answer()
    }

    fn import(&mut self, input: &mut dyn BufRead) -> Result<u64> {
        self.connection.outgoing.send(&Request::Import).map_err(left)?;
        let mut out = StreamWriter(&*self.connection.outgoing.stream);
        // If the owner stops reading, its answer says why.
        let unreadable = loop {
            match input.fill_buf() {
                Ok([]) => {
                    let _ = out.finish();
                    break None;
                }
                Ok(chunk) => match out.write(chunk) {
                    Ok(len) => input.consume(len),
                    Err(_) => break None,
                },
                Err(cause) => break Some(cause),
            }
        };
        // A stream without its end makes the owner undo the import.
        let _ = self.connection.outgoing.stream.shutdown(Shutdown::Write);
        let answer = self.answer();
        self.is_reusable = false;
        unreadable
            .map_or(answer, |cause| Err(Error::Stream { action: "read the import", cause: cause.into() }))
    }

    fn migrate(
        &mut self,
        name: &str,
        options: &QueueOptions,
        convert: &mut dyn FnMut(ToMigrate) -> Result<Migrated>,
    ) -> Result<u64> {
        let mut next =
            self.connection.ask(&Request::Migrate(name.to_owned(), options.clone())).map_err(left)?;
        while let Some(Unmigrated { bytes, encoding, is_old, target, max_bytes }) = next {
            let migrated =
                convert(ToMigrate { bytes: &bytes, encoding: &encoding, is_old, target, max_bytes });
            next = self.connection.ask(&migrated).map_err(left)?;
        }
        self.answer()
    }
}
