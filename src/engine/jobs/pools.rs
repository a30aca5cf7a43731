//! Taking jobs for a pool's workers, from several queues and under one lock.

use std::sync::Arc;

use parking_lot::Condvar;

use super::take::{must_run_apart, next_job, start_job};
use super::taken::Taken;
use crate::engine::policy::groups::NextJob;
use crate::engine::policy::pools::PoolScheduler;
use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::engine_state::EngineState;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::state::alarm::Alarm;
use crate::engine::state::queues::Queues;
use crate::model::{Error, PoolEnd, PoolId, PoolSource, QueueId, Result, TakeMode, TakenJobs, Wait};
use crate::storage::Room;

pub(crate) fn add(engine: &Engine, mut sources: Vec<PoolSource>) -> Result<PoolId> {
    engine.read(|_, state| {
        let pool = PoolScheduler::new(std::mem::take(&mut sources));
        for_each_waiter_list(&pool, &mut state.queues, |list| list.push(pool.workers.clone()));
        state.pools_made += 1;
        let id = PoolId(state.pools_made);
        state.pools.insert(id, pool);
        Ok(id)
    })
}

pub(crate) fn end(engine: &Engine, id: PoolId, when: PoolEnd) {
    engine.in_memory(|_, state| {
        let Some(pool) = state.pools.get_mut(&id) else { return };
        pool.workers.notify_all();
        match when {
            PoolEnd::WhenFinished => pool.ends_when_finished = true,
            PoolEnd::Now => {
                let is_other = |workers: &Arc<Condvar>| !Arc::ptr_eq(workers, &pool.workers);
                for_each_waiter_list(pool, &mut state.queues, |list| list.retain(is_other));
                state.pools.remove(&id);
            }
        }
    });
}

/// A pool's workers wait for jobs in its sources, and for room in the queues that those feed. This
/// shows the list of waiters for each.
fn for_each_waiter_list(
    pool: &PoolScheduler,
    queues: &mut Queues,
    mut show: impl FnMut(&mut Vec<Arc<Condvar>>),
) {
    for source in pool.sources() {
        queues.get_mut(source.queue).into_iter().for_each(|queue| show(&mut queue.waiters.pools));
        for &fed in &source.feeds {
            queues.get_mut(fed).into_iter().for_each(|queue| show(&mut queue.waiters.feeders));
        }
    }
}

/// Waits for a job, and takes up to `max`. `done` has the queue of each job that the caller has
/// finished since its last call. `None` means that the pool has ended.
pub(crate) fn take_for(
    engine: &Engine,
    id: PoolId,
    mut done: &[QueueId],
    max: usize,
) -> Result<Option<TakenJobs>> {
    loop {
        let mut taken = Taken::default();
        engine.run(Wait::Forever, |step| {
            end_jobs(step.state, id, std::mem::take(&mut done).iter().copied());
            let first = take_one(step, id, &mut taken)?;
            // The jobs in hand are committed, so an error here is left for the next call to meet.
            while (1..max).contains(&taken.jobs.len())
                && matches!(take_one(step, id, &mut taken), Ok(Step::Done(true)))
            {}
            Ok(first)
        })?;
        if taken.jobs.is_empty() {
            return Ok(None);
        }
        for unreadable in taken.read_blobs(engine)? {
            engine.in_memory(|_, state| end_jobs(state, id, [unreadable.queue].into_iter()));
            match unreadable.error {
                error @ Error::Corrupt { .. } => error.report("a pool set a job aside as failed"),
                error if taken.jobs.is_empty() => return Err(error),
                _ => {}
            }
        }
        if !taken.jobs.is_empty() {
            return Ok(Some(taken.jobs));
        }
    }
}

fn end_jobs(state: &mut EngineState, id: PoolId, queues: impl Iterator<Item = QueueId>) {
    if let Some(pool) = state.pools.get_mut(&id) {
        queues.for_each(|queue| pool.job_ended(queue));
    }
}

/// Is done with false if the pool has ended.
fn take_one(step: &mut StepContext, id: PoolId, taken: &mut Taken) -> Result<Step<bool>> {
    let Some(pool) = step.state.pools.get(&id) else { return Ok(Step::Done(false)) };
    let (mut alarm, mut source) = (Alarm::default(), None);
    for queue in pool.candidates(&step.state.queues, step.storage.trees()) {
        let is_commit_full = step.edit(queue, Room::FOR_MOVES, |edit| {
            match next_job(edit)? {
                NextJob::Found(key) if !must_run_apart(edit, key)? => {
                    start_job(edit, key, TakeMode::UntilSettled, taken)?;
                    source = Some(queue);
                }
                NextJob::CommitFull => return Ok(true),
                NextJob::Nothing | NextJob::Found(_) => {
                    alarm = alarm.or_sooner(edit.queue.set_taker_alarm(edit.commit.trees()))
                }
            }
            Ok(false)
        })?;
        if is_commit_full {
            return Ok(Step::Again);
        } else if source.is_some() {
            break;
        }
    }
    let Some(pool) = step.state.pools.get_mut(&id) else { return Ok(Step::Done(false)) };
    Ok(match source {
        Some(queue) => {
            pool.job_started(queue);
            Step::Done(true)
        }
        None if pool.end_if_over(&step.state.queues, step.storage.trees()) => Step::Done(false),
        None => Step::Sleep(Sleep { on: pool.workers.clone(), role: Role::Worker, alarm }),
    })
}
