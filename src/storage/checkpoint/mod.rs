//! Checkpoints move what is in the memtables to runs on disk, so that journals can be deleted.

pub(super) mod driver;
pub(super) mod plan;
pub(super) mod write;
