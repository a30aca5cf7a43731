//! The ordered index in sled: one tree for each kind of ours, with an entry for each run.

mod backup;
pub(super) mod db;
pub(super) mod keys;
pub(super) mod store;
mod transaction;
pub(super) mod trees;
pub(super) mod usage;
