//! The *tagged area*, which lets a later release add an optional field without a new format or protocol.
//!
//! A record, a message on the socket and a queue's settings each have one. A field's tag says whether a reader that does
//! not know it may skip it, or must refuse the whole.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::wire::Reader;
use crate::model::Error;

/// Set in every tag, which tells it from whatever else may stand in its place.
const IS_TAG: u16 = 1 << 15;
const MAY_SKIP: u16 = 1 << 14;

/// The tag of a field that this release does not know, and may not skip.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct UnknownField(Box<str>);

impl UnknownField {
    pub fn refusal(&self, owner: impl std::fmt::Display) -> Error {
        Error::Unsupported {
            reason: format!(
                "{owner} has the field {:?}, which only a later release knows; upgrade sledq",
                self.0
            ),
        }
    }
}

/// Why some bytes cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Nonsense,
    TooNew(UnknownField),
}

/// Skips the fields that `input` starts with. Each is a tag (2), a length (2) and that many bytes.
#[inline]
pub(crate) fn skip_tagged_fields(input: &mut Reader) -> Result<(), Unreadable> {
    while let Some(tag) = Reader::new(input.rest()).u16().filter(|tag| tag & IS_TAG != 0) {
        input.u16().and_then(|_| input.short()).ok_or(Unreadable::Nonsense)?;
        if tag & MAY_SKIP == 0 {
            return Err(Unreadable::TooNew(UnknownField(tag.to_string().into())));
        }
    }
    Ok(())
}

/// In JSON the area is an object. Its names are the tags, and one that ends in `?` may be skipped.
pub(in crate::model) fn skip_json_fields<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<UnknownField>, D::Error> {
    let fields = BTreeMap::<Box<str>, IgnoredAny>::deserialize(input)?;
    Ok(fields.into_keys().find(|name| !name.ends_with('?')).map(UnknownField))
}
