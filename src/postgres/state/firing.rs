//! Which schedules this session fires.

use std::sync::OnceLock;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::model::{QueueId, Timestamp};

#[derive(Default)]
pub struct Firing {
    /// Those whose slots come after this, when the session began.
    pub since: OnceLock<Timestamp>,
    /// And all of these queues, which it has taken from.
    pub taken_from: Mutex<FxHashSet<QueueId>>,
    /// But not these revisions, whose rules this build or machine cannot read. Locked while it fires.
    pub unreadable: Mutex<Vec<i64>>,
}
