//! Making sure that a value comes back as itself.
//!
//! A payload need not be `PartialEq`. So two values are compared by a [`fingerprint`] of what they show to serde.

mod audit;
mod fingerprint;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::audit::read_json;
use self::fingerprint::{Detail, fingerprint};
use crate::model::Codec;
use crate::model::shape::graph::Shape;
use crate::model::shape::read::{Read, read};
use crate::model::shape::reader::Leeway;

const DIFFERS: &str = "it would come back as another value";

/// Reads back what `value` has written, and returns whether that needed no conversion. The error is the reason.
pub(super) fn check_bincode<T: Serialize + DeserializeOwned>(
    value: &T,
    bytes: &[u8],
    shape: Option<&Shape>,
) -> Result<bool, String> {
    let Read { value: back, is_exact } =
        read(bytes, shape, Leeway::Typed).map_err(|error| error.to_string())?;
    // bincode itself changes nothing, so most values need no comparison.
    if is_exact { Ok(true) } else { compare(value, &back, Codec::Bincode, Detail::Values).map(|()| false) }
}

/// Like [`check_bincode`]. JSON loses some values and not others of one type, so each is read back.
pub(super) fn check_json<T: Serialize + DeserializeOwned>(value: &T, bytes: &[u8]) -> Result<(), String> {
    let (back, has_unread_part) = read_json(bytes)?;
    // JSON changes no number or text that is read. A type that trims or rounds them does so on purpose.
    compare(value, &back, Codec::Json, if has_unread_part { Detail::Values } else { Detail::Outline })
}

/// For JSON that was not read back when it was stored.
pub(super) fn read_unchecked_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    read_json(bytes).map(|(value, _)| value)
}

/// Whether JSON writes null for a part of it that is something else, such as `Some(None)` or an infinite number.
pub(super) fn is_lossy_in_json<T: Serialize + ?Sized>(value: &T) -> bool {
    fingerprint(value, Codec::Json, Detail::Outline).is_ok_and(|print| print.is_lossy_in_json)
}

pub(super) fn are_same<T: Serialize>(a: &T, b: &T) -> bool {
    let print = |value| fingerprint(value, Codec::Bincode, Detail::Values).ok();
    print(a).is_some_and(|a| Some(a) == print(b))
}

fn compare<T: Serialize>(value: &T, back: &T, codec: Codec, detail: Detail) -> Result<(), String> {
    let print = |value| fingerprint(value, codec, detail).map_err(|error| error.to_string());
    let first = print(value)?;
    // A value that differs from itself, as one that is encrypted anew each time does, cannot be compared.
    if first == print(back)? || first != print(value)? { Ok(()) } else { Err(DIFFERS.to_owned()) }
}
