//! Turning what a person typed into a payload that a queue's program can read.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::payload::AnyPayload;
use crate::calls::{FindQueue, NewestShape};
use crate::model::{Codec, Encoded, Encoding, Error, MAX_JSON_DEPTH, Result, Shape, SizeLimits, check_key};
use crate::store::handle::Store;

/// What a queue accepts, from [`Store::payload_rules`]. The default is for a new queue of JSON in a new store.
#[derive(Clone, Debug)]
pub struct PayloadRules {
    codec: Codec,
    /// What its program last pushed, if that is known.
    shape: Option<Arc<Shape>>,
    max_payload_bytes: usize,
}

impl Store {
    /// What the queue accepts, or would accept if it were made now with [`Codec::Json`].
    pub fn payload_rules(&self, queue: &str) -> Result<PayloadRules> {
        let max_payload_bytes = self.backend().size_limits().payload_bytes;
        let Some(queue) = self.backend().call(&FindQueue { name: queue.into() })? else {
            return Ok(PayloadRules { max_payload_bytes, ..PayloadRules::default() });
        };
        let shape =
            self.backend().call(&NewestShape { queue: queue.id })?.filter(|_| queue.codec == Codec::Bincode);
        Ok(PayloadRules { codec: queue.codec, shape, max_payload_bytes })
    }
}

impl Default for PayloadRules {
    fn default() -> Self {
        Self { codec: Codec::Json, shape: None, max_payload_bytes: SizeLimits::default().payload_bytes }
    }
}

impl PayloadRules {
    /// How the queue stores payloads.
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// The store's limit on a payload.
    pub fn max_payload_bytes(&self) -> usize {
        self.max_payload_bytes
    }

    /// Encodes a string. Where the queue's type is no string, the text may also be its JSON.
    pub fn text(&self, text: &str) -> Result<AnyPayload> {
        let Some(shape) = self.shape_of_values() else {
            let bytes = self.codec.encode_text(text, self.max_payload_bytes)?.bytes;
            return Ok(AnyPayload(Encoded { bytes, encoding: self.codec.with_shape(self.shape.clone()) }));
        };
        let string =
            serde_json::value::to_raw_value(text).map_err(|error| Error::invalid(error.to_string()))?;
        self.fit(shape, &string, "text").or_else(|refusal| match serde_json::from_str(text) {
            Ok(json) => self.fit(shape, json, "JSON"),
            Err(_) => Err(refusal),
        })
    }

    /// Fails where [`text`](Self::text) would, and mostly without encoding.
    #[doc(hidden)]
    pub fn check_text(&self, text: &str) -> Result<()> {
        // An escape has at most six bytes, and quotes or a length at most nine.
        let surely_fits = text.len().saturating_mul(6).saturating_add(9) <= self.max_payload_bytes;
        if surely_fits && self.shape_of_values().is_none() { Ok(()) } else { self.text(text).map(drop) }
    }

    /// Checks JSON, against the queue's shape if it has one.
    pub fn json(&self, source: &str) -> Result<AnyPayload> {
        let json: &RawValue = serde_json::from_str(source).map_err(|error| {
            let reason = error.to_string().replace(" at line 1 column ", " at column ");
            Error::invalid(format!("this is not JSON ({reason}); give one whole value, or drop --json"))
        })?;
        self.check_takes_json()?;
        self.shape.as_ref().map_or_else(|| self.keep_spelling(json), |shape| self.fit(shape, json, "JSON"))
    }

    /// Fails if no JSON at all would do.
    #[doc(hidden)]
    pub fn check_takes_json(&self) -> Result<()> {
        if self.codec == Codec::Bincode && self.shape.is_none() {
            return Err(Error::invalid(
                "the queue is stored as bincode and cannot take JSON until its program has pushed a job that shows the type; push text, or use another queue",
            ));
        }
        Ok(())
    }

    /// Fails if a push would refuse this unique key.
    #[doc(hidden)]
    pub fn check_key(&self, key: &str) -> Result<()> {
        check_key(key)
    }

    fn shape_of_values(&self) -> Option<&Arc<Shape>> {
        self.shape.as_ref().filter(|shape| !shape.is_like_text())
    }

    fn fit(&self, shape: &Arc<Shape>, json: &RawValue, given_as: &str) -> Result<AnyPayload> {
        let fitted = shape.fit_json(json).map_err(|reason| {
            Error::invalid(format!(
                "the queue cannot take {given_as} that does not fit its type ({reason}); give JSON like that of the jobs in `sledq list`"
            ))
        })?;
        let Some(bytes) = fitted else { return self.keep_spelling(json) };
        Codec::check_payload_size(bytes.len(), self.max_payload_bytes)?;
        Ok(AnyPayload(Encoded { bytes: bytes.into(), encoding: Encoding::Bincode(Some(shape.clone())) }))
    }

    /// So that no number loses a digit.
    fn keep_spelling(&self, json: &RawValue) -> Result<AnyPayload> {
        Codec::check_payload_size(json.get().len(), self.max_payload_bytes)?;
        if depth(json) > MAX_JSON_DEPTH {
            return Err(Error::invalid(format!(
                "it nests deeper than the limit of {MAX_JSON_DEPTH} levels, so no program could read it; flatten it, into a list for instance"
            )));
        }
        // In valid JSON a line break can only be space between tokens.
        let one_line = json.get().bytes().map(|byte| if b"\r\n".contains(&byte) { b' ' } else { byte });
        Ok(AnyPayload(Encoded { bytes: Vec::from_iter(one_line).into(), encoding: Encoding::Json }))
    }
}

/// serde_json would count the levels only by parsing the numbers too, and refuse the large ones.
fn depth(json: &RawValue) -> usize {
    let (mut bytes, mut is_in_string, mut depth, mut deepest) = (json.get().bytes(), false, 0, 0);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b'[' | b'{' if !is_in_string => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' if !is_in_string => depth -= 1,
            _ => {}
        }
    }
    deepest
}
