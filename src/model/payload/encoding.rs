//! Turning payloads and results into bytes and back.

use std::any::type_name;
use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::round_trip::{check_bincode, check_json, is_lossy_in_json, read_unchecked_json};
use crate::model::shape::buffer::Buffer;
use crate::model::shape::error::{Limit, ValueError};
use crate::model::shape::learner::{Learners, ReadBack, Use};
use crate::model::shape::read::read;
use crate::model::shape::reader::Leeway;
use crate::model::shape::write::{Written, write};
use crate::model::{Codec, Error, JobId, Result, Shape, SharedBuffer, SharedBytes, catch_panic};

const SCRATCH_BYTES: usize = 16 << 10;
/// A larger buffer is not kept for the next value.
const MAX_SCRATCH_BYTES: usize = 1 << 20;
/// The most that serde_json reads.
pub(crate) const MAX_JSON_DEPTH: usize = 127;

thread_local! {
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

/// What a thread keeps from one value to the next.
struct Scratch {
    /// Values are written one behind the other, and split off. Once they are dropped, their room is used again.
    buffer: Buffer,
    learners: Learners,
}

impl Scratch {
    #[cold]
    fn new() -> Box<Self> {
        let buffer = Buffer::new(SharedBuffer::with_capacity(SCRATCH_BYTES), 0);
        Box::new(Self { buffer, learners: Learners::default() })
    }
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
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Encoded {
    /// As they are stored.
    pub bytes: SharedBytes,
    /// How to read them.
    #[serde(with = "crate::model::shape_cache")]
    pub encoding: Encoding,
}

impl Codec {
    /// Encodes a payload, and makes sure that it comes back as the same value.
    #[inline(always)]
    pub(crate) fn encode_payload<T: Serialize + DeserializeOwned>(
        self,
        value: &T,
        max_bytes: usize,
    ) -> Result<Encoded> {
        with_scratch(
            max_bytes,
            #[inline(always)]
            |buffer, learners| match self {
                Self::Json => write_json_payload(value, buffer),
                Self::Bincode => match write_bincode(value, Use::Payload, buffer, learners)? {
                    Written { shape, read_back: ReadBack::Needless, .. } => Ok(Encoding::Bincode(shape)),
                    written => read_back(value, buffer, learners, written),
                },
            },
        )
    }

    /// A result's type need not be able to read, so a result is not read back. Instead, one that this codec may
    /// not give back is stored in the other.
    pub(crate) fn encode_result<R: Serialize + ?Sized>(self, value: &R, max_bytes: usize) -> Result<Encoded> {
        let lossy = || {
            Self::Json.refusal("a part of it, such as `Some(None)` or an infinite number, would become null")
        };
        with_scratch(max_bytes, |buffer, learners| {
            if self == Self::Json {
                let json = write_json(value, buffer)?;
                if !is_lossy_in_json(value) {
                    return Ok(json);
                }
                buffer.clear();
                let shape = write_bincode(value, Use::Result, buffer, learners)
                    .ok()
                    .and_then(|written| written.shape);
                return shape.map(|shape| Encoding::Bincode(Some(shape))).ok_or_else(lossy);
            }
            let as_bincode = match write_bincode(value, Use::Result, buffer, learners) {
                // Within `tag` or `untagged`, serde reads a type that has two forms only in that of JSON.
                Ok(Written { shape: shape @ Some(_), has_two_forms: false, .. }) => {
                    return Ok(Encoding::Bincode(shape));
                }
                Err(error @ Error::TooLarge { .. }) => return Err(error),
                written => written.map(|written| written.shape),
            };
            let mut json = Buffer::new(SharedBuffer::default(), max_bytes);
            match (write_json(value, &mut json), as_bincode) {
                (Ok(encoding), _) if !is_lossy_in_json(value) => {
                    *buffer = json;
                    Ok(encoding)
                }
                (_, Ok(shape @ Some(_))) => Ok(Encoding::Bincode(shape)),
                (Ok(_), _) => Err(lossy()),
                (Err(error @ Error::TooLarge { .. }), _) => Err(error),
                (Err(_), as_bincode) => as_bincode.map(Encoding::Bincode),
            }
        })
    }

    /// Encodes a string, and gives it no shape.
    pub(crate) fn encode_text(self, text: &str, max_bytes: usize) -> Result<Encoded> {
        with_scratch(max_bytes, |buffer, _| match self {
            Self::Bincode => match buffer.append(text) {
                Ok(()) => Ok(self.without_shape()),
                Err(error) => Err(bincode_error(error, max_bytes)),
            },
            Self::Json => write_json(text, buffer),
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
        if bytes > max_bytes { Err(too_large(bytes, max_bytes)) } else { Ok(()) }
    }

    #[cold]
    fn refusal(self, reason: impl Display) -> Error {
        let advice = match self {
            Self::Bincode => {
                "serde's flatten, tag, untagged and skip_serializing_if need Codec::Json, which `Store::migrate` gives a queue that exists"
            }
            Self::Json => {
                "change it so that JSON can hold it: `Some(None)` and infinite numbers become null, and `untagged` reads the first variant that fits"
            }
        };
        Error::Encode { codec: self, reason: format!("{reason}; {advice}") }
    }

    #[cold]
    fn too_deep(self, reason: impl Display) -> Error {
        Error::Encode { codec: self, reason: format!("{reason}; flatten it, into a list for instance") }
    }
}

/// For the payload in `buffer`.
#[inline(never)]
fn read_back<T: Serialize + DeserializeOwned>(
    value: &T,
    buffer: &mut Buffer,
    learners: &mut Learners,
    written: Written,
) -> Result<Encoding> {
    match (check_bincode(value, &buffer.bytes, written.shape.as_deref()), written.shape) {
        (Ok(is_exact), Some(shape)) => {
            if is_exact && written.read_back == ReadBack::Once {
                learners.trust::<T>();
            }
            Ok(Encoding::Bincode(Some(shape)))
        }
        (checked, _) => encode_odd_payload(value, buffer, learners, checked.err()),
    }
}

#[inline(never)]
fn write_json_payload<T: Serialize + DeserializeOwned>(value: &T, buffer: &mut Buffer) -> Result<Encoding> {
    // These always come back, and are the usual types of large payloads.
    let is_plain = [type_name::<String>(), type_name::<Vec<u8>>()].contains(&type_name::<T>());
    if is_plain { write_json(value, buffer) } else { write_checked_json(value, buffer) }
}

/// For a payload in `buffer` that has no shape, or that could not be read by its shape for some `reason`.
#[cold]
fn encode_odd_payload<T: Serialize + DeserializeOwned>(
    value: &T,
    buffer: &mut Buffer,
    learners: &mut Learners,
    reason: Option<String>,
) -> Result<Encoding> {
    // A type whose two halves disagree on names can still read itself by position.
    if let Some(reason) = reason
        && check_bincode(value, &buffer.bytes, None).is_err()
    {
        learners.forget::<T>();
        return Err(Codec::Bincode.refusal(format_args!("it could not be read back ({reason})")));
    }
    // Without names it would be misread once its type changes, so JSON is better if it will do.
    let mut json = Buffer::new(SharedBuffer::default(), buffer.max_bytes);
    Ok(write_checked_json(value, &mut json).inspect(|_| *buffer = json).unwrap_or(Encoding::Bincode(None)))
}

#[inline(always)]
fn write_bincode<T: Serialize + ?Sized>(
    value: &T,
    used_as: Use,
    buffer: &mut Buffer,
    learners: &mut Learners,
) -> Result<Written> {
    write(value, used_as, buffer, learners).map_err(|error| bincode_error(error, buffer.max_bytes))
}

#[cold]
fn bincode_error(error: ValueError, max_bytes: usize) -> Error {
    match error.limit() {
        Some(Limit::Bytes(bytes)) => too_large(bytes, max_bytes),
        Some(Limit::Depth) => Codec::Bincode.too_deep(error),
        None => Codec::Bincode.refusal(error),
    }
}

fn write_json<T: Serialize + ?Sized>(value: &T, buffer: &mut Buffer) -> Result<Encoding> {
    let written = value.serialize(&mut serde_json::Serializer::with_formatter(&mut *buffer, DepthLimit(0)));
    written.map(|()| Encoding::Json).map_err(|error| match buffer.overflow {
        Some(bytes) => too_large(bytes, buffer.max_bytes),
        // Writing to memory fails only at a limit.
        None if error.is_io() => Codec::Json.too_deep(error),
        None => Codec::Json.refusal(error),
    })
}

fn write_checked_json<T: Serialize + DeserializeOwned>(value: &T, buffer: &mut Buffer) -> Result<Encoding> {
    let encoding = write_json(value, buffer)?;
    check_json(value, &buffer.bytes)
        .map_err(|reason| Codec::Json.refusal(format_args!("it could not be read back ({reason})")))?;
    Ok(encoding)
}

#[cold]
fn too_large(bytes: usize, limit: usize) -> Error {
    let advice = "queue a reference to the data, or raise `max_payload_bytes`";
    Error::TooLarge { what: "payload", bytes, limit, advice }
}

#[inline(always)]
fn with_scratch(
    max_bytes: usize,
    write: impl FnOnce(&mut Buffer, &mut Learners) -> Result<Encoding>,
) -> Result<Encoded> {
    // There is none within another value, in the destructor of a thread-local, or after a panic.
    let mut scratch = SCRATCH.try_with(Cell::take).ok().flatten().unwrap_or_else(Scratch::new);
    let Scratch { buffer, learners } = &mut *scratch;
    buffer.max_bytes = max_bytes;
    buffer.clear();
    let encoded = write(buffer, learners).map(|encoding| Encoded { bytes: buffer.bytes.split(), encoding });
    if !(SCRATCH_BYTES..=MAX_SCRATCH_BYTES).contains(&buffer.bytes.capacity()) {
        buffer.bytes = SharedBuffer::with_capacity(SCRATCH_BYTES);
    }
    _ = SCRATCH.try_with(|kept| kept.replace(Some(scratch)));
    encoded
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

    #[inline(always)]
    pub(crate) fn decode<T: DeserializeOwned>(&self, id: JobId, bytes: &[u8]) -> Result<T> {
        self.read(bytes, Leeway::LikeJson).map_err(|reason| self.undecodable(id, &reason))
    }

    /// Like [`decode`](Self::decode), and a `Deserialize` that panics is an error too.
    #[inline(always)]
    pub(crate) fn decode_catching<T: DeserializeOwned>(&self, id: JobId, bytes: &[u8]) -> Result<T> {
        // Filled in place, since all that leaves the closure is copied several times.
        let mut value = None;
        match (catch_panic(|| self.read(bytes, Leeway::LikeJson).map(|read| value = Some(read))), value) {
            (_, Some(value)) => Ok(value),
            (Ok(Err(reason)), _) => Err(self.undecodable(id, &reason)),
            _ => Err(self.undecodable(id, &"its `Deserialize` panicked")),
        }
    }

    #[cold]
    fn undecodable(&self, id: JobId, reason: &dyn Display) -> Error {
        Error::Decode { id, codec: self.codec(), reason: reason.to_string() }
    }

    pub(crate) fn decode_result<R: DeserializeOwned>(&self, id: JobId, bytes: &[u8]) -> Result<R> {
        let result = match self {
            Self::Bincode(_) => self.parse_within(bytes, Leeway::Unchecked),
            Self::Json => read_unchecked_json(bytes),
        };
        result.map_err(|reason| Error::Decode {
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
    pub(in crate::model) fn parse_within<T: DeserializeOwned>(
        &self,
        bytes: &[u8],
        leeway: Leeway,
    ) -> Result<T, String> {
        self.read(bytes, leeway).map_err(|error| error.to_string())
    }

    #[inline(always)]
    fn read<T: DeserializeOwned>(&self, bytes: &[u8], leeway: Leeway) -> Result<T, ValueError> {
        match self {
            Self::Bincode(shape) => read(bytes, shape.as_deref(), leeway).map(|read| read.value),
            Self::Json => read_json(bytes),
        }
    }
}

#[inline(never)]
fn read_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ValueError> {
    serde_json::from_slice(bytes).map_err(serde::de::Error::custom)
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
