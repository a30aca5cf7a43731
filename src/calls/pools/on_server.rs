//! Taking jobs for a pool's workers. Those that are free at the same time share a take.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::calls::take::on_server::{Outlook, Sighting};
use crate::model::{
    Ending, Error, FairScheduler, PoolEnd, PoolId, PoolSource, PoolTake, QueueId, Result, SourceNo, TakeMode,
    TakenJobs,
};
use crate::postgres::Server;
use crate::postgres::remote::Remote;
use crate::postgres::state::combiner::Combiner;
use crate::postgres::state::pools::{Pool, PoolState};

type Outlooks = FxHashMap<QueueId, Outlook>;

impl Remote {
    pub fn add_pool(&self, id: PoolId, sources: &[PoolSource]) -> Result<()> {
        self.check_may_write()?;
        sources.iter().try_for_each(|source| self.arm_schedules(source.queue))?;
        let queues =
            sources.iter().flat_map(|source| source.feeds.iter().copied().chain([source.queue])).collect();
        let state = Mutex::new(PoolState { turns: FairScheduler::new(sources), ..PoolState::default() });
        let pool = Pool { sources: sources.to_vec(), queues, state, takes: Combiner::default() };
        self.pools.lock().insert(id, Arc::new(pool));
        if let [PoolSource { fetches_ahead: true, max_workers: usize::MAX, feeds, .. }] = sources
            && feeds.is_empty()
        {
            self.ahead.add_pool(id);
        }
        Ok(())
    }

    pub fn end_pool(&self, id: PoolId, when: PoolEnd) {
        match when {
            PoolEnd::Now => {
                self.pools.lock().remove(&id);
                self.ahead.remove_pool(id);
                // If that fails, the thread of the acks or the close does it.
                _ = self.flush_ahead();
            }
            _ => self.pool(id).into_iter().for_each(|pool| {
                let mut state = pool.state.lock();
                state.ends = state.ends.max(when);
            }),
        }
    }

    fn pool(&self, id: PoolId) -> Option<Arc<Pool>> {
        self.pools.lock().get(&id).cloned()
    }

    fn fill(&self, pool: &Pool, wanted: usize, jobs: &mut TakenJobs) -> Result<()> {
        // A single queue is simply asked. Of several, one look finds those that are worth it.
        let outlooks = (pool.queues.len() > 1 || pool.sources[0].lingers_for.is_some())
            .then(|| self.pool_outlooks(pool))
            .transpose()?;
        let (open, mut state) = (self.open_sources(pool, outlooks.as_ref()), pool.state.lock());
        (0..pool.sources.len()).for_each(|number| state.turns.park(number));
        open.into_iter().for_each(|number| state.turns.activate(number));
        drop(state);
        // Each queue is asked once for all the turns that are to be its own.
        while let planned = plan_turns(pool, wanted - jobs.len())
            && !planned.is_empty()
        {
            let (mut got, mut failure) = (FxHashMap::default(), None);
            for number in BTreeSet::from_iter(planned.iter().copied()) {
                let share = planned.iter().filter(|&&turn| turn == number).count();
                let PoolSource { queue, mode, .. } = pool.sources[number];
                let mode = if mode == TakeMode::Blameless { "blameless" } else { "pool" };
                let taken = match self.start_jobs(queue, mode, share) {
                    Err(Error::QueueDeleted) => TakenJobs::new(),
                    Err(error) => {
                        failure = Some(error);
                        break;
                    }
                    Ok(taken) => taken,
                };
                got.insert(number, taken.len());
                jobs.extend(taken);
            }
            let turns = &mut pool.state.lock().turns;
            for number in planned {
                match got.get_mut(&number).filter(|left| **left > 0).map(|left| *left -= 1) {
                    Some(()) => turns.job_started(number),
                    None => turns.park(number),
                }
            }
            failure.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    fn pool_outlooks(&self, pool: &Pool) -> Result<Outlooks> {
        let outlooks = self.outlooks(&pool.queues, true)?.into_iter();
        let mut outlooks = Outlooks::from_iter(outlooks.map(|outlook| (QueueId(outlook.queue), outlook)));
        for source in &pool.sources {
            if let Some((size, outlook)) = source.lingers_for.zip(outlooks.get_mut(&source.queue))
                && outlook.has_work
                && let Some(left) = self.linger_left(source.queue, size, false)?
            {
                (outlook.has_work, outlook.alarm) = (false, Some(left));
            }
        }
        Ok(outlooks)
    }

    /// Those that may give a job now, as far as is known.
    fn open_sources(&self, pool: &Pool, outlooks: Option<&Outlooks>) -> Vec<SourceNo> {
        let state = pool.state.lock();
        let looks_open = |source: &PoolSource, outlooks: &Outlooks| {
            let is_full = |fed: &QueueId| {
                outlooks.get(fed).is_some_and(|fed| fed.is_full) && !self.session.is_stopped(*fed)
            };
            outlooks.get(&source.queue).is_some_and(|outlook| outlook.has_work)
                && !source.feeds.iter().any(is_full)
        };
        let is_open = |&number: &SourceNo| {
            let source = &pool.sources[number];
            state.ending.is_none()
                && state.turns.has_free_worker(number)
                && !self.session.is_stopped(source.queue)
                && outlooks.is_none_or(|outlooks| looks_open(source, outlooks))
        };
        (0..pool.sources.len()).filter(is_open).collect()
    }

    fn ending(&self, pool: &Pool) -> Result<Option<Ending>> {
        // First, so that a look from before the pool was told to end does not end it.
        let ends = pool.state.lock().ends;
        Ok(self.end_if_over(pool, ends, &self.pool_outlooks(pool)?))
    }

    /// Ends the pool if no queue will give it another job.
    fn end_if_over(&self, pool: &Pool, ends: PoolEnd, outlooks: &Outlooks) -> Option<Ending> {
        let live = |source: &PoolSource| {
            outlooks.get(&source.queue).filter(|_| !self.session.is_stopped(source.queue))
        };
        let is_over = |source| {
            live(source).is_none_or(|queue| {
                queue.is_finished && (queue.is_closed || ends >= PoolEnd::WhenFinished)
                    || queue.is_idle && ends >= PoolEnd::WhenIdle
            })
        };
        let ending = || {
            if pool.sources.iter().any(|source| live(source).is_none()) {
                Ending::Stopped
            } else if pool.sources.iter().filter_map(live).all(|queue| queue.is_finished) {
                Ending::Finished
            } else {
                Ending::Idle
            }
        };
        let mut state = pool.state.lock();
        state.ending = state.ending.or_else(|| pool.sources.iter().all(is_over).then(ending));
        state.ending
    }

    pub fn look_for_pool(&self, id: PoolId) -> Result<Sighting> {
        let Some(pool) = self.pool(id) else { return Ok((true, None)) };
        let ends = pool.state.lock().ends;
        let outlooks = self.pool_outlooks(&pool)?;
        let holds = self.end_if_over(&pool, ends, &outlooks).is_some()
            || !self.open_sources(&pool, Some(&outlooks)).is_empty();
        Ok((holds, outlooks.values().filter_map(|outlook| outlook.alarm).min()))
    }
}

impl Server {
    /// One try.
    pub fn take_for_pool(&self, id: PoolId, done: &[QueueId], max: usize) -> Result<PoolTake> {
        self.check_open()?;
        let Some(pool) = self.pool(id) else { return Ok(PoolTake::Ended(Ending::Stopped)) };
        let mut state = pool.state.lock();
        let numbers =
            done.iter().filter_map(|&queue| pool.sources.iter().position(|source| source.queue == queue));
        numbers.for_each(|number| state.turns.job_ended(number));
        drop(state);
        if let jobs = self.take_fetched(id, &pool, max)
            && !jobs.is_empty()
        {
            return Ok(PoolTake::Taken(jobs));
        } else if !done.is_empty() {
            // This worker may go to another queue, so an idle one must look at the one that it leaves.
            self.waking.look_again();
        }
        pool.takes.run(max, |requests| {
            let mut jobs = TakenJobs::new();
            let filled =
                self.take_any(id, &pool, requests.iter().copied().fold(0, usize::saturating_add), &mut jobs);
            // With jobs in hand, an error is left for the next call to meet.
            let no_job = if jobs.is_empty() { filled.and_then(|()| self.ending(&pool)) } else { Ok(None) };
            let mut jobs = jobs.into_iter();
            let answer = |request| match TakenJobs::from_iter(jobs.by_ref().take(request)) {
                share if share.is_empty() => {
                    no_job.clone().map(|ending| ending.map_or(PoolTake::Nothing, PoolTake::Ended))
                }
                share => Ok(PoolTake::Taken(share)),
            };
            requests.into_iter().map(answer).collect()
        })
    }

    fn take_any(&self, id: PoolId, pool: &Pool, wanted: usize, jobs: &mut TakenJobs) -> Result<()> {
        *jobs = self.take_fetched(id, pool, wanted);
        if jobs.is_empty() && !self.session.is_stopped(pool.sources[0].queue) {
            self.fetch_ahead(id, pool.sources[0].queue)?;
            *jobs = self.take_fetched(id, pool, wanted);
        }
        if jobs.is_empty() {
            self.fill(pool, wanted, jobs)?;
            self.ahead.note_starts(id, jobs.len());
        }
        Ok(())
    }

    /// Only a pool of one queue has any.
    fn take_fetched(&self, id: PoolId, pool: &Pool, max: usize) -> TakenJobs {
        let jobs = if self.session.is_stopped(pool.sources[0].queue) {
            TakenJobs::new()
        } else {
            self.ahead.take(id, max)
        };
        jobs.iter().for_each(|_| pool.state.lock().turns.job_started(0));
        jobs
    }
}

/// The queues that the next jobs will come from, if none of them runs dry.
fn plan_turns(pool: &Pool, jobs: usize) -> Vec<SourceNo> {
    let (mut turns, mut planned) = (pool.state.lock().turns.clone(), Vec::new());
    while let Some(number) = turns.next().filter(|_| planned.len() < jobs) {
        if turns.has_free_worker(number) {
            turns.job_started(number);
            planned.push(number);
        } else {
            turns.park(number);
        }
    }
    planned
}
