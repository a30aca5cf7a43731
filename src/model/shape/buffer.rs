//! Where a value is written, up to a limit. Writing stops as it passes the limit, so that a value far beyond
//! it costs neither the time nor the memory.

use std::{fmt, io};

use bincode::Encode;
use bincode::error::EncodeError;

use super::error::{Result, ValueError};
use crate::model::SharedBuffer;

/// bincode writes a smaller unsigned number as one byte, and this one before a number of two bytes.
pub(super) const U16_FOLLOWS: u8 = 251;

pub(crate) struct Buffer {
    pub bytes: SharedBuffer,
    pub max_bytes: usize,
    /// The size that a refused write would have led to.
    pub overflow: Option<usize>,
}

impl Buffer {
    #[inline]
    pub fn new(bytes: SharedBuffer, max_bytes: usize) -> Self {
        Self { bytes, max_bytes, overflow: None }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.overflow = None;
    }

    /// Appends a number, a character, a string or bytes in bincode.
    #[inline]
    pub fn append(&mut self, value: impl Encode) -> Result<()> {
        bincode::encode_into_writer(value, &mut *self, bincode::config::standard())
            .map_err(|error| self.explain(error))
    }

    /// Like [`append`](Self::append). Most numbers and lengths are one byte, for which that is a long way round.
    #[inline(always)]
    pub fn append_unsigned(&mut self, value: u64) -> Result<()> {
        let appended = match (u8::try_from(value), u16::try_from(value)) {
            (Ok(byte @ ..U16_FOLLOWS), _) => self.extend(&[byte]),
            (_, Ok(short)) => self.extend(&[U16_FOLLOWS, short as u8, (short >> 8) as u8]),
            _ => return self.append(value),
        };
        appended.ok_or_else(|| self.explain(""))
    }

    /// A string or bytes.
    #[inline(always)]
    pub fn append_counted(&mut self, bytes: &[u8]) -> Result<()> {
        self.append_unsigned(bytes.len() as u64)?;
        self.extend(bytes).ok_or_else(|| self.explain(""))
    }

    /// Appends the text of `value` as a string in bincode.
    pub(super) fn append_text(&mut self, value: impl fmt::Display) -> Result<()> {
        // Its length comes first, so it is formatted apart.
        let mut text = Self::new(SharedBuffer::default(), self.max_bytes);
        fmt::Write::write_fmt(&mut text, format_args!("{value}")).map_err(|error| text.explain(error))?;
        self.append(&text.bytes[..])
    }

    #[inline(always)]
    fn extend(&mut self, bytes: &[u8]) -> Option<()> {
        let len = self.bytes.len() + bytes.len();
        if len > self.max_bytes {
            self.overflow = Some(len);
            return None;
        }
        self.bytes.extend(bytes);
        Some(())
    }

    #[cold]
    fn explain(&self, error: impl fmt::Display) -> ValueError {
        self.overflow.map_or_else(|| ValueError::new(error), ValueError::too_large)
    }
}

impl bincode::enc::write::Writer for Buffer {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), EncodeError> {
        let Some(()) = self.extend(bytes) else { return Err(EncodeError::UnexpectedEnd) };
        Ok(())
    }
}

impl fmt::Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.extend(text.as_bytes()).ok_or(fmt::Error)
    }
}

impl io::Write for Buffer {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.extend(bytes).ok_or_else(|| io::ErrorKind::FileTooLarge.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
