//! A payload for a reader that does not know its Rust type.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::codec::Codec;
use super::error::{Error, Result};

/// Escapes can make text six times as long, so only this much of it is written as text.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// What stored bytes are, going by their queue's codec.
pub enum Content<'a> {
    /// Any value of a JSON queue.
    Json(&'a RawValue),
    /// A string of a bincode queue.
    Text(String),
    /// What only a program that knows the type can read.
    Opaque(&'a [u8]),
}

impl<'a> Content<'a> {
    /// Reads `bytes` as `codec` wrote them.
    pub fn of(codec: Codec, bytes: &'a [u8]) -> Self {
        let readable = match codec {
            Codec::Json => serde_json::from_slice(bytes).ok().map(Self::Json),
            Codec::Bincode => codec.parse(bytes).ok().map(Self::Text),
        };
        readable.unwrap_or(Self::Opaque(bytes))
    }

    /// A string as itself, and any other JSON as its source.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Json(json) => Some(serde_json::from_str(json.get()).map_or(json.get().into(), Cow::Owned)),
            Self::Text(text) => Some(text.into()),
            Self::Opaque(_) => None,
        }
    }
}

/// Its [text](Self::text), or else `base64:` and its bytes.
impl fmt::Display for Content<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Opaque(bytes) => write!(f, "base64:{}", BASE64_STANDARD.encode(bytes)),
            _ => f.write_str(&self.text().unwrap_or_default()),
        }
    }
}

/// A payload or a result inside JSON, in the most readable form that keeps every byte.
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
        let readable = match Content::of(codec, bytes) {
            // A line break would split a line of an export.
            Content::Json(json) if !json.get().contains(['\r', '\n']) => Some(Self::Json(json.to_owned())),
            Content::Text(text) if bytes.len() <= MAX_TEXT_BYTES => Some(Self::Text(text)),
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
