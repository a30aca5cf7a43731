//! Typed handles to queues: they encode, call the backend, and decode.

pub(crate) mod claim;
mod forward;
pub(crate) mod handle;
pub(crate) mod iter;
pub(crate) mod listing;
mod manage;
mod migrate;
pub(crate) mod push;
pub(crate) mod sized;
mod take;
mod take_batch;
pub(crate) mod transaction;
