//! The trees in memory: for each a memtable, over layers of sorted runs that never change.

mod filter;
pub(super) mod flush;
mod hash_search;
mod install;
mod interleave;
mod layer;
pub(super) mod memtable;
pub(super) mod merge;
pub(super) mod pack;
mod read;
pub(super) mod removed;
pub(super) mod rewrite;
mod rows;
pub(super) mod run;
mod small_set;
mod tree;
mod tree_map;
pub(super) mod trees;
mod unordered;
