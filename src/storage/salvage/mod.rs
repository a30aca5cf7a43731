//! Reading what is sound in a damaged store, without changing a byte of it.

mod data_runs;
mod kept_journals;
pub(super) mod overlay;
pub(super) mod reader;
