//! Turning what a person typed into a payload that a queue's program can read.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Codec, Shape, SizeLimits};
#[cfg(feature = "cli")]
use {
    crate::model::{Encoded, Encoding, Error, Result, check_key},
    serde_json::value::RawValue,
};

/// What a queue accepts. The default is for a new queue in a new store.
#[derive(Clone, Serialize, Deserialize)]
pub struct PayloadRules {
    /// How it stores payloads.
    pub codec: Codec,
    /// What its program last pushed, if that is known.
    pub shape: Option<Arc<Shape>>,
    /// The owner's limit on a payload.
    pub max_payload_bytes: usize,
}

impl Default for PayloadRules {
    fn default() -> Self {
        Self { codec: Codec::Json, shape: None, max_payload_bytes: SizeLimits::default().payload_bytes }
    }
}

#[cfg(feature = "cli")]
impl PayloadRules {
    /// Encodes a string. Where the queue's type is no string, the text may also be its JSON.
    pub fn text(&self, text: &str) -> Result<Encoded> {
        let Some(shape) = self.shape_of_values() else {
            let bytes = self.codec.encode_text(text, self.max_payload_bytes)?.bytes;
            return Ok(Encoded { bytes, encoding: self.codec.with_shape(self.shape.clone()) });
        };
        let string =
            serde_json::value::to_raw_value(text).map_err(|error| Error::invalid(error.to_string()))?;
        self.fit(shape, &string, "text").or_else(|refusal| match serde_json::from_str(text) {
            Ok(json) => self.fit(shape, json, "JSON"),
            Err(_) => Err(refusal),
        })
    }

    /// Fails where [`text`](Self::text) would, and mostly without encoding.
    pub fn check_text(&self, text: &str) -> Result<()> {
        // An escape has at most six bytes, and quotes or a length at most nine.
        let surely_fits = text.len().saturating_mul(6).saturating_add(9) <= self.max_payload_bytes;
        if surely_fits && self.shape_of_values().is_none() { Ok(()) } else { self.text(text).map(drop) }
    }

    /// Checks JSON, against the queue's shape if it has one.
    pub fn json(&self, source: &str) -> Result<Encoded> {
        let json: &RawValue = serde_json::from_str(source).map_err(|error| {
            let reason = error.to_string().replace(" at line 1 column ", " at column ");
            Error::invalid(format!("this is not JSON ({reason}); give one whole value, or drop --json"))
        })?;
        self.check_takes_json()?;
        self.shape.as_ref().map_or_else(|| self.keep_spelling(json), |shape| self.fit(shape, json, "JSON"))
    }

    /// Fails if no JSON at all would do.
    pub fn check_takes_json(&self) -> Result<()> {
        if self.codec == Codec::Bincode && self.shape.is_none() {
            return Err(Error::invalid(
                "the queue is stored as bincode and cannot take JSON until its program has pushed a job that shows the type; push text, or use another queue",
            ));
        }
        Ok(())
    }

    /// Fails if a push would refuse this unique key.
    pub fn check_key(&self, key: &str) -> Result<()> {
        check_key(key)
    }

    fn shape_of_values(&self) -> Option<&Arc<Shape>> {
        self.shape.as_ref().filter(|shape| !shape.is_like_text())
    }

    fn fit(&self, shape: &Arc<Shape>, json: &RawValue, given_as: &str) -> Result<Encoded> {
        let fitted = shape.fit_json(json).map_err(|reason| {
            Error::invalid(format!(
                "the queue cannot take {given_as} that does not fit its type ({reason}); give JSON like that of the jobs in `sledq list`"
            ))
        })?;
        let Some(bytes) = fitted else { return self.keep_spelling(json) };
        Codec::check_payload_size(bytes.len(), self.max_payload_bytes)?;
        Ok(Encoded { bytes: bytes.into(), encoding: Encoding::Bincode(Some(shape.clone())) })
    }

    /// So that no number loses a digit.
    fn keep_spelling(&self, json: &RawValue) -> Result<Encoded> {
        Codec::check_payload_size(json.get().len(), self.max_payload_bytes)?;
        // In valid JSON a line break can only be space between tokens.
        let one_line = json.get().bytes().map(|byte| if b"\r\n".contains(&byte) { b' ' } else { byte });
        Ok(Encoded { bytes: one_line.collect(), encoding: Encoding::Json })
    }
}
