//! Taking jobs for a pool's workers, from several queues and under one lock.

use super::due_budget::DueBudget;
use super::linger::{Linger, linger};
use super::start::{RowLimit, start_row};
use super::take::{must_run_apart, next_job};
use super::taken::Taken;
use crate::engine::policy::groups::NextJob;
use crate::engine::policy::pools::PoolScheduler;
use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::engine_state::EngineState;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::runtime::wake::after_step;
use crate::engine::state::alarm::Alarm;
use crate::engine::state::queues::Queues;
use crate::engine::state::waiters::PoolLink;
use crate::model::{
    Ending, Error, PoolEnd, PoolId, PoolSpec, PoolTake, QueueId, Result, SessionId, TakenJobs, Wait,
};
use crate::storage::Reservation;

/// Replaces any pool with that id.
pub(crate) fn add(engine: &Engine, pool: &PoolSpec) -> Result<()> {
    engine.read(|_, state| {
        insert(state, engine.caller.session, pool);
        Ok(())
    })
}

pub(super) fn insert(state: &mut EngineState, session: Option<SessionId>, spec: &PoolSpec) {
    let (id, mut pool) = (spec.id, PoolScheduler::new(spec.sources.clone()));
    remove(state, id);
    pool.ends = spec.ends;
    spec.busy.iter().for_each(|&queue| pool.job_resumed(queue));
    if let Some(session) = session.and_then(|session| state.sessions.by_id.get_mut(&session)) {
        session.pools.insert(id);
        session.stopped.iter().for_each(|&queue| pool.stop_queue(queue));
    }
    for_each_waiter_list(&pool, &mut state.queues, |list| {
        // Many of its queues may feed the same one.
        if list.last().is_none_or(|link| link.id != id) {
            list.push(PoolLink { id, workers: pool.workers.clone() });
        }
    });
    state.short_of_room.extend(pool.sources().flat_map(|source| &source.feeds));
    state.pools.insert(id, pool);
}

pub(super) fn remove(state: &mut EngineState, id: PoolId) {
    if let Some(pool) = state.pools.remove(&id) {
        pool.workers.wake_all();
        for_each_waiter_list(&pool, &mut state.queues, |list| list.retain(|link| link.id != id));
    }
}

pub(crate) fn end(engine: &Engine, id: PoolId, when: PoolEnd) {
    engine.in_memory(|_, state| match (when, state.pools.get_mut(&id)) {
        (when, Some(pool)) if when != PoolEnd::Now => {
            pool.ends = pool.ends.max(when);
            pool.workers.wake_all();
        }
        _ => {
            remove(state, id);
            let session = engine.caller.session.and_then(|session| state.sessions.by_id.get_mut(&session));
            session.into_iter().for_each(|session| _ = session.pools.remove(&id));
        }
    });
}

/// A pool's workers wait for jobs in its sources, and for room in the queues that those feed. This
/// shows the list of waiters for each.
fn for_each_waiter_list(pool: &PoolScheduler, queues: &mut Queues, mut show: impl FnMut(&mut Vec<PoolLink>)) {
    for source in pool.sources() {
        queues.get_mut(source.queue).into_iter().for_each(|queue| show(&mut queue.waiters.pools));
        for &fed in &source.feeds {
            queues.get_mut(fed).into_iter().for_each(|queue| show(&mut queue.waiters.feeders));
        }
    }
}

/// Takes up to `max` jobs. `done` has the queue of each job that the caller has finished since its
/// last call.
pub(crate) fn take_for(
    engine: &Engine,
    id: PoolId,
    mut done: &[QueueId],
    max: usize,
    wait: Wait,
) -> Result<PoolTake> {
    loop {
        let mut jobs = TakenJobs::new();
        let (mut taken, mut budget) = (Taken::new(&mut jobs), DueBudget::FOR_A_CALL);
        let no_job = engine.run(wait, |step| {
            end_jobs(step.state, id, std::mem::take(&mut done).iter().copied());
            let first = take_one(step, id, Some(&mut taken), &mut budget)?;
            // The jobs in hand are committed, so an error here is left for the next call to meet.
            while (1..max).contains(&taken.jobs.len())
                && taken.bytes < engine.take_bytes
                && matches!(take_one(step, id, Some(&mut taken), &mut budget), Ok(Step::Done(None)))
            {
            }
            Ok(match first {
                Step::Sleep(_) if !step.may_sleep => Step::Done(Some(PoolTake::Nothing)),
                first => first.map(|ending| ending.map(PoolTake::Ended)),
            })
        })?;
        if let Some(no_job) = no_job {
            return Ok(no_job);
        }
        if !taken.has_blobs() {
            return Ok(PoolTake::Taken(jobs));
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
            return Ok(PoolTake::Taken(jobs));
        }
    }
}

fn end_jobs(state: &mut EngineState, id: PoolId, queues: impl Iterator<Item = QueueId>) {
    if let Some(pool) = state.pools.get_mut(&id) {
        queues.for_each(|queue| pool.job_ended(queue));
    }
}

/// Is done with `None` if it has taken a job, or without `taken` if it could have.
pub(super) fn take_one(
    step: &mut StepContext,
    id: PoolId,
    mut taken: Option<&mut Taken>,
    budget: &mut DueBudget,
) -> Result<Step<Option<Ending>>> {
    let Some(pool) = step.state.pools.get_mut(&id) else { return Ok(Step::Done(Some(Ending::Stopped))) };
    pool.fire_alarms(step.now);
    while let Some((queue, mode, lingers_for)) = step
        .state
        .pools
        .get_mut(&id)
        .and_then(|pool| pool.candidate(&step.state.queues, step.storage.trees()))
        .map(|source| (source.queue, source.mode, source.lingers_for))
    {
        let before = step.storage.commits();
        let asked = step.edit(queue, Reservation::FOR_MOVES, |edit| {
            let key = match next_job(edit, budget)? {
                NextJob::Found(key) => Some(key),
                NextJob::Nothing => None,
                NextJob::CommitFull => return Ok(Asked::CommitFull),
            };
            if let Some(key) = key {
                match lingers_for.map_or(Ok(Linger::IsOver), |size| linger(edit, key, size, false))? {
                    Linger::IsOver => {}
                    Linger::Until(alarm) => return Ok(Asked::NothingUntil(alarm)),
                    Linger::CommitFull => return Ok(Asked::CommitFull),
                }
                match (must_run_apart(edit, key)?, &mut taken) {
                    (Some(false), None) => return Ok(Asked::CouldStart),
                    (Some(false), Some(taken)) => {
                        let has_started = start_row(edit, key, RowLimit::ONE, mode, taken)?;
                        return Ok(if has_started { Asked::Started } else { Asked::CommitFull });
                    }
                    (None, _) => return Ok(Asked::CommitFull),
                    (Some(true), _) => {}
                }
            }
            Ok(Asked::NothingUntil(edit.queue.set_taker_alarm(edit.commit.trees())))
        })?;
        match asked {
            Asked::Started => {
                step.state.pools.get_mut(&id).into_iter().for_each(|pool| pool.job_started(queue));
                return Ok(Step::Done(None));
            }
            Asked::CouldStart => return Ok(Step::Done(None)),
            Asked::CommitFull => return Ok(Step::Again),
            Asked::NothingUntil(alarm) => {
                // First, or this step's own commits would count as a change to the parked queue.
                after_step(step.state, step.storage.trees(), step.storage.commits() != before);
                step.state.pools.get_mut(&id).into_iter().for_each(|pool| pool.park(queue, alarm));
            }
        }
    }
    let Some(pool) = step.state.pools.get_mut(&id) else { return Ok(Step::Done(Some(Ending::Stopped))) };
    Ok(match pool.end_if_over(&step.state.queues, step.storage.reader(), step.now)? {
        Some(ending) => Step::Done(Some(ending)),
        None if budget.renew() => Step::Again,
        None => {
            Step::sleep(Sleep { on: pool.workers.threads.clone(), role: Role::Worker, alarm: pool.alarm() })
        }
    })
}

/// What came of asking one queue.
enum Asked {
    Started,
    CouldStart,
    CommitFull,
    NothingUntil(Alarm),
}
