//! Batches, prerequisites and steps.

pub(super) mod batches;
pub(super) mod edges;
pub(super) mod steps;
