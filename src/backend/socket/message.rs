//! A message is bincode, and ends with a [tagged area](crate::model::tagged).

use std::io::{self, ErrorKind};

use bincode::BorrowDecode;
use bincode::config::{Configuration, Limit, LittleEndian, Varint, standard};
use bincode::de::read::{BorrowReader, SliceReader};
use bincode::de::{Decoder, DecoderImpl};
use bincode::serde::BorrowCompat;
use serde::{Deserialize, Serialize};

use crate::model::Reader;
use crate::model::shape_cache::ShapeCache;
use crate::model::tagged::{Unreadable, skip_tagged_fields};

const LIMIT: usize = usize::MAX / 2;
/// bincode counts an integer at its size in memory, and one byte of a message may stand for this many.
const MAX_GROWTH: usize = size_of::<u128>();

pub fn write(out: &mut Vec<u8>, shapes: &mut ShapeCache, message: &impl Serialize) -> io::Result<()> {
    shapes
        .lend(|| bincode::serde::encode_into_std_write(message, out, standard()))
        .map(drop)
        .map_err(io::Error::other)
}

/// One that is being read. Bytes that make no sense give [`ErrorKind::InvalidData`].
pub struct Message<'a> {
    decoder: DecoderImpl<SliceReader<'a>, Configuration<LittleEndian, Varint, Limit<LIMIT>>, ()>,
    shapes: &'a mut ShapeCache,
}

impl<'a> Message<'a> {
    pub fn new(bytes: &'a [u8], shapes: &'a mut ShapeCache) -> Self {
        let mut decoder = DecoderImpl::new(SliceReader::new(bytes), standard().with_limit(), ());
        // bincode allocates a string before it reads it, and its limit is a constant. With all but this message's
        // share used up, a wrong length allocates nothing.
        _ = decoder.claim_bytes_read(LIMIT.saturating_sub(bytes.len().saturating_mul(MAX_GROWTH)));
        Self { decoder, shapes }
    }

    pub fn read<T: Deserialize<'a>>(&mut self) -> io::Result<T> {
        let read = self.shapes.lend(|| BorrowCompat::borrow_decode(&mut self.decoder));
        read.map(|BorrowCompat(value)| value).map_err(|_| nonsense())
    }

    /// What has not been read.
    pub fn rest(mut self) -> Vec<u8> {
        std::iter::from_fn(|| Some(self.decoder.reader().take_bytes(1).ok()?[0])).collect()
    }

    /// A field that needs a later release gives [`ErrorKind::Unsupported`].
    pub fn end(self) -> io::Result<()> {
        let rest = self.rest();
        let mut rest = Reader::new(&rest);
        match skip_tagged_fields(&mut rest) {
            Ok(()) if rest.is_empty() => Ok(()),
            Err(Unreadable::TooNew(field)) => {
                Err(io::Error::new(ErrorKind::Unsupported, field.refusal("a message")))
            }
            _ => Err(nonsense()),
        }
    }

    pub fn read_last<T: Deserialize<'a>>(mut self) -> io::Result<T> {
        let value = self.read()?;
        self.end().map(|()| value)
    }
}

fn nonsense() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "a message makes no sense")
}
