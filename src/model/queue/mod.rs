//! A queue's options and limits, and the turns that queues take in a pool.

pub(super) mod cool_down;
pub(super) mod fair_scheduler;
pub(super) mod group_status;
pub(super) mod limits;
pub(super) mod options;
pub(super) mod room;
pub(super) mod settings;
pub(super) mod take;
