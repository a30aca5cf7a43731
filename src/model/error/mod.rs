//! Errors, and warnings for when there is no caller to tell.

pub(super) mod kinds;
pub(crate) mod log;
pub(super) mod panics;
pub(super) mod refusals;
pub(super) mod wire_form;
