//! Turning payloads into bytes and back. No other file names bincode.

use std::any::type_name;
use std::cell::Cell;
use std::sync::Arc;

use bincode::config::standard;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec::Codec;
use super::error::{Error, Result};
use super::every_field::EveryField;
use super::id::JobId;

/// bincode allocates what a length prefix asks for, up to a limit that must be a constant. It
/// counts an integer at its full width, so the limit is a multiple of the input.
const SMALL_INPUT_BYTES: usize = 1 << 20;
const SMALL_LIMIT_BYTES: usize = 64 * SMALL_INPUT_BYTES;
const LARGE_LIMIT_BYTES: usize = u32::MAX as usize;

thread_local! {
    /// Spares each push the growing of a new buffer.
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Codec {
    /// Encodes a payload, and makes sure that it can be decoded again.
    pub(crate) fn encode_checked<T: Serialize + DeserializeOwned>(
        self,
        value: &T,
        max_bytes: usize,
    ) -> Result<Arc<[u8]>> {
        let bytes = self.encode(value, max_bytes)?;
        // These always come back, and are the usual types of large payloads.
        if ![type_name::<String>(), type_name::<Vec<u8>>()].contains(&type_name::<T>()) {
            self.parse::<T>(&bytes).map_err(|reason| Error::Encode {
                codec: self,
                reason: format!("it could not be read back ({reason})"),
            })?;
        }
        Ok(bytes)
    }

    pub(crate) fn encode<T: Serialize + ?Sized>(self, value: &T, max_bytes: usize) -> Result<Arc<[u8]>> {
        // Fails only in the destructor of another thread-local, where a new buffer will do.
        let mut buffer = SCRATCH.try_with(Cell::take).unwrap_or_default();
        buffer.clear();
        let written = match self {
            Self::Bincode => {
                bincode::serde::encode_into_writer(EveryField(value), Append(&mut buffer), standard())
                    .map_err(|error| error.to_string())
            }
            Self::Json => serde_json::to_writer(&mut buffer, value).map_err(|error| error.to_string()),
        };
        written.map_err(|reason| Error::Encode { codec: self, reason })?;
        Self::check_payload_size(buffer.len(), max_bytes)?;
        let bytes = buffer[..].into();
        if buffer.capacity() <= SMALL_INPUT_BYTES {
            let _ = SCRATCH.try_with(|scratch| scratch.set(buffer));
        }
        Ok(bytes)
    }

    pub(crate) fn check_payload_size(bytes: usize, max_bytes: usize) -> Result<()> {
        Error::check_size(
            "payload",
            bytes,
            max_bytes,
            "queue a reference to the data, or raise `max_payload_bytes`",
        )
    }

    pub(crate) fn decode<T: DeserializeOwned>(self, id: JobId, bytes: &[u8]) -> Result<T> {
        self.parse(bytes).map_err(|reason| Error::Decode { id, codec: self, reason })
    }

    pub(crate) fn parse<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<T, String> {
        match self {
            Self::Bincode if bytes.len() <= SMALL_INPUT_BYTES => parse_bincode::<T, SMALL_LIMIT_BYTES>(bytes),
            Self::Bincode => parse_bincode::<T, LARGE_LIMIT_BYTES>(bytes),
            Self::Json => serde_json::from_slice(bytes).map_err(|error| error.to_string()),
        }
    }
}

fn parse_bincode<T: DeserializeOwned, const LIMIT: usize>(bytes: &[u8]) -> Result<T, String> {
    match bincode::serde::decode_from_slice(bytes, standard().with_limit::<LIMIT>()) {
        Ok((value, used)) if used == bytes.len() => Ok(value),
        Ok((_, used)) => Err(format!("{} bytes are left over", bytes.len() - used)),
        Err(error) => Err(error.to_string()),
    }
}

struct Append<'a>(&'a mut Vec<u8>);

impl bincode::enc::write::Writer for Append<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<(), bincode::error::EncodeError> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}
