//! The arguments and answers of a backend's calls. They hold payloads as bytes, and no closures, so
//! that a call can also be carried out in another process.

pub(super) mod change;
pub(super) mod claim;
pub(super) mod ledger;
pub(super) mod pool;
pub(super) mod push;
pub(super) mod session;
pub(crate) mod shape_cache;
pub(super) mod take;
pub(super) mod wait;
pub(super) mod wire_forms;
