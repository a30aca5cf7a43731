//! The operations, a file for each family. A function that takes the `Engine` is a whole call; one
//! that takes a `QueueEdit` is a move within a commit.

pub(crate) mod batches;
pub(crate) mod bulk;
pub(crate) mod by_id;
pub(crate) mod channel;
mod cycles;
mod done;
pub(crate) mod due;
pub(crate) mod due_budget;
mod eviction;
pub(crate) mod history;
pub(crate) mod id_index;
pub(crate) mod import;
mod links;
pub(crate) mod listing;
pub(crate) mod migration;
pub(crate) mod moves;
pub(crate) mod pools;
mod prefetch;
pub(crate) mod propagation;
pub(crate) mod push;
mod push_plan;
pub(crate) mod queues;
pub(crate) mod schedules;
pub(crate) mod sessions;
pub(crate) mod settle;
mod shedding;
pub(crate) mod signals;
mod start;
pub(crate) mod steps;
pub(crate) mod take;
mod taken;
mod tally;
pub(crate) mod watch;
