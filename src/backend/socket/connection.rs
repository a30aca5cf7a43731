//! One end of a connection, which sends and receives messages.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use super::address;
use super::frame::{self, HEADER_BYTES};
use super::greeting::{self, RefusalKind, Terms};
use super::timed::Timed;
use super::wire::{Get, In, Out, Put, Shapes};
use crate::model::tagged::{Unreadable, skip_tagged_fields};
use crate::model::{Error, Reader, Result, lesser};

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
    shapes: Shapes,
    max_bytes: usize,
}

pub struct Outgoing {
    pub stream: Arc<UnixStream>,
    out: Out,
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
        let incoming = Incoming { bytes, body: Vec::new(), shapes: Shapes::default(), max_bytes };
        Self { incoming, outgoing: Outgoing { stream, out: Out::default(), until: None }, may_idle: true }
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

    pub fn ask<T: Get>(&mut self, request: &impl Put) -> io::Result<T> {
        self.outgoing.send(request)?;
        self.incoming.receive()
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
    pub fn send(&mut self, message: &impl Put) -> io::Result<()> {
        self.send_with(|out| message.put(out))
    }

    pub fn send_with(&mut self, write: impl FnOnce(&mut Out)) -> io::Result<()> {
        self.out.bytes.resize(HEADER_BYTES, 0);
        write(&mut self.out);
        let sent = frame::send(Timed(&self.stream, self.until), &mut self.out.bytes);
        self.out.bytes.clear();
        self.out.bytes.shrink_to(MAX_KEPT_BYTES);
        sent
    }
}

impl Incoming {
    /// A message that is too long or makes no sense gives [`ErrorKind::InvalidData`]. One that needs a later release
    /// gives [`ErrorKind::Unsupported`].
    pub fn receive<T: Get>(&mut self) -> io::Result<T> {
        frame::receive(&mut self.bytes, self.max_bytes, &mut self.body)?;
        let message = parse(&self.body, &mut self.shapes);
        self.body.clear();
        self.body.shrink_to(MAX_KEPT_BYTES);
        message.map_err(|cause| match cause {
            Unreadable::Nonsense => io::Error::new(ErrorKind::InvalidData, "a message makes no sense"),
            Unreadable::TooNew(field) => io::Error::new(ErrorKind::Unsupported, field.refusal("a message")),
        })
    }

    /// Like [`receive`](Self::receive), but a timeout counts only once the message has begun. `None` if the
    /// other side has hung up.
    pub fn receive_next<T: Get>(&mut self) -> io::Result<Option<T>> {
        loop {
            match self.bytes.fill_buf() {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::Interrupted | ErrorKind::WouldBlock | ErrorKind::TimedOut
                    ) => {}
                Ok([]) => return Ok(None),
                Ok(_) => return self.receive().map(Some),
                Err(error) => return Err(error),
            }
        }
    }
}

pub fn parse<T: Get>(body: &[u8], shapes: &mut Shapes) -> Result<T, Unreadable> {
    let mut input = In { bytes: Reader::new(body), shapes };
    let message = input.get().ok_or(Unreadable::Nonsense)?;
    skip_tagged_fields(&mut input.bytes)?;
    if input.bytes.is_empty() { Ok(message) } else { Err(Unreadable::Nonsense) }
}
