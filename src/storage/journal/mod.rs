//! The journal is the commit point: a commit is one checksummed frame, appended before its call
//! returns.

pub(super) mod frame;
mod frame_buffer;
pub(super) mod op;
pub(super) mod reader;
pub(super) mod replay;
pub(super) mod writer;
