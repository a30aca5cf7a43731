//! A payload inside JSON: readable where that loses nothing, and base64 otherwise.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::codec::Codec;
use super::error::{Error, Result};

/// Escapes can make text six times as long, so only this much of it is written as text.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// A payload or a result, in the most readable form that keeps every byte.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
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
            Codec::Json if !bytes.iter().any(|byte| b"\r\n".contains(byte)) => {
                serde_json::from_slice(bytes).ok().map(Self::Json)
            }
            Codec::Bincode if bytes.len() <= MAX_TEXT_BYTES => codec.parse(bytes).ok().map(Self::Text),
            _ => None,
        };
        let exact = readable.filter(|readable| readable.to_bytes(codec).is_ok_and(|again| *again == *bytes));
        exact.unwrap_or_else(|| Self::Base64(BASE64_STANDARD.encode(bytes)))
    }

    /// What a queue with `codec` stores.
    pub fn to_bytes(&self, codec: Codec) -> Result<Arc<[u8]>> {
        match self {
            Self::Json(json) if codec == Codec::Json => Ok(json.get().as_bytes().into()),
            Self::Json(_) => Err(Error::invalid(format!(
                "the queue is stored as {codec} and cannot take JSON; use text or another queue"
            ))),
            Self::Text(text) => codec.encode(text, usize::MAX),
            Self::Base64(text) => BASE64_STANDARD
                .decode(text)
                .map(Arc::from)
                .map_err(|error| Error::invalid(format!("a payload is not base64: {error}"))),
        }
    }
}
