//! An error in the form that crosses the socket.

use serde::{Deserialize, Serialize};

use crate::model::{Error, Result};

/// What a call gives.
pub type Answer<T> = Result<T, Fault>;

/// Why a call failed.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// As much of the cause as a caller acts on.
    pub kind: FaultKind,
    /// The cause and the way out.
    pub message: String,
}

/// See [`Fault::kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// The path holds no store.
    NoStore,
    /// Its owner cannot be reached.
    Busy,
    /// Its data is damaged.
    Damaged,
    /// The owner left before it acted on the call, which may be made again.
    OwnerLeft,
    /// The connection broke during the call, which may or may not have taken effect.
    Cut,
    /// Anything else.
    #[serde(other)]
    Other,
}

impl Fault {
    pub(crate) fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// For a wait, which changes nothing: an owner that leaves only ends it early.
    pub fn unless_owner_left(self) -> Answer<()> {
        if matches!(self.kind, FaultKind::OwnerLeft | FaultKind::Cut) { Ok(()) } else { Err(self) }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::NotAStore { .. } => FaultKind::NoStore,
            Error::Locked { .. } => FaultKind::Busy,
            Error::Corrupt { .. } => FaultKind::Damaged,
            Error::StoreClosed => FaultKind::OwnerLeft,
            _ => FaultKind::Other,
        };
        Self::new(kind, error.to_string())
    }
}
