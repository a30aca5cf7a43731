//! How values travel: fields in order, with no names.
//!
//! It is not serde, because a connection has a memory: a shape crosses it once, and not with each job.
//! Values that are rare and have stored JSON travel as that.

mod codec;
mod errors;
mod values;

pub use self::codec::{Get, In, Out, Put, Shapes};
pub(super) use self::codec::{fields, variants};
