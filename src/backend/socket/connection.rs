//! One end of a connection, which sends and receives messages.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::address;
use super::frame::{self, HEADER_BYTES};
use super::greeting::{self, RefusalKind, Terms};
use super::message::{self, Message};
use super::timed::{Timed, is_timeout};
use crate::model::shape_cache::ShapeCache;
use crate::model::{Error, Private, PrivateSerde, Result, lesser};

/// An answer or a next call mostly comes within this time, and waking a thread can take as long.
const SPIN_TIME: Duration = Duration::from_micros(60);
/// How long an owner may take to answer a new connection.
pub const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
const BUFFER_BYTES: usize = 64 << 10;
/// A larger buffer is not kept for the next message.
const MAX_KEPT_BYTES: usize = 1 << 20;

pub struct Connection {
    pub incoming: Incoming,
    pub outgoing: Outgoing,
    /// Whether the owner lets it be kept between calls.
    pub may_idle: bool,
}

pub struct Incoming {
    pub bytes: BufReader<Spinning>,
    body: Vec<u8>,
    shapes: ShapeCache,
    max_bytes: usize,
}

pub struct Outgoing {
    pub stream: Arc<UnixStream>,
    frame: Vec<u8>,
    shapes: ShapeCache,
    until: Option<Instant>,
}

/// Tries for a moment before it sleeps.
pub struct Spinning {
    stream: Arc<UnixStream>,
    pub spins: bool,
    until: Option<Instant>,
}

impl Read for Spinning {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        while self.spins && started.elapsed() < SPIN_TIME {
            match recv(&self.stream, &mut *buffer, RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => std::thread::yield_now(),
                received => return Ok(received?.0),
            }
        }
        Timed(&self.stream, self.until).read(buffer)
    }
}

impl Connection {
    /// `max_bytes` is the limit on a message that comes in.
    pub fn new(stream: Arc<UnixStream>, max_bytes: usize) -> Self {
        let bytes = BufReader::with_capacity(
            BUFFER_BYTES,
            Spinning { stream: stream.clone(), spins: false, until: None },
        );
        let incoming = Incoming { bytes, body: Vec::new(), shapes: ShapeCache::default(), max_bytes };
        Self {
            incoming,
            outgoing: Outgoing { stream, frame: Vec::new(), shapes: ShapeCache::default(), until: None },
            may_idle: true,
        }
    }

    /// Connects to the store's owner and greets it. Reads time out until the caller says otherwise.
    pub fn to_owner(store: &Path, cutoff: Option<Instant>) -> Result<Self> {
        let connect = || {
            let stream = address::connect(store)?;
            let answer =
                greeting::greet(Timed(&stream, lesser(cutoff, Some(Instant::now() + GREETING_TIMEOUT))))?;
            stream.set_read_timeout(Some(GREETING_TIMEOUT))?;
            Ok(answer.map(|terms| (stream, terms)))
        };
        match connect().map_err(|cause| unreachable(store, &cause))? {
            Ok((stream, terms)) => Ok(Self {
                may_idle: terms != Some(Terms::OneCall),
                ..Self::new(Arc::new(stream), usize::MAX)
            }),
            Err(refusal) if refusal.kind == RefusalKind::Busy => {
                Err(Error::unreachable(store, refusal.message))
            }
            Err(refusal) => Err(Error::Unsupported { reason: refusal.message }),
        }
    }

    /// From then on, sending and receiving time out.
    pub fn set_cutoff(&mut self, cutoff: Option<Instant>) {
        (self.incoming.bytes.get_mut().until, self.outgoing.until) = (cutoff, cutoff);
    }
}

pub fn unreachable(store: &Path, cause: &io::Error) -> Error {
    let reason = match cause.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            "no process listens there; run `sledq serve`, or have one open the store with `shared(true)` or `control_socket(true)`".to_owned()
        }
        _ => format!("its socket does not answer ({cause}); check that it runs, and as this user"),
    };
    Error::unreachable(store, reason)
}

impl Outgoing {
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.frame.resize(HEADER_BYTES, 0);
        let sent = message::write(&mut self.frame, &mut self.shapes, message)
            .and_then(|()| frame::send(Timed(&self.stream, self.until), &mut self.frame));
        self.frame.clear();
        self.frame.shrink_to(MAX_KEPT_BYTES);
        sent
    }

    pub fn send_reply(&mut self, reply: Result<impl PrivateSerde>) -> io::Result<()> {
        self.send(&Private(reply))
    }
}

impl Incoming {
    /// A message that is too long gives [`ErrorKind::InvalidData`].
    fn receive_message(&mut self) -> io::Result<Message<'_>> {
        frame::receive(&mut self.bytes, self.max_bytes, &mut self.body)?;
        Ok(Message::new(&self.body, &mut self.shapes))
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let received = self.receive_message().and_then(Message::read_last);
        self.free_buffer();
        received
    }

    pub fn receive_reply<T: PrivateSerde>(&mut self) -> io::Result<Result<T>> {
        self.receive().map(|Private(reply)| reply)
    }

    /// A timeout counts only once the message has begun. `None` if the other side has hung up.
    pub fn next_message(&mut self) -> io::Result<Option<Message<'_>>> {
        self.free_buffer();
        loop {
            match self.bytes.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted || is_timeout(&error) => {}
                Ok([]) => return Ok(None),
                Ok(_) => return self.receive_message().map(Some),
                Err(error) => return Err(error),
            }
        }
    }

    fn free_buffer(&mut self) {
        self.body.clear();
        self.body.shrink_to(MAX_KEPT_BYTES);
    }
}
