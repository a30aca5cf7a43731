//! Decoding by the byte-order mark, or as UTF-8 without one.
//!
//! `encoding_rs_io` does nearly this. But it replaces broken UTF-16 in silence, which would store
//! a wrong payload, and it holds back a pipe's first line until three bytes have come.

use std::io::{self, BufRead, Cursor, ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult, UTF_8};

use super::BUFFER_BYTES;

/// Stands in for bytes that are not UTF-8, so that whoever reads lines can name the line.
const NEVER_IN_UTF8: u8 = 0xFF;

pub struct Decoded<R> {
    input: R,
    decoder: Decoder,
    text: Cursor<Vec<u8>>,
    /// How the decoder stopped for good, if it has.
    end: Option<DecoderResult>,
}

impl<R> Decoded<R> {
    pub fn new(input: R) -> Self {
        Self { input, decoder: UTF_8.new_decoder(), text: Cursor::default(), end: None }
    }
}

impl<R: BufRead> BufRead for Decoded<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.text.fill_buf()?.is_empty() && self.end.is_none() {
            let bytes = self.input.fill_buf()?;
            let (mut text, is_last) = (vec![0; BUFFER_BYTES], bytes.is_empty());
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, &mut text, is_last);
            self.input.consume(read);
            text.truncate(written);
            self.end = match result {
                DecoderResult::Malformed(..) if self.decoder.encoding() == UTF_8 => {
                    text.push(NEVER_IN_UTF8);
                    Some(DecoderResult::InputEmpty)
                }
                DecoderResult::Malformed(..) => Some(result),
                _ => is_last.then_some(result),
            };
            self.text = Cursor::new(text);
        }
        match (self.text.fill_buf()?, &self.end) {
            ([], Some(DecoderResult::Malformed(..))) => {
                Err(io::Error::new(ErrorKind::InvalidData, "its UTF-16 is broken; save it as UTF-8"))
            }
            (text, _) => Ok(text),
        }
    }

    fn consume(&mut self, bytes: usize) {
        self.text.consume(bytes);
    }
}

impl<R: BufRead> Read for Decoded<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(out).inspect(|&bytes| self.consume(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_be_split_between_reads() {
        let text = "\u{feff}a🦀é\n";
        for bytes in [text.into(), Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))] {
            for size in 1..8 {
                let decoded = Decoded::new(io::BufReader::with_capacity(size, &bytes[..]));
                assert_eq!(io::read_to_string(decoded).unwrap(), "a🦀é\n");
            }
        }
    }
}
