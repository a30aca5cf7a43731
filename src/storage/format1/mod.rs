//! Reading the stores of format 1, whose runs are numbered blocks in sled. Its journals are those
//! of today.

mod block;
pub(super) mod catalog;
mod raw;
pub(super) mod runs;
pub(super) mod upgrade;
