//! Turning payloads and results into bytes and back.

use std::any::type_name;
use std::cell::Cell;
use std::io;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::shape::error::ValueError;
use super::shape::graph::Shape;
use super::shape::read::read;
use super::shape::reader::Leeway;
use super::shape::write::{append, write};
use super::{Codec, Error, JobId, Result};

/// A larger buffer is not kept for the next value.
const MAX_SCRATCH_BYTES: usize = 1 << 20;
/// The most that serde_json reads.
const MAX_JSON_DEPTH: usize = 127;

thread_local! {
    /// Spares each push the growing of a new buffer.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// All that is needed to read some bytes. Its names are part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// Without a shape, the bytes can only be read by position.
    Bincode(Option<Arc<Shape>>),
    /// JSON carries its own names.
    Json,
}

/// A payload or a result.
#[derive(Clone, Debug)]
pub struct Encoded {
    /// As they are stored.
    pub bytes: Arc<[u8]>,
    /// How to read them.
    pub encoding: Encoding,
}

impl Codec {
    /// Encodes a payload, and makes sure that it can be decoded again.
    pub(crate) fn encode_payload<T: Serialize + DeserializeOwned>(
        self,
        value: &T,
        max_bytes: usize,
    ) -> Result<Encoded> {
        let Encoded { bytes, mut encoding } = with_buffer(max_bytes, |buffer| self.write(value, buffer))?;
        // These always come back, and are the usual types of large payloads.
        if ![type_name::<String>(), type_name::<Vec<u8>>()].contains(&type_name::<T>())
            && let Err(reason) = encoding.parse_within::<T>(&bytes, Leeway::Typed)
        {
            // A type whose two halves disagree on names can still read itself by position.
            encoding = self.without_shape();
            if encoding.parse::<T>(&bytes).is_err() {
                return Err(self.refusal(format_args!("it could not be read back ({reason})")));
            }
        }
        Ok(Encoded { bytes, encoding })
    }

    /// A result's type need not be able to read. So one that no shape describes is stored as JSON,
    /// which any type can be tried on.
    pub(crate) fn encode_result<R: Serialize + ?Sized>(self, value: &R, max_bytes: usize) -> Result<Encoded> {
        with_buffer(max_bytes, |buffer| match self.write(value, buffer) {
            as_bincode @ (Ok(Encoding::Bincode(None)) | Err(_)) if self == Self::Bincode => {
                let mut json = Vec::new();
                let as_json = Self::Json.write(value, &mut json);
                as_json.inspect(|_| *buffer = json).or(as_bincode)
            }
            written => written,
        })
    }

    /// Encodes a string, and gives it no shape.
    pub(crate) fn encode_text(self, text: &str, max_bytes: usize) -> Result<Encoded> {
        with_buffer(max_bytes, |buffer| match self {
            Self::Bincode => {
                append(buffer, text).map(|()| self.without_shape()).map_err(|error| self.refusal(error))
            }
            Self::Json => self.write(text, buffer),
        })
    }

    #[inline]
    pub(crate) fn without_shape(self) -> Encoding {
        self.with_shape(None)
    }

    #[inline]
    pub(crate) fn with_shape(self, shape: Option<Arc<Shape>>) -> Encoding {
        match self {
            Self::Bincode => Encoding::Bincode(shape),
            Self::Json => Encoding::Json,
        }
    }

    pub(crate) fn check_payload_size(bytes: usize, max_bytes: usize) -> Result<()> {
        Error::check_size(
            "payload",
            bytes,
            max_bytes,
            "queue a reference to the data, or raise `max_payload_bytes`",
        )
    }

    #[inline]
    fn write<T: Serialize + ?Sized>(self, value: &T, buffer: &mut Vec<u8>) -> Result<Encoding> {
        let too_deep = |reason: &dyn std::fmt::Display| Error::Encode {
            codec: self,
            reason: format!("{reason}; flatten it, into a list for instance"),
        };
        match self {
            Self::Bincode => write(value, buffer).map(Encoding::Bincode).map_err(|error: ValueError| {
                if error.is_too_deep() { too_deep(&error) } else { self.refusal(error) }
            }),
            Self::Json => {
                let written =
                    value.serialize(&mut serde_json::Serializer::with_formatter(buffer, DepthLimit(0)));
                // Writing to memory fails only at the limit.
                written
                    .map(|()| Encoding::Json)
                    .map_err(|error| if error.is_io() { too_deep(&error) } else { self.refusal(error) })
            }
        }
    }

    #[cold]
    fn refusal(self, reason: impl std::fmt::Display) -> Error {
        let advice = match self {
            Self::Bincode => {
                "serde's flatten, tag, untagged and skip_serializing_if need Codec::Json, which `Store::migrate` gives a queue that exists"
            }
            Self::Json => "change the type so that JSON can hold it",
        };
        Error::Encode { codec: self, reason: format!("{reason}; {advice}") }
    }
}

#[inline]
fn with_buffer(max_bytes: usize, write: impl FnOnce(&mut Vec<u8>) -> Result<Encoding>) -> Result<Encoded> {
    // Fails only in the destructor of another thread-local, where a new buffer will do.
    let mut buffer = SCRATCH.try_with(Cell::take).unwrap_or_default();
    buffer.clear();
    let encoding = write(&mut buffer)?;
    Codec::check_payload_size(buffer.len(), max_bytes)?;
    let bytes = buffer[..].into();
    if buffer.capacity() <= MAX_SCRATCH_BYTES {
        let _ = SCRATCH.try_with(|scratch| scratch.set(buffer));
    }
    Ok(Encoded { bytes, encoding })
}

impl Encoding {
    #[inline]
    pub(crate) fn codec(&self) -> Codec {
        match self {
            Self::Bincode(_) => Codec::Bincode,
            Self::Json => Codec::Json,
        }
    }

    #[inline]
    pub(crate) fn shape(&self) -> Option<&Arc<Shape>> {
        if let Self::Bincode(shape) = self { shape.as_ref() } else { None }
    }

    #[inline]
    pub(crate) fn decode<T: DeserializeOwned>(&self, id: JobId, bytes: &[u8]) -> Result<T> {
        self.parse(bytes).map_err(|reason| Error::Decode { id, codec: self.codec(), reason })
    }

    pub(crate) fn decode_result<R: DeserializeOwned>(&self, id: JobId, bytes: &[u8]) -> Result<R> {
        self.parse(bytes).map_err(|reason| Error::Decode {
            id,
            codec: self.codec(),
            reason: format!("its result is no `{}` ({reason})", type_name::<R>()),
        })
    }

    #[inline]
    pub(crate) fn parse<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, String> {
        self.parse_within(bytes, Leeway::LikeJson)
    }

    /// JSON has no narrower leeway.
    pub(super) fn parse_within<T: DeserializeOwned>(
        &self,
        bytes: &[u8],
        leeway: Leeway,
    ) -> Result<T, String> {
        match self {
            Self::Bincode(shape) => read(bytes, shape.as_deref(), leeway).map_err(|error| error.to_string()),
            Self::Json => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
        }
    }
}

/// Compact JSON that fails where it could not be read again, and before the stack runs out.
struct DepthLimit(usize);

impl DepthLimit {
    fn open<W: io::Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.0 += 1;
        if self.0 > MAX_JSON_DEPTH {
            return Err(io::Error::other(format!(
                "it nests deeper than the limit of {MAX_JSON_DEPTH} levels"
            )));
        }
        out.write_all(bracket)
    }

    fn close<W: io::Write + ?Sized>(&mut self, out: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.0 -= 1;
        out.write_all(bracket)
    }
}

impl serde_json::ser::Formatter for DepthLimit {
    fn begin_array<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"[")
    }

    fn end_array<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"]")
    }

    fn begin_object<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"{")
    }

    fn end_object<W: io::Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"}")
    }
}
