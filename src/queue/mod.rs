//! Typed handles to queues: they encode, call the backend, and decode.

pub(crate) mod claim;
#[cfg(feature = "async")]
mod claim_async;
pub(crate) mod claim_set;
#[cfg(feature = "async")]
mod claim_set_async;
mod forward;
pub(crate) mod handle;
pub(crate) mod iter;
pub(crate) mod listing;
mod manage;
mod migrate;
#[cfg(feature = "postgres")]
pub(crate) mod prepared;
pub(crate) mod push;
#[cfg(feature = "async")]
mod push_async;
pub(crate) mod sized;
mod take;
#[cfg(feature = "async")]
mod take_async;
mod take_batch;
pub(crate) mod take_set;
#[cfg(feature = "async")]
mod take_set_async;
pub(crate) mod transaction;
