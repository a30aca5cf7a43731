//! Taking jobs for a pool's workers. Those that are free at the same time share a take, and no job is
//! claimed ahead of a worker.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::waiting::{Outlook, Sighting};
use crate::backend::postgres::remote::Remote;
use crate::backend::postgres::state::combiner::Combiner;
use crate::backend::postgres::state::pools::{Pool, stride};
use crate::model::{Ending, Error, PoolEnd, PoolId, PoolSource, PoolTake, QueueId, Result, TakenJobs};

type Outlooks = FxHashMap<QueueId, Outlook>;

impl Remote {
    pub fn add_pool(&self, id: PoolId, sources: &[PoolSource]) -> Result<()> {
        self.check_may_write()?;
        sources.iter().try_for_each(|source| self.arm_schedules(source.queue))?;
        let queues =
            sources.iter().flat_map(|source| source.feeds.iter().copied().chain([source.queue])).collect();
        let pool =
            Pool { sources: sources.to_vec(), queues, state: Mutex::default(), takes: Combiner::default() };
        self.pools.lock().insert(id, Arc::new(pool));
        Ok(())
    }

    pub fn end_pool(&self, id: PoolId, when: PoolEnd) {
        match when {
            PoolEnd::Now => drop(self.pools.lock().remove(&id)),
            PoolEnd::WhenFinished => {
                self.pool(id).into_iter().for_each(|pool| pool.state.lock().ends_when_finished = true)
            }
        }
    }

    fn pool(&self, id: PoolId) -> Option<Arc<Pool>> {
        self.pools.lock().get(&id).cloned()
    }

    /// One try.
    pub fn take_for_pool(&self, id: PoolId, done: &[QueueId], max: usize) -> Result<PoolTake> {
        self.check_open()?;
        let Some(pool) = self.pool(id) else { return Ok(PoolTake::Ended(Ending::Stopped)) };
        if !done.is_empty() {
            let mut state = pool.state.lock();
            done.iter().for_each(|queue| {
                _ = state.busy.entry(*queue).and_modify(|busy| *busy = busy.saturating_sub(1))
            });
            drop(state);
            // This worker may go to another queue, so an idle one must look at the one that it leaves.
            self.waking.look_again();
        }
        pool.takes.run(max, |wishes| {
            let mut jobs = TakenJobs::new();
            let filled = self.fill(&pool, wishes.iter().copied().fold(0, usize::saturating_add), &mut jobs);
            // With jobs in hand, an error is left for the next call to meet.
            let no_job = if jobs.is_empty() { filled.and_then(|()| self.ending(&pool)) } else { Ok(None) };
            let mut jobs = jobs.into_iter();
            let answer = |wish| match TakenJobs::from_iter(jobs.by_ref().take(wish)) {
                share if share.is_empty() => {
                    no_job.clone().map(|ending| ending.map_or(PoolTake::Nothing, PoolTake::Ended))
                }
                share => Ok(PoolTake::Taken(share)),
            };
            wishes.into_iter().map(answer).collect()
        })
    }

    fn fill(&self, pool: &Pool, wanted: usize, jobs: &mut TakenJobs) -> Result<()> {
        // A single queue is simply asked. Of several, one look finds those that are worth it.
        let outlooks = (pool.queues.len() > 1).then(|| self.pool_outlooks(pool)).transpose()?;
        let mut open = self.open_sources(pool, outlooks.as_ref());
        while jobs.len() < wanted && !open.is_empty() {
            let shares = pool.state.lock().share_out(&open, wanted - jobs.len());
            let (mut spent, mut pass) = (Vec::new(), 0);
            for (index, share) in shares {
                let (source, queue) = (open[index], open[index].queue);
                let taken = match self.start_jobs(queue, "pool", share) {
                    Err(Error::QueueDeleted) => TakenJobs::new(),
                    taken => taken?,
                };
                let mut state = pool.state.lock();
                if !taken.is_empty() {
                    let last_pass = state.pass_of(source) + stride(source) * (taken.len() as u128 - 1);
                    state.passes.insert(queue, last_pass + stride(source));
                    *state.busy.entry(queue).or_default() += taken.len();
                    pass = pass.max(last_pass);
                }
                spent.extend((taken.len() < share || state.free_workers(source) == 0).then_some(queue));
                jobs.extend(taken);
            }
            let mut state = pool.state.lock();
            open.retain(|source| !spent.contains(&source.queue));
            // Not past a queue that is still owed its turn.
            state.pass =
                open.iter().map(|source| state.pass_of(source)).fold(pass.max(state.pass), u128::min);
        }
        Ok(())
    }

    fn pool_outlooks(&self, pool: &Pool) -> Result<Outlooks> {
        Ok(self
            .outlooks(&pool.queues, true)?
            .into_iter()
            .map(|outlook| (QueueId(outlook.queue), outlook))
            .collect())
    }

    /// Those that may give a job now, as far as is known.
    fn open_sources<'p>(&self, pool: &'p Pool, outlooks: Option<&Outlooks>) -> Vec<&'p PoolSource> {
        let state = pool.state.lock();
        let looks_open = |source: &PoolSource, outlooks: &Outlooks| {
            let is_full = |fed: &QueueId| {
                outlooks.get(fed).is_some_and(|fed| fed.room == Some(0)) && !self.session.is_stopped(*fed)
            };
            outlooks.get(&source.queue).is_some_and(|outlook| outlook.has_work)
                && !source.feeds.iter().any(is_full)
        };
        let is_open = |source: &&PoolSource| {
            state.ending.is_none()
                && state.free_workers(source) > 0
                && !self.session.is_stopped(source.queue)
                && outlooks.is_none_or(|outlooks| looks_open(source, outlooks))
        };
        pool.sources.iter().filter(is_open).collect()
    }

    fn ending(&self, pool: &Pool) -> Result<Option<Ending>> {
        // First, so that a look from before the pool was told to end does not end it.
        let ends_when_finished = pool.state.lock().ends_when_finished;
        Ok(self.end_if_over(pool, ends_when_finished, &self.pool_outlooks(pool)?))
    }

    /// Ends the pool if no queue will give it another job.
    fn end_if_over(&self, pool: &Pool, ends_when_finished: bool, outlooks: &Outlooks) -> Option<Ending> {
        let live = |source: &PoolSource| {
            outlooks.get(&source.queue).filter(|_| !self.session.is_stopped(source.queue))
        };
        let is_over = |source| {
            live(source).is_none_or(|queue| queue.is_finished && (queue.is_closed || ends_when_finished))
        };
        let ending = || {
            if pool.sources.iter().all(|source| live(source).is_some()) {
                Ending::Finished
            } else {
                Ending::Stopped
            }
        };
        let mut state = pool.state.lock();
        state.ending = state.ending.or_else(|| pool.sources.iter().all(is_over).then(ending));
        state.ending
    }

    pub fn look_for_pool(&self, id: PoolId) -> Result<Sighting> {
        let Some(pool) = self.pool(id) else { return Ok((true, None)) };
        let ends_when_finished = pool.state.lock().ends_when_finished;
        let outlooks = self.pool_outlooks(&pool)?;
        let holds = self.end_if_over(&pool, ends_when_finished, &outlooks).is_some()
            || !self.open_sources(&pool, Some(&outlooks)).is_empty();
        Ok((holds, outlooks.values().filter_map(|outlook| outlook.alarm).min()))
    }
}
