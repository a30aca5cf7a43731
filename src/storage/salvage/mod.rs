//! Reading what is sound in a damaged store, without sled and without changing a byte.

pub(super) mod overlay;
mod raw;
pub(super) mod reader;
mod sectors;
