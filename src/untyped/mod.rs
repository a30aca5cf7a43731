//! Queues for tools, which do not know the Rust type of a payload.

pub(crate) mod payload;
pub(crate) mod queue;
pub(crate) mod rules;
