//! Halting a store. Changes are never rolled back, so once memory may differ from the disk, every
//! call fails until a reopen has rebuilt the one from the other.

use crate::model::{Error, Result};

#[derive(Default)]
pub(super) struct Health {
    /// Why every call fails from now on.
    halted: Option<Error>,
    /// Blocked threads have not been woken for the halt yet.
    is_unannounced: bool,
}

impl Health {
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.halted.as_ref().map_or(Ok(()), |error| Err(error.clone()))
    }

    #[inline]
    pub fn is_halted(&self) -> bool {
        self.halted.is_some()
    }

    /// Like [`check`](Self::check), but it also passes while the store is closing.
    pub fn check_sound(&self) -> Result<()> {
        self.check().or_else(|error| if matches!(error, Error::StoreClosed) { Ok(()) } else { Err(error) })
    }

    /// Returns the error that calls will get. That is the first cause, except that a failure
    /// while closing replaces `StoreClosed`.
    #[cold]
    pub fn halt(&mut self, error: Error) -> Error {
        let cause = self.check_sound().err().unwrap_or(error.needing_reopen());
        self.is_unannounced = true;
        self.halted.insert(cause).clone()
    }

    #[inline]
    pub fn take_unannounced(&mut self) -> bool {
        self.is_unannounced && std::mem::take(&mut self.is_unannounced)
    }
}
