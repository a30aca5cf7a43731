//! The owner's side of one connection.

use std::io::{self, BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use super::attachment::Attachment;
use super::calls::{Calls, Control, Hello, Opening, Request, Unmigrated};
use super::capacity::{Capacity, Seat};
use super::connection::{Connection, parse};
use super::frame::{self, StreamReader, StreamWriter};
use super::greeting::{self, Refusal, RefusalKind, Terms};
use super::host::Host;
use super::presence::Part;
use super::view::View;
use super::wire::Shapes;
use crate::backend::interface::Backend;
use crate::model::{Durability, Error, Migrated, Result, SizeLimits, ToMigrate};

/// How long a client may leave a message half sent or unread. Between requests it may be silent.
const LONGEST_STALL: Duration = Duration::from_secs(60);
/// Room in a request for all but its payloads.
const SLACK_BYTES: usize = 4 << 20;

/// What all connections share with their server.
pub struct Service {
    pub host: Arc<Host>,
    pub capacity: Capacity,
    /// Read-locked during work that a close should let finish.
    pub busy: RwLock<()>,
    /// Called when another process wants the store.
    pub on_step_down: Box<dyn Fn() + Send + Sync>,
}

/// Serves a client until it leaves, stalls or talks nonsense. It is a `stranger` until it says what it wants.
pub fn converse(service: &Service, stream: &Arc<UnixStream>, stranger: Seat) {
    if let Err(error) = serve(service, stream, stranger)
        && error.kind() == ErrorKind::InvalidData
    {
        refuse(
            stream,
            RefusalKind::Other,
            format!("the store's owner cannot read the request: {error}; use the same release"),
        );
    }
}

/// Sends the last frame on a connection.
pub fn refuse(stream: &UnixStream, kind: RefusalKind, message: String) {
    // If the client cannot hear it, there is nobody left to tell.
    let _ = greeting::answer(stream, Err(Refusal { kind, message }));
}

fn serve(service: &Service, stream: &Arc<UnixStream>, stranger: Seat) -> io::Result<()> {
    // Some systems pass the listener's mode on.
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(LONGEST_STALL))?;
    stream.set_write_timeout(Some(LONGEST_STALL))?;
    let limits = service.host.local.size_limits();
    let mut connection = Connection::new(
        stream.clone(),
        limits.commit_bytes.max(limits.payload_bytes).saturating_add(SLACK_BYTES),
    );
    greeting::read(&mut connection.incoming.bytes)?;
    greeting::answer(&**stream, Ok(service.capacity.is_crowded().then_some(Terms::OneCall)))?;
    let opening = connection.incoming.receive()?;
    drop(stranger);
    match opening {
        Opening::Attach(hello) => match service.capacity.clients.take() {
            Some(_seat) => serve_link(&service.host, &hello, connection),
            None => connection.outgoing.send(&Err::<SizeLimits, _>(Error::unreachable(
                service.host.local.path(),
                service.capacity.describe_too_many_clients(),
            ))),
        },
        Opening::Calls(session, link) => match service.host.attachment(session, link) {
            Ok(attachment) => serve_calls(service, &attachment, connection),
            Err(_) => Ok(()),
        },
        Opening::StepDown => {
            (service.on_step_down)();
            Ok(())
        }
    }
}

fn serve_link(
    host: &Arc<Host>,
    hello: &Hello,
    Connection { mut incoming, mut outgoing, .. }: Connection,
) -> io::Result<()> {
    let path = host.local.path();
    let is_of_this_store = Part::Session.is_alive(path, hello.session);
    let attached =
        if is_of_this_store { host.attach(hello) } else { Err(Error::StoreGone { path: path.to_owned() }) };
    let welcomed = outgoing.send(&attached.as_ref().map(|_| host.local.size_limits()));
    let Ok((attachment, mut notices)) = attached else { return welcomed };

    std::thread::scope(|scope| {
        let tell = move || {
            let _ = notices.try_for_each(|notice| outgoing.send(&notice));
            // That also ends the reading below.
            let _ = outgoing.stream.shutdown(Shutdown::Both);
        };
        let listen = || {
            welcomed?;
            std::thread::Builder::new().name("sledq-notices".to_owned()).spawn_scoped(scope, tell)?;
            while let Some(control) = incoming.receive_next()? {
                match control {
                    Control::Watch(topic) => attachment.watch(topic).map_err(io::Error::other)?,
                    Control::Unwatch(topic) => attachment.unwatch(topic),
                    Control::Goodbye => return host.end(hello.session, false).map_err(io::Error::other),
                }
            }
            Ok(())
        };
        let outcome = listen();
        host.detach(&attachment);
        outcome
    })
}

fn serve_calls(service: &Service, attachment: &Attachment, mut connection: Connection) -> io::Result<()> {
    connection.incoming.bytes.get_mut().spins = true;
    while let Some(request) = next_request(&mut connection)? {
        let _busy = service.busy.read();
        let Ok(turn) = attachment.enter() else { return Ok(()) };
        let mut view = match request {
            Request::Call(id, durability, _) => View::new(attachment, Some(id), durability),
            _ => View::new(attachment, None, Durability::Accepted),
        };
        match request {
            Request::Call(_, _, call) => call.answer(&mut view, turn, &mut connection.outgoing)?,
            // These go at the client's pace and take no job, so a new link need not wait for them.
            Request::Export => {
                drop(turn);
                let mut out = StreamWriter(&*connection.outgoing.stream);
                let exported = view.export(&mut out);
                out.finish()?;
                connection.outgoing.send(&exported)?;
            }
            Request::Import => {
                drop(turn);
                let imported =
                    view.import(&mut BufReader::new(StreamReader::new(&mut connection.incoming.bytes)));
                return connection.outgoing.send(&imported);
            }
            Request::Migrate(name, options) => {
                drop(turn);
                let migrated =
                    view.migrate(&name, &options, &mut |payload| ask_to_migrate(&mut connection, &payload));
                connection.outgoing.send(&None::<Unmigrated>)?;
                connection.outgoing.send(&migrated)?;
            }
        }
    }
    Ok(())
}

/// Refuses those that need a later release, and goes on.
fn next_request(connection: &mut Connection) -> io::Result<Option<Request>> {
    loop {
        match connection.incoming.receive_next() {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let reason = format!("the store's owner cannot do that: {error}");
                connection.outgoing.send(&Err::<(), _>(Error::Unsupported { reason }))?
            }
            request => return request,
        }
    }
}

fn ask_to_migrate(
    connection: &mut Connection,
    &ToMigrate { bytes, encoding, is_old, target, max_bytes }: &ToMigrate,
) -> Result<Migrated> {
    let payload = Unmigrated { bytes: bytes.into(), encoding: encoding.clone(), is_old, target, max_bytes };
    connection
        .ask(&Some(payload))
        .map_err(|cause| Error::Stream { action: "reach the client that migrates", cause: cause.into() })?
}

/// Reads `bytes` as the owner reads connections, without acting on them, and returns the number
/// of frames that made sense as any message. A greeting in front is optional.
pub fn fuzz_requests(mut bytes: &[u8]) -> usize {
    let mut greeted = bytes;
    if greeting::read(&mut greeted).is_ok() {
        bytes = greeted;
    }
    let (mut messages, mut body, shapes) = (0, Vec::new(), &mut Shapes::default());
    while frame::receive(&mut bytes, SLACK_BYTES, &mut body).is_ok() {
        let readings = [
            parse::<Opening>(&body, shapes).is_ok(),
            parse::<Control>(&body, shapes).is_ok(),
            parse::<Request>(&body, shapes).is_ok(),
            parse::<Result<Migrated>>(&body, shapes).is_ok(),
        ];
        messages += usize::from(readings.contains(&true));
    }
    messages
}
