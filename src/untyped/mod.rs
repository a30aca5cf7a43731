//! Queues for tools, which do not know the Rust type of a payload.

#[cfg(feature = "cli")]
pub(crate) mod claim_pool;
pub(crate) mod payload;
#[cfg(feature = "cli")]
pub(crate) mod pending_pop;
pub(crate) mod queue;
pub(crate) mod rules;
