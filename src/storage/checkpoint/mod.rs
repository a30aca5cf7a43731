//! Checkpoints move what is in the memtables to runs on disk, so that journals can be deleted.

mod adopt;
mod cut;
pub(super) mod driver;
pub(super) mod index_keeper;
mod reclaim;
pub(super) mod write;
