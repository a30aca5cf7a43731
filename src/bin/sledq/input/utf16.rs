//! UTF-16 as Windows tools write it. Unlike the usual decoders it never replaces what it cannot
//! read, and never waits for more input while it has some to give.

use std::io::{self, BufRead, ErrorKind, Read};

const BYTE_ORDER_MARK: u16 = 0xFEFF;

pub struct Utf16<R> {
    input: R,
    unit: fn([u8; 2]) -> u16,
    /// Read, and not yet decoded.
    raw: Vec<u8>,
    decoded: String,
    consumed_bytes: usize,
    has_started: bool,
}

impl<R: BufRead> Utf16<R> {
    pub fn new(input: R, unit: fn([u8; 2]) -> u16) -> Self {
        Self { input, unit, raw: Vec::new(), decoded: String::new(), consumed_bytes: 0, has_started: false }
    }

    /// Decodes up to the first character that is broken or not yet whole.
    fn decode(&mut self) -> io::Result<()> {
        let mut units = self.raw.as_chunks().0.iter().map(|pair| (self.unit)(*pair)).peekable();
        if !self.has_started && units.peek().is_some_and(|first| *first != BYTE_ORDER_MARK) {
            return Err(broken());
        }
        self.decoded = char::decode_utf16(units).map_while(Result::ok).collect();
        self.consumed_bytes = 0;
        self.has_started |= !self.decoded.is_empty();
        self.raw.drain(..2 * self.decoded.encode_utf16().count());
        // Four bytes hold any character.
        if self.decoded.is_empty() && self.raw.len() >= 4 { Err(broken()) } else { Ok(()) }
    }
}

fn broken() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it is neither UTF-8 nor sound UTF-16; save it as UTF-8")
}

impl<R: BufRead> BufRead for Utf16<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed_bytes == self.decoded.len() {
            self.decode()?;
            if self.decoded.is_empty() {
                let more = self.input.fill_buf()?;
                let len = more.len();
                if len == 0 {
                    return if self.raw.is_empty() { Ok(&[]) } else { Err(broken()) };
                }
                self.raw.extend_from_slice(more);
                self.input.consume(len);
            }
        }
        Ok(&self.decoded.as_bytes()[self.consumed_bytes..])
    }

    fn consume(&mut self, bytes: usize) {
        self.consumed_bytes += bytes;
    }
}

impl<R: BufRead> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_be_split_between_reads() {
        let text = "\u{feff}a🦀é\n";
        let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for size in 1..8 {
            let input = io::BufReader::with_capacity(size, &bytes[..]);
            assert_eq!(io::read_to_string(Utf16::new(input, u16::from_le_bytes)).unwrap(), text);
        }
    }
}
