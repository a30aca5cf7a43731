//! Keeping a full disk from stopping the store: the reserve, and which commits are admitted.

pub(super) mod admission;
pub(super) mod cap;
pub(super) mod reserve;
