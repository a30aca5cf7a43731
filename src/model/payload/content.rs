//! A payload for a tool that does not know its Rust type.

use std::borrow::Cow;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::model::{Encoding, Payload};

/// What stored bytes are.
pub enum Content<'a> {
    /// Any value that is stored as JSON or has a shape.
    Json(Cow<'a, RawValue>),
    /// A string in bincode.
    Text(String),
    /// What only a program that knows the type can read.
    Opaque(&'a [u8]),
}

/// A payload or a result in a tool's JSON: as it is stored, and as a value if it has a shape.
#[derive(Serialize)]
pub struct ShownPayload {
    #[serde(flatten)]
    stored: Payload,
    #[serde(skip_serializing_if = "Option::is_none")]
    json: Option<Box<RawValue>>,
}

impl<'a> Content<'a> {
    /// Reads `bytes` as `encoding` says.
    pub fn of(encoding: &Encoding, bytes: &'a [u8]) -> Self {
        let readable = match encoding {
            Encoding::Json => serde_json::from_slice(bytes).ok().map(|json| Self::Json(Cow::Borrowed(json))),
            Encoding::Bincode(Some(shape)) if !shape.is_like_text() => {
                shape.to_json(bytes).map(|json| Self::Json(Cow::Owned(json)))
            }
            Encoding::Bincode(_) => Encoding::Bincode(None).parse(bytes).ok().map(Self::Text),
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

impl ShownPayload {
    /// Shows `bytes` as `encoding` says.
    pub fn of(encoding: &Encoding, bytes: &[u8]) -> Self {
        let shape = encoding.shape().filter(|shape| !shape.is_like_text());
        Self {
            stored: Payload::from_bytes(encoding.codec(), bytes),
            json: shape.and_then(|shape| shape.to_json(bytes)),
        }
    }
}
