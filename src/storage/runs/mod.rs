//! The trees in memory: for each a memtable, over layers of sorted runs that never change.

mod filter;
mod flush;
pub(super) mod layer;
mod memtable;
mod merge;
mod read;
pub(super) mod run;
pub(super) mod tree;
pub(super) mod trees;
