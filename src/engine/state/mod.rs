//! What the engine knows: its queues in memory, and how jobs are laid out in the trees.

pub(crate) mod activity;
pub(crate) mod alarm;
pub(crate) mod expiries;
pub(crate) mod flow_layout;
pub(crate) mod flows;
pub(crate) mod groups;
mod job_map;
pub(crate) mod kept_places;
pub(crate) mod layout;
pub(crate) mod leases;
pub(crate) mod queue;
pub(crate) mod queues;
pub(crate) mod record_layout;
pub(crate) mod schedules;
pub(crate) mod sessions;
pub(crate) mod shapes;
pub(crate) mod shortlist;
pub(crate) mod sweeps;
pub(crate) mod unread_job;
pub(crate) mod waiters;
