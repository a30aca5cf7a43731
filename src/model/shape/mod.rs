//! Shapes: what wrote a value in bincode, which stores no names itself.
//!
//! A shape is learned while values are [written](write), and lets a type that has changed since
//! [read](read) them by name. The bytes are bincode's in its standard configuration.

mod access;
pub(super) mod buffer;
mod convert;
pub(super) mod error;
pub(super) mod graft;
pub(super) mod graph;
#[cfg_attr(not(feature = "untyped"), allow(dead_code))]
mod json;
pub(super) mod learner;
pub(super) mod read;
pub(super) mod reader;
mod renames;
mod uuid;
pub(super) mod write;
