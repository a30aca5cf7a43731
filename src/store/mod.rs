//! The handle to a whole store, and opening one.

pub(crate) mod handle;
mod maintenance;
pub(crate) mod options;
pub(crate) mod prometheus;
