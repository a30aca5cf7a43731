//! Frames: a 32-bit little-endian length, then that many bytes.
//!
//! A message is one frame. A stream is any number of frames of raw bytes, then an empty one.

use std::io::{self, ErrorKind, Read, Write};

pub const HEADER_BYTES: usize = size_of::<u32>();
const MAX_CHUNK_BYTES: usize = 64 << 10;

/// `frame` begins with room for its header.
pub fn send(mut out: impl Write, frame: &mut [u8]) -> io::Result<()> {
    let len = u32::try_from(frame.len() - HEADER_BYTES).map_err(io::Error::other)?;
    frame[..HEADER_BYTES].copy_from_slice(&len.to_le_bytes());
    out.write_all(frame)
}

/// A frame that is too long gives [`ErrorKind::InvalidData`].
pub fn receive(mut input: impl Read, max_bytes: usize, body: &mut Vec<u8>) -> io::Result<()> {
    let len = read_len(&mut input, max_bytes)?;
    body.clear();
    // Grown as the bytes come, so that a length alone allocates nothing.
    if input.take(len as u64).read_to_end(body)? < len {
        Err(ErrorKind::UnexpectedEof.into())
    } else {
        Ok(())
    }
}

fn read_len(mut input: impl Read, max_bytes: usize) -> io::Result<usize> {
    let mut header = [0; HEADER_BYTES];
    input.read_exact(&mut header)?;
    match u32::from_le_bytes(header) as usize {
        len if len <= max_bytes => Ok(len),
        len => Err(io::Error::new(
            ErrorKind::InvalidData,
            format!("a frame has {len} bytes and the limit is {max_bytes}"),
        )),
    }
}

pub struct StreamWriter<W>(pub W);

impl<W: Write> StreamWriter<W> {
    pub fn finish(mut self) -> io::Result<()> {
        self.0.write_all(&[0; HEADER_BYTES])
    }
}

impl<W: Write> Write for StreamWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(MAX_CHUNK_BYTES)];
        if !chunk.is_empty() {
            self.0.write_all(&(chunk.len() as u32).to_le_bytes())?;
            self.0.write_all(chunk)?;
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Fails if its input ends before the stream does.
pub struct StreamReader<R> {
    input: R,
    /// What is left of the current frame. `None` once the stream has ended.
    left_bytes: Option<usize>,
}

impl<R: Read> StreamReader<R> {
    pub fn new(input: R) -> Self {
        Self { input, left_bytes: Some(0) }
    }
}

impl<R: Read> Read for StreamReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left_bytes == Some(0) {
            self.left_bytes = Some(read_len(&mut self.input, MAX_CHUNK_BYTES)?).filter(|&len| len > 0);
        }
        let Some(left) = &mut self.left_bytes else { return Ok(0) };
        let len = buffer.len().min(*left);
        self.input.read_exact(&mut buffer[..len])?;
        *left -= len;
        Ok(len)
    }
}
