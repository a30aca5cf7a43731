//! What becomes of a job once its handler has returned.

use super::failure::Failure;
use crate::model::{Ack, Result};
use crate::queue::push::Pushes;

/// The outer error is a payload that cannot be decoded.
pub(crate) type Handled = Result<Result<(), Failure>>;

pub(crate) enum Verdict {
    /// It completes, or waits for its children.
    Commit(Pushes, Ack),
    Fail(Failure),
    /// With the text of the error.
    Undecodable(String),
}
