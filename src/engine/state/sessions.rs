//! What the owner keeps in memory for each session, to undo when that ends.

use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

use crate::model::{ChannelSide, PoolId, QueueId, Record, SessionId, worker_name};

#[derive(Default)]
pub(crate) struct Sessions {
    pub by_id: FxHashMap<SessionId, SessionState>,
    /// The queues that count one end more on each side, in place of the sessions that are yet to
    /// come back after a change of owner.
    pub with_stand_ins: Vec<QueueId>,
}

#[derive(Default)]
pub(crate) struct SessionState {
    /// A session counts as one end, however many it has.
    pub ends: FxHashSet<(QueueId, ChannelSide)>,
    pub pools: FxHashSet<PoolId>,
    /// Its pools take nothing from these.
    pub stopped: FxHashSet<QueueId>,
    pub name: Arc<str>,
}

impl Sessions {
    /// Who is running the job with this record. `None` while that process is absent.
    pub fn worker(&self, record: &Record) -> Option<Arc<str>> {
        match record.details.holder {
            Some(holder) => self.by_id.get(&holder.session).map(|session| session.name.clone()),
            None => Some(worker_name()),
        }
    }
}
