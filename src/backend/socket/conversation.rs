//! The owner's side of one connection.

use std::io::{self, BufReader, ErrorKind};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use serde::Deserialize;

use super::attachment::Attachment;
use super::capacity::{Capacity, Permit};
use super::connection::{Connection, Outgoing};
use super::frame::{StreamReader, StreamWriter};
use super::greeting::{self, Refusal, RefusalKind, Terms};
use super::host::Host;
use super::message::Message;
use super::presence::Part;
use super::protocol::{Control, Hello, Opening, Request, Unmigrated};
use crate::backend::local::Local;
use crate::calls::{self, Call, Visitor};
use crate::model::{Durability, Encoded, Error, Migrated, Result, SizeLimits, ToMigrate, Wait};

/// How long a client may leave a message half sent or unread. Between requests it may be silent.
const LONGEST_STALL: Duration = Duration::from_secs(60);
/// Room in a request for all but its payloads.
pub const SLACK_BYTES: usize = 4 << 20;

/// What all connections share with their server.
pub struct Service {
    pub host: Arc<Host>,
    pub capacity: Capacity,
    /// Read-locked during work that a close should let finish.
    pub busy: RwLock<()>,
    /// Called when another process wants the store.
    pub on_step_down: Box<dyn Fn() + Send + Sync>,
}

/// Serves a client until it leaves, stalls or talks nonsense. It counts as a `handshake` until it says what it wants.
pub fn converse(service: &Service, stream: &Arc<UnixStream>, handshake: Permit) {
    if let Err(error) = serve(service, stream, handshake)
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

fn serve(service: &Service, stream: &Arc<UnixStream>, handshake: Permit) -> io::Result<()> {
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
    drop(handshake);
    match opening {
        Opening::Attach(hello) => match service.capacity.clients.take() {
            Some(_permit) => serve_link(&service.host, &hello, connection),
            None => connection.outgoing.send_reply(Err::<SizeLimits, _>(Error::unreachable(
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
    let welcomed =
        outgoing.send_reply(attached.as_ref().map(|_| host.local.size_limits()).map_err(Error::clone));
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
            while let Some(message) = incoming.next_message()? {
                match message.read_last()? {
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
    loop {
        match serve_request(service, attachment, &mut connection) {
            Ok(true) => {}
            // The connection ends, since the shapes in a call that was not read are not known here.
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                let reason = format!("the store's owner cannot do that: {error}");
                return connection.outgoing.send_reply(Err::<(), _>(Error::Unsupported { reason }));
            }
            ended => return ended.map(drop),
        }
    }
}

/// Returns whether another may follow.
fn serve_request(
    service: &Service,
    attachment: &Attachment,
    connection: &mut Connection,
) -> io::Result<bool> {
    let Some(mut message) = connection.incoming.next_message()? else { return Ok(false) };
    let (request, _busy) = (message.read()?, service.busy.read());
    let Ok(turn) = attachment.enter() else { return Ok(false) };
    if let Request::Call { id, durability, wait, name } = request {
        // An owner sleeps in no call of a client.
        let wait = if let Wait::ByCaller(_) = wait { wait } else { Wait::Never };
        let local = attachment.local.for_request(Some(id), durability);
        let unknown =
            || io::Error::new(ErrorKind::Unsupported, format!("it lacks the call {name:?}; upgrade sledq"));
        let serve = ServeCall { message, local, wait, turn, outgoing: &mut connection.outgoing };
        return calls::visit(name, serve).ok_or_else(unknown)?.map(|()| true);
    }
    message.end()?;
    // The others take no job, and streams go at the client's pace. So a new link need not wait for them.
    drop(turn);
    let local = attachment.local.for_request(None, Durability::Accepted);
    match request {
        Request::Export => {
            let mut out = StreamWriter(&*connection.outgoing.stream);
            let exported = local.export(&mut out);
            out.finish()?;
            connection.outgoing.send_reply(exported)?;
        }
        Request::Import => {
            let imported =
                local.import(&mut BufReader::new(StreamReader::new(&mut connection.incoming.bytes)));
            return connection.outgoing.send_reply(imported).map(|()| false);
        }
        Request::Migrate(name, options) => {
            let migrated =
                local.migrate(&name, &options, &mut |payload| ask_to_migrate(connection, &payload));
            connection.outgoing.send(&None::<Unmigrated>)?;
            connection.outgoing.send_reply(migrated)?;
        }
        Request::SendEvents | Request::Call { .. } => {
            attachment.send_events();
            connection.outgoing.send_reply(Ok(()))?;
        }
    }
    Ok(true)
}

struct ServeCall<'m, 'o, Turn> {
    message: Message<'m>,
    local: Local,
    wait: Wait,
    /// Released before the reply is sent, which a client may be slow to read.
    turn: Turn,
    outgoing: &'o mut Outgoing,
}

impl<'m, Turn> Visitor<'m> for ServeCall<'m, '_, Turn> {
    type Output = io::Result<()>;

    fn visit<C: Call + Deserialize<'m>>(self) -> io::Result<()> {
        let call: C = self.message.read_last()?;
        let reply = call.check(self.local.size_limits()).and_then(|()| self.local.call(&call, self.wait));
        drop(self.turn);
        self.outgoing.send_reply(reply)
    }
}

fn ask_to_migrate(
    connection: &mut Connection,
    &ToMigrate { bytes, encoding, is_old, target, max_bytes }: &ToMigrate,
) -> Result<Migrated> {
    let payload = Encoded { bytes: bytes.into(), encoding: encoding.clone() };
    (connection.outgoing.send(&Some(Unmigrated { payload, is_old, target, max_bytes })))
        .and_then(|()| connection.incoming.receive_reply())
        .map_err(|cause| Error::Stream { action: "reach the client that migrates", cause: cause.into() })?
}
