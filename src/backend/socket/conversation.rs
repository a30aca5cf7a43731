//! The owner's side of one connection.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::RwLock;

use super::calls::{Call, Request, VERSION};
use super::fault::{Answer, Fault, FaultKind};
use super::frame::{self, StreamReader, StreamWriter};
use super::session::Session;
use crate::backend::interface::Backend;

/// How long a client may leave a message half sent or unread. Between requests it may be silent.
const LONGEST_STALL: Duration = Duration::from_secs(60);
const MAX_GREETING_BYTES: usize = 16;
/// Room in a request for all but its largest payload.
const SLACK_BYTES: usize = 4 << 20;

/// What all connections share with their server.
pub struct Host {
    pub backend: Arc<dyn Backend>,
    /// Read-locked during work that a close should let finish.
    pub busy: RwLock<()>,
    pub closing: AtomicBool,
}

/// Serves a client until it leaves, stalls or talks nonsense.
pub fn converse(host: &Host, stream: &UnixStream) {
    let mut session = Session::new(host.backend.clone());
    if let Err(error) = serve(host, &mut session, stream)
        && error.kind() == ErrorKind::InvalidData
    {
        let message = format!("the store's owner cannot read the request: {error}; use the same release");
        refuse(stream, Fault::new(FaultKind::Other, message));
    }
    if host.closing.load(Ordering::Acquire) {
        session.forget_taken();
    }
}

/// Sends the last answer on a connection.
pub fn refuse(stream: &UnixStream, fault: Fault) {
    // If the client cannot hear them, there is nobody left to tell.
    let _ = frame::send(stream, &Answer::<()>::Err(fault));
}

fn serve(host: &Host, session: &mut Session, stream: &UnixStream) -> io::Result<()> {
    // Some systems pass the listener's mode on.
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(LONGEST_STALL))?;
    stream.set_write_timeout(Some(LONGEST_STALL))?;
    let mut input = BufReader::new(stream);
    read_greeting(&mut input)?;
    frame::send(stream, &Answer::Ok(()))?;

    let max_request_bytes = host.backend.size_limits().payload_bytes.div_ceil(3) * 4 + SLACK_BYTES;
    let mut busy = None;
    while await_request(&mut input)? {
        let request = frame::receive(&mut input, max_request_bytes)?;
        if !matches!(
            request,
            Request::Call(
                Call::wait_for_work { .. } | Call::wait_for_room { .. } | Call::wait_for_batch { .. }
            )
        ) {
            busy.get_or_insert_with(|| host.busy.read());
        }
        match request {
            Request::Call(call) => call.answer(session, stream)?,
            Request::Export => {
                let mut out = StreamWriter(stream);
                let exported = host.backend.export(&mut out);
                out.finish()?;
                frame::send(stream, &exported.map_err(Fault::from))?;
            }
            Request::Import => {
                let imported = host.backend.import(&mut BufReader::new(StreamReader::new(input)));
                return frame::send(stream, &imported.map_err(Fault::from));
            }
        }
        if !session.is_popping() {
            busy = None;
        }
    }
    Ok(())
}

fn read_greeting(input: impl BufRead) -> io::Result<()> {
    match frame::receive(input, MAX_GREETING_BYTES)? {
        VERSION => Ok(()),
        other => {
            Err(io::Error::new(ErrorKind::InvalidData, format!("it speaks protocol {VERSION}, not {other}")))
        }
    }
}

/// Sleeps until a request starts. False if the client has left.
fn await_request(input: &mut BufReader<&UnixStream>) -> io::Result<bool> {
    input.get_ref().set_read_timeout(None)?;
    let has_more = loop {
        match input.fill_buf() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            filled => break !filled?.is_empty(),
        }
    };
    input.get_ref().set_read_timeout(Some(LONGEST_STALL))?;
    Ok(has_more)
}

/// Reads `bytes` as the owner reads a connection, without acting on them, and returns the number
/// of requests that made sense. A greeting in front is optional.
pub fn fuzz_requests(mut bytes: &[u8]) -> usize {
    let mut greeted = bytes;
    if read_greeting(&mut greeted).is_ok() {
        bytes = greeted;
    }
    let mut requests = 0;
    while let Ok(request) = frame::receive(&mut bytes, SLACK_BYTES) {
        if matches!(request, Request::Import) {
            let streamed = io::copy(&mut StreamReader::new(bytes), &mut io::sink());
            return requests + usize::from(streamed.is_ok());
        }
        requests += 1;
    }
    requests
}
