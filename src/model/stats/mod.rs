//! What a store counts, and the events that it reports.

pub(super) mod counts;
pub(super) mod event;
pub(super) mod histogram;
pub(super) mod history;
