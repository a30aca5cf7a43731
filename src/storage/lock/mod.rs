//! The store's mutex, and how threads contend for it.

pub(super) mod backoff;
pub(super) mod guard;
