//! Handles for flows: batches, and a job's prerequisites.

pub(crate) mod batch;
#[cfg(feature = "async")]
mod batch_async;
pub(crate) mod prerequisites;
#[cfg(feature = "async")]
mod streams;
