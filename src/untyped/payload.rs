use std::borrow::Cow;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::model::{Codec, Content, Encoded, Job, Result, ShownPayload};

/// A payload or a result of any type. [`PayloadRules`](crate::PayloadRules) makes one from text or JSON.
///
/// It displays as its [text](Self::text), or else as `base64:` and its bytes. It serializes to JSON as an
/// object with `json`, `text` or `base64` for what is stored, and with `json` too if it has a shape.
#[derive(Clone, Debug)]
pub struct AnyPayload(pub(super) Encoded);

impl AnyPayload {
    /// A string as itself, and any other value as JSON. `None` if only its own type can read it.
    pub fn text(&self) -> Option<String> {
        self.content().text().map(Cow::into_owned)
    }

    /// As its codec wrote it.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    pub(super) fn within(&self, max_bytes: usize) -> Result<Encoded> {
        Codec::check_payload_size(self.0.bytes.len(), max_bytes).map(|()| self.0.clone())
    }

    fn content(&self) -> Content<'_> {
        Content::of(&self.0.encoding, &self.0.bytes)
    }
}

impl fmt::Display for AnyPayload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.content().fmt(f)
    }
}

impl Serialize for AnyPayload {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        ShownPayload::of(&self.0.encoding, &self.0.bytes).serialize(out)
    }
}

/// # Without the type
impl Job {
    /// Its payload, whatever type wrote it.
    pub fn any_payload(&self) -> AnyPayload {
        AnyPayload(Encoded { bytes: self.payload_bytes().into(), encoding: self.encoding.clone() })
    }

    /// Its result, if it was acked with one.
    pub fn any_result(&self) -> Option<AnyPayload> {
        Some(AnyPayload(Encoded {
            bytes: self.result_bytes()?.into(),
            encoding: self.result_encoding.clone(),
        }))
    }
}
