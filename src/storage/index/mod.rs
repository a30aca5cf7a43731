//! The stored list of runs.

pub(super) mod catalog;
