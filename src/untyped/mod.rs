//! Queues for tools, which do not know the Rust type of a payload.

#[cfg(feature = "cli")]
pub(crate) mod claim_pool;
mod diagnosis;
pub(crate) mod payload;
#[cfg(feature = "cli")]
pub(crate) mod pending_pop;
pub(crate) mod queue;
mod queue_view;
pub(crate) mod rules;
pub(crate) mod standstill;
