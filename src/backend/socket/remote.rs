//! The client's side of one connection.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::address;
use super::calls::{Request, VERSION};
use super::fault::{Answer, Fault, FaultKind};
use super::frame::{self, StreamReader, StreamWriter};
use crate::model::Error;

const GREETING_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Remote(BufReader<UnixStream>);

impl Remote {
    /// The outer error means that nobody answered, and the inner one that the owner said no.
    pub fn connect(store: &Path) -> io::Result<Answer<Self>> {
        let stream = address::connect(store)?;
        stream.set_read_timeout(Some(GREETING_TIMEOUT))?;
        // An owner that refuses does so without reading, so its answer counts either way.
        let sent = frame::send(&stream, &VERSION);
        let mut input = BufReader::new(stream);
        if let Err(refusal) = frame::receive::<Answer<()>>(&mut input, usize::MAX)? {
            return Ok(Err(refusal));
        }
        sent.and(input.get_ref().set_read_timeout(None))?;
        Ok(Ok(Self(input)))
    }

    pub fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Answer<T> {
        self.send(request)?;
        self.receive()
    }

    pub fn export(&mut self, mut out: impl Write) -> Answer<()> {
        let unwritable = |cause: io::Error| Error::Stream { action: "write the export", cause: cause.into() };
        self.send(&Request::Export)?;
        let (mut stream, mut chunk) = (StreamReader::new(&mut self.0), vec![0; 64 << 10]);
        while let len @ 1.. = stream.read(&mut chunk).map_err(cut)? {
            out.write_all(&chunk[..len]).map_err(unwritable)?;
        }
        out.flush().map_err(unwritable)?;
        self.receive()
    }

    pub fn import(&mut self, mut input: impl BufRead) -> Answer<u64> {
        self.send(&Request::Import)?;
        let mut out = StreamWriter(self.0.get_ref());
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
        let _ = self.0.get_ref().shutdown(Shutdown::Write);
        let answer = self.receive();
        match unreadable {
            Some(cause) => Err(Error::Stream { action: "read the import", cause: cause.into() }.into()),
            None => answer,
        }
    }

    fn send(&mut self, request: &Request) -> Answer<()> {
        frame::send(self.0.get_ref(), request).map_err(|cause| match cause.kind() {
            // The owner acts only on whole requests.
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset | ErrorKind::NotConnected => {
                self.receive::<()>().err().filter(|refusal| refusal.kind == FaultKind::Other).unwrap_or_else(
                    || Fault::new(FaultKind::OwnerLeft, "the store's owner has left; run the command again"),
                )
            }
            _ => cut(cause),
        })
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Answer<T> {
        frame::receive(&mut self.0, usize::MAX).map_err(cut)?
    }
}

fn cut(cause: io::Error) -> Fault {
    let message = format!(
        "lost the store's owner during a request ({cause}); check whether it took effect, then run the command again"
    );
    Fault::new(FaultKind::Cut, message)
}
