//! How a call runs: steps under the mutex, and the waking, events and timers that follow a commit.

pub(crate) mod context;
pub(crate) mod engine;
pub(crate) mod engine_state;
pub(crate) mod events;
pub(crate) mod receipts;
pub(crate) mod step;
pub(crate) mod timers;
pub(crate) mod turn;
pub(crate) mod wake;
