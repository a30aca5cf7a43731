//! The pools of this process. The server knows nothing of them.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::combiner::Combiner;
use crate::model::{Ending, FairScheduler, PoolEnd, PoolId, PoolSource, PoolTake, QueueId, Result};

pub type Pools = Mutex<FxHashMap<PoolId, Arc<Pool>>>;

pub struct Pool {
    pub sources: Vec<PoolSource>,
    /// Those that it serves or feeds.
    pub queues: Vec<QueueId>,
    pub state: Mutex<PoolState>,
    pub takes: Combiner<usize, Result<PoolTake>>,
}

#[derive(Default)]
pub struct PoolState {
    pub turns: FairScheduler,
    pub ends: PoolEnd,
    pub ending: Option<Ending>,
}
