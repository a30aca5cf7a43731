//! The ordered index in sled: one tree for each kind of ours, with an entry for each run.

pub(super) mod db;
pub(super) mod keys;
pub(super) mod rebuild;
pub(super) mod store;
pub(super) mod usage;
