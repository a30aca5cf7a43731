//! Stored bytes inside JSON: in an export, and in the command's output.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::codec::Codec;
use crate::model::{Error, Result, SharedBytes};

/// Escapes can make text six times as long, so only this much of it is written as text.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// A payload or a result inside JSON, in the most readable form that keeps every byte.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Payload {
    /// The stored JSON, to the byte.
    Json(Box<RawValue>),
    /// A string, to be stored in the queue's codec.
    Text(String),
    /// Any other bytes.
    Base64(String),
}

impl Payload {
    /// A form from which [`to_bytes`](Self::to_bytes) gives exactly `bytes` again.
    pub fn from_bytes(codec: Codec, bytes: &[u8]) -> Self {
        let readable = match codec {
            // A line break would split a line of an export.
            Codec::Json if memchr::memchr2(b'\r', b'\n', bytes).is_none() => {
                serde_json::from_slice(bytes).ok().map(Self::Json)
            }
            Codec::Bincode if bytes.len() <= MAX_TEXT_BYTES => {
                codec.without_shape().parse(bytes).ok().map(Self::Text)
            }
            _ => None,
        };
        let exact = readable.filter(|readable| readable.to_bytes(codec).is_ok_and(|again| *again == *bytes));
        exact.unwrap_or_else(|| Self::Base64(BASE64_STANDARD.encode(bytes)))
    }

    /// What a queue with `codec` stores.
    pub fn to_bytes(&self, codec: Codec) -> Result<SharedBytes> {
        match self {
            Self::Json(json) if codec == Codec::Json => Ok(json.get().as_bytes().into()),
            Self::Json(_) => Err(Error::invalid(format!(
                "the queue is stored as {codec} and cannot take JSON; use text or another queue"
            ))),
            Self::Text(text) => Ok(codec.encode_text(text, usize::MAX)?.bytes),
            Self::Base64(text) => BASE64_STANDARD
                .decode(text)
                .map(SharedBytes::from)
                .map_err(|error| Error::invalid(format!("a payload is not base64: {error}"))),
        }
    }
}
