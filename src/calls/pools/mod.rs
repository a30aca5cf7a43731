//! Taking jobs for a pool's workers, from several queues.

#[cfg(feature = "postgres")]
mod ahead;
#[cfg(feature = "postgres")]
pub(crate) mod on_server;

use std::borrow::Cow;
use std::time::Duration;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect, Session, refuse_if};
use crate::engine::jobs::pools;
use crate::engine::runtime::engine::Engine;
use crate::model::{
    Ending, Error, Ledger, Notification, PoolEnd, PoolId, PoolSource, PoolSpec, PoolTake, QueueId, Result,
    SizeLimits, TakeMode, Topic, Wait,
};
#[cfg(feature = "postgres")]
use crate::postgres::Server;
use crate::waiting::TimeLimit;

#[derive(Serialize, Deserialize)]
pub(crate) struct AddPool {
    pub id: PoolId,
    pub sources: Vec<PoolSource>,
}

impl Call for AddPool {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn check(&self, _: SizeLimits) -> Result<()> {
        check_sources(&self.sources)
    }

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        pools::add(engine, &self.spec())
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        server.add_pool(self.id, &self.sources)
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<()> {
        session.ask_noting(self, Wait::Never, |ledger, ()| ledger.add_pool(self.spec()))
    }
}

impl AddPool {
    fn spec(&self) -> PoolSpec {
        PoolSpec { id: self.id, sources: self.sources.clone(), busy: Vec::new(), ends: PoolEnd::WhenClosed }
    }
}

pub(crate) fn check_sources(sources: &[PoolSource]) -> Result<()> {
    let queues = FxHashSet::from_iter(sources.iter().map(|source| source.queue));
    let is_wrong = |source: &PoolSource| {
        source.weight == Some(0) || !matches!(source.mode, TakeMode::UntilSettled | TakeMode::Blameless)
    };
    refuse_if(queues.len() < sources.len() || sources.iter().any(is_wrong))
}

/// Takes up to `max` jobs.
#[derive(Serialize, Deserialize)]
pub(crate) struct TakeForPool<'a> {
    pub id: PoolId,
    /// The queue of each job that the caller has finished since its last call.
    pub done: Cow<'a, [QueueId]>,
    pub max: usize,
}

impl Call for TakeForPool<'_> {
    type Reply = PoolTake;
    const EFFECT: Effect = Effect::Changes;

    fn awaits(&self, taken: &Self::Reply) -> Option<Topic> {
        matches!(taken, PoolTake::Nothing).then_some(Topic::Pool(self.id))
    }

    fn on_engine(&self, engine: &Engine, wait: Wait) -> Result<PoolTake> {
        pools::take_for(engine, self.id, &self.done, self.max, wait)
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<PoolTake> {
        match server.take_for_pool(self.id, &self.done, self.max) {
            // A pool outlasts an outage. Its wait ends at once, and it tries again.
            Err(Error::Unreachable { .. }) => Ok(PoolTake::Nothing),
            taken => taken,
        }
    }

    fn in_session(&self, session: &impl Session, wait: Wait) -> Result<PoolTake> {
        let (&Self { id, max, .. }, mut done) = (self, &*self.done);
        let taken = self.repeat(session, wait, |wait| {
            if session.ledger(|ledger| ledger.has_pool(id)) == Some(false) && session.is_open() {
                return Ok(PoolTake::Ended(Ending::Stopped));
            }
            let done = std::mem::take(&mut done);
            let calls = [done, &[]].map(|done| TakeForPool { id, done: done.into(), max });
            let before =
                |ledger: &mut Ledger| done.iter().for_each(|&queue| ledger.count_busy(id, queue, -1));
            session.exchange(calls.each_ref(), wait, before, |ledger, taken| {
                if let PoolTake::Taken(jobs) = taken {
                    ledger.add_claims(jobs);
                    jobs.iter().for_each(|job| ledger.count_busy(id, job.token.queue, 1));
                }
            })
        });
        match taken {
            // A pool that polls outlasts a change of owner, as one that waits does.
            Err(Error::Unreachable { .. }) if session.is_between_owners() => Ok(PoolTake::Nothing),
            taken => taken.map_err(|error| error.in_doubt(false)),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct EndPool {
    pub id: PoolId,
    pub when: PoolEnd,
}

impl Call for EndPool {
    type Reply = ();
    const EFFECT: Effect = Effect::Changes;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<()> {
        pools::end(engine, self.id, self.when);
        Ok(())
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<()> {
        server.end_pool(self.id, self.when);
        Ok(())
    }

    fn in_session(&self, session: &impl Session, _: Wait) -> Result<()> {
        // The ledger keeps the pool from taking more, so a frozen owner need not hold its shutdown up.
        let _limit = TimeLimit::for_answers(Duration::from_secs(1));
        session.tell(self, |ledger| ledger.end_pool(self.id, self.when));
        let topic = Topic::Pool(self.id);
        session.watches().notify(if self.when == PoolEnd::Now {
            Notification::Holds(topic)
        } else {
            Notification::Check(topic)
        });
        Ok(())
    }
}
