//! Finding and changing one job by its id.

use std::time::Duration;

use super::listing::{self, UnreadJob};
use super::moves;
use super::prefetch::{self, Goal};
use crate::engine::policy::owners;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::engine_state::EngineState;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::state::alarm::Alarm;
use crate::engine::state::layout::{TreeKind, cursor_at, key_at};
use crate::model::{Cursor, Error, EventKind, Job, JobChange, JobId, QueueId, Result, State, Wait};
use crate::storage::{Key, Room, Trees};

#[derive(Clone, Copy)]
pub(super) struct Found {
    pub queue: QueueId,
    pub kind: TreeKind,
    pub state: State,
    pub key: Key,
}

pub(crate) fn get(engine: &Engine, id: JobId) -> Result<Option<Job>> {
    let found = engine.read(|storage, state| {
        locate(storage.reader(), id)?.map_or(Ok(None), |found| read_job(storage.reader(), state, found))
    })?;
    found.map(UnreadJob::read).transpose()
}

/// The job once it is finished, or `None` if it is not by the timeout.
pub(crate) fn wait_for(engine: &Engine, id: JobId, timeout: Duration) -> Result<Option<Job>> {
    let on = engine.in_memory(|_, state| state.events.watch(id)).unwrap_or_default();
    let outcome = engine.run(Wait::For(timeout), |step| match locate(step.storage.reader(), id)? {
        None => Err(Error::NoSuchJob { id }),
        Some(found) if found.state.is_finished() => {
            read_job(step.storage.reader(), step.state, found).map(Step::Done)
        }
        Some(_) if !step.may_sleep => Ok(Step::Done(None)),
        Some(_) => Ok(Step::Sleep(Sleep { on: on.clone(), role: Role::Watcher, alarm: Alarm::default() })),
    });
    engine.in_memory(|_, state| state.events.unwatch(id));
    outcome?.map(UnreadJob::read).transpose()
}

/// Returns whether there was a job that the change applies to.
pub(crate) fn change(engine: &Engine, id: JobId, change: &JobChange) -> Result<bool> {
    engine.step(|step| {
        if let Some(applied) = step.earlier_answer()? {
            return Ok(applied);
        }
        let Some(found) = locate(step.storage.reader(), id)?.filter(|found| change.applies_to(found.state))
        else {
            return Ok(false);
        };
        step.commit(Room::FOR_MOVES, |changes| {
            let applied = apply(&mut changes.queue(found.queue)?, found, change)?;
            changes.keep_answer(applied)
        })
    })
}

/// Changes those jobs that are still where a listing found them, a slice for each commit. Returns how many.
pub(crate) fn change_listed(
    engine: &Engine,
    queue: QueueId,
    mut jobs: &[Cursor],
    change: &JobChange,
) -> Result<u64> {
    let mut changed = 0;
    engine.run(Wait::Never, |step| {
        step.edit(queue, Room::FOR_MOVES, |edit| {
            while let Some((&cursor, rest)) = jobs.split_first().filter(|_| !edit.commit.is_full()) {
                let (key, state) = (key_at(cursor), cursor.state);
                let find = |trees: &mut Trees| {
                    let holds =
                        |&kind| trees.head(queue.tree(kind), key).map(|head| head.map(|_| kind)).transpose();
                    TreeKind::holding(state).iter().find_map(holds).transpose()
                };
                let Some(kind) = edit.commit.try_read(find)? else { break };
                if let Some(kind) = kind.filter(|_| change.applies_to(state)) {
                    if !apply(edit, Found { queue, kind, state, key }, change)? {
                        break;
                    }
                    changed += 1;
                }
                jobs = rest;
            }
            Ok(Step::until(jobs.is_empty()))
        })
    })?;
    Ok(changed)
}

/// Returns false if the commit must end first.
pub(super) fn apply(edit: &mut QueueEdit, found: Found, change: &JobChange) -> Result<bool> {
    let goal = if matches!(change, JobChange::Cancel | JobChange::CancelWith(_)) {
        Goal::Finished(TreeKind::Cancelled)
    } else {
        Goal::Requeued
    };
    if !prefetch::for_move(edit, found.kind, found.key, goal)? {
        return Ok(false);
    }
    let mut job = moves::leave(edit, found.kind, found.key)?;
    let reason = if let JobChange::CancelWith(reason) = change { Some(reason.as_str()) } else { None };
    if let Some(reason) = reason {
        job.record.add_error(edit.now.wall(), reason);
    }
    match *change {
        JobChange::Purge => drop(moves::discard(edit, job, State::Cancelled)?),
        JobChange::Cancel | JobChange::CancelWith(_) => {
            moves::record_end(edit, EventKind::Cancelled, &job, reason);
            moves::finish(edit, job, TreeKind::Cancelled, None)?
        }
        JobChange::Retry => moves::revive(edit, job)?,
        JobChange::Reschedule(due) => moves::enqueue(edit, job, Some(due))?,
        JobChange::SetScore(score) => {
            job.record.score = score;
            moves::enter(edit, job, found.kind, None)?
        }
    }
    Ok(true)
}

pub(super) fn locate(trees: &mut Trees, id: JobId) -> Result<Option<Found>> {
    for queue in owners::candidates(trees, id)? {
        if let Some((kind, key)) = find_in_queue(trees, queue, id)? {
            return Ok(kind.state().map(|state| Found { queue, kind, state, key }));
        }
    }
    Ok(None)
}

pub(super) fn find_in_queue(trees: &mut Trees, queue: QueueId, id: JobId) -> Result<Option<(TreeKind, Key)>> {
    find_among(trees, queue, &TreeKind::JOBS, id, 0)
}

/// It tries all that needs no search first, with a guess at the job's score.
pub(super) fn find_among(
    trees: &mut Trees,
    queue: QueueId,
    kinds: &[TreeKind],
    id: JobId,
    score: i64,
) -> Result<Option<(TreeKind, Key)>> {
    for &kind in kinds {
        let key = Key::ranked(if kind == TreeKind::Ready { score } else { 0 }, id.0);
        if (kind == TreeKind::Ready || TreeKind::BY_ID.contains(&kind))
            && trees.head(queue.tree(kind), key)?.is_some()
        {
            return Ok(Some((kind, key)));
        }
    }
    for &kind in kinds.iter().filter(|kind| !TreeKind::BY_ID.contains(kind)) {
        if let Some(key) = trees.find_id(queue.tree(kind), id.0)? {
            return Ok(Some((kind, key)));
        }
    }
    Ok(None)
}

pub(super) fn read_job(trees: &mut Trees, state: &EngineState, found: Found) -> Result<Option<UnreadJob>> {
    let Some(value) = trees.get(found.queue.tree(found.kind), found.key)? else { return Ok(None) };
    listing::view(state.queues.get(found.queue)?, state, trees, cursor_at(found.state, found.key), &value)
        .map(Some)
}
