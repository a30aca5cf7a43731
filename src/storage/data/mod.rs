//! The data files, which hold runs and blobs, and the cache in front of them.

pub(super) mod appender;
mod cache;
pub(super) mod files;
pub(super) mod run_body;
pub(super) mod run_cache;
