//! Reading and writing a socket up to a moment.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

/// With a moment, the stream's own timeouts must be off, and are off again after each call.
pub struct Timed<'a>(pub &'a UnixStream, pub Option<Instant>);

pub fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

impl Timed<'_> {
    #[inline]
    fn transfer(
        &self,
        set_timeout: fn(&UnixStream, Option<Duration>) -> io::Result<()>,
        transfer: impl FnOnce(&UnixStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let Self(stream, Some(until)) = *self else { return transfer(self.0) };
        // Even a late call gets one try, since this process may be the one that was suspended.
        set_timeout(
            stream,
            Some(until.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))),
        )?;
        let transferred = transfer(stream);
        set_timeout(stream, None).and(transferred)
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transfer(UnixStream::set_read_timeout, |mut stream| stream.read(buffer))
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.transfer(UnixStream::set_write_timeout, |mut stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
