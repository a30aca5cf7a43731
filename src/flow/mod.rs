//! Handles for flows: batches, and a job's prerequisites.

pub(crate) mod batch;
pub(crate) mod prerequisites;
