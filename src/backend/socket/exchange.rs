//! One request to the owner, who is in this process or at the other end of a connection.

use std::io::{self, BufRead, Read, Write};
use std::net::Shutdown;

use serde::Serialize;

use super::attachment::Attachment;
use super::connection::Connection;
use super::frame::{StreamReader, StreamWriter};
use super::protocol::{Request, Unmigrated};
use super::timed::is_timeout;
use crate::backend::local::Local;
use crate::calls::Call;
use crate::maintenance::migrate::Convert;
use crate::model::{
    Durability, Encoded, Error, PrivateSerde, QueueOptions, RequestId, Result, ToMigrate, Wait,
};

const CHUNK_BYTES: usize = 64 << 10;

/// None of it waits, but for the disk. `StoreClosed` means that the owner has left.
pub enum Exchange<'a, 'c> {
    Here(&'a Attachment, Local),
    There(&'a mut Remote<'c>),
}

impl Exchange<'_, '_> {
    pub fn call<C: Call>(self, call: &C, wait: Wait) -> Result<C::Reply> {
        match self {
            Self::Here(_, local) => call.check(local.size_limits()).and_then(|()| local.call(call, wait)),
            Self::There(remote) => {
                let (id, durability) = (remote.request, remote.durability);
                remote.ask(&(Request::Call { id, durability, wait, name: C::NAME }, call))
            }
        }
    }

    pub fn send_events(self) -> Result<()> {
        match self {
            Self::Here(attachment, _) => attachment.send_events(),
            Self::There(remote) => remote.ask(&Request::SendEvents)?,
        }
        Ok(())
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
    fn ask<T: PrivateSerde>(&mut self, request: &impl Serialize) -> Result<T> {
        self.connection.outgoing.send(request).map_err(|error| self.note(Stall::Unsent, error))?;
        self.answer()
    }

    fn answer<T: PrivateSerde>(&mut self) -> Result<T> {
        let reply =
            self.connection.incoming.receive_reply().map_err(|error| self.note(Stall::Unanswered, error))?;
        // An owner hangs up after a request that needs a later release.
        self.is_reusable = !matches!(reply, Err(Error::Unsupported { .. }));
        reply
    }

    fn note(&mut self, stall: Stall, error: io::Error) -> Error {
        self.stall = is_timeout(&error).then_some(stall);
        left(error)
    }

    pub fn export(&mut self, out: &mut dyn Write) -> Result<()> {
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

    pub fn import(&mut self, input: &mut dyn BufRead) -> Result<u64> {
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

    pub fn migrate(&mut self, name: &str, options: &QueueOptions, convert: Convert) -> Result<u64> {
        let Connection { incoming, outgoing, .. } = self.connection;
        outgoing.send(&Request::Migrate(name.to_owned(), Box::new(options.clone()))).map_err(left)?;
        while let Some(Unmigrated { payload, is_old, target, max_bytes }) =
            incoming.receive().map_err(left)?
        {
            let Encoded { bytes, encoding } = &payload;
            outgoing
                .send_reply(convert(ToMigrate { bytes, encoding, is_old, target, max_bytes }))
                .map_err(left)?;
        }
        self.answer()
    }
}
