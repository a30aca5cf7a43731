//! The handle to a whole store, and opening one.

pub(crate) mod handle;
#[cfg(feature = "async")]
mod handle_async;
mod maintenance;
pub(crate) mod options;
pub(crate) mod prometheus;
