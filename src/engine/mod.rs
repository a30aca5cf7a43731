//! The job state machine. It sees payloads only as bytes, and files not at all.
//!
//! One mutex guards everything. A call is a row of [steps](runtime::step::Step) under it;
//! encoding, decoding, syncing and users' code stay outside.

pub(crate) mod jobs;
pub(crate) mod lifecycle;
pub(crate) mod policy;
pub(crate) mod runtime;
pub(crate) mod state;
mod timer_thread;
