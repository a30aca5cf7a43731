//! Payloads and results as bytes.

pub(super) mod codec;
pub(super) mod compression;
#[cfg_attr(not(feature = "untyped"), allow(dead_code))]
pub(super) mod content;
pub(super) mod encoding;
pub(super) mod json;
pub(super) mod migration;
pub(super) mod round_trip;
pub(super) mod shape_entry;
pub(super) mod shared_bytes;
