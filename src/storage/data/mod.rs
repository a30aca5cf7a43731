//! Where runs are stored, and the cache in front of that.

pub(super) mod blocks;
mod cache;
mod read_ahead;
pub(super) mod run_body;
pub(super) mod sled_log;
pub(super) mod volume;
