//! Finding and changing one job by its id.

use super::done;
use super::listing;
use super::moves;
use super::prefetch::{self, Goal};
use crate::engine::policy::{flows, id_index, keys};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::engine_state::EngineState;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::state::alarm::Alarm;
use crate::engine::state::layout::{TreeKind, cursor_at, key_at};
use crate::engine::state::record_layout::record_at;
use crate::engine::state::unread_job::UnreadJob;
use crate::model::{
    Changed, Cursor, Error, EventKind, Job, JobChange, JobId, QueueId, Record, Result, State, Wait,
};
use crate::storage::{Key, Reservation, Trees};

#[derive(Clone, Copy)]
pub(super) struct Found {
    pub queue: QueueId,
    pub kind: TreeKind,
    pub state: State,
    pub key: Key,
}

impl Found {
    pub fn id(self) -> JobId {
        JobId(self.key.id)
    }

    pub fn record(self, trees: &mut Trees) -> Result<Option<Record>> {
        record_at(trees, self.queue.tree(self.kind), self.key)
    }
}

pub(crate) fn get(engine: &Engine, id: JobId) -> Result<Option<Job>> {
    let found = engine.read(|storage, state| {
        locate(storage.reader(), id)?.map_or(Ok(None), |found| read_job(storage.reader(), state, found))
    })?;
    found.map(UnreadJob::read).transpose()
}

/// The job once it is finished, or `None` if it is not by the timeout.
pub(crate) fn wait_for(engine: &Engine, id: JobId, wait: Wait) -> Result<Option<Job>> {
    let on = engine.in_memory(|_, state| state.events.watch(id)).unwrap_or_default();
    let outcome = engine.run(wait, |step| match locate(step.storage.reader(), id)? {
        None => step.state.events.evicted(id).map(|job| Step::Done(Some(job))).ok_or(Error::NoSuchJob { id }),
        Some(found) if found.state.is_finished() => {
            read_job(step.storage.reader(), step.state, found).map(Step::Done)
        }
        Some(_) if !step.may_sleep => Ok(Step::Done(None)),
        Some(_) => Ok(Step::sleep(Sleep { on: on.clone(), role: Role::Watcher, alarm: Alarm::default() })),
    });
    engine.in_memory(|_, state| state.events.unwatch(id));
    outcome?.map(UnreadJob::read).transpose()
}

pub(crate) fn change(engine: &Engine, id: JobId, change: &JobChange) -> Result<Changed> {
    engine.step(|step| {
        let mut changed = Changed::default();
        if let Some(applied) = step.earlier_answer::<bool>()? {
            return Ok(Changed { jobs: applied.into(), ..changed });
        }
        // Cancelling a failed job is a way to let the ordered jobs behind it go on.
        let lets_go = |found: &Found| {
            matches!(change, JobChange::Cancel | JobChange::CancelWith(_))
                && step.state.queues.get(found.queue).is_ok_and(|queue| queue.kept_places.has_failed(id))
        };
        let Some(found) = locate(step.storage.reader(), id)?
            .filter(|found| change.applies_to(found.state) || lets_go(found))
        else {
            return Ok(changed);
        };
        step.commit(Reservation::FOR_MOVES, |changes| {
            apply(&mut changes.queue(found.queue)?, found, change, &mut changed)?;
            changes.keep_answer(changed.jobs > 0).map(|_| changed)
        })
    })
}

/// Changes those jobs that are still where a listing found them, a slice for each commit.
pub(crate) fn change_listed(
    engine: &Engine,
    queue: QueueId,
    mut jobs: &[Cursor],
    change: &JobChange,
) -> Result<Changed> {
    let mut changed = Changed::default();
    engine.run(Wait::Never, |step| {
        step.edit(queue, Reservation::FOR_MOVES, |edit| {
            while let Some((&cursor, rest)) = jobs.split_first().filter(|_| !edit.commit.is_full()) {
                let (key, state) = (key_at(cursor), cursor.state);
                let find = |trees: &mut Trees| {
                    let holds =
                        |&kind| trees.head(queue.tree(kind), key).map(|head| head.map(|_| kind)).transpose();
                    TreeKind::holding(state).iter().find_map(holds).transpose()
                };
                let Some(kind) = edit.commit.try_read(find)? else { break };
                if let Some(kind) = kind.filter(|_| change.applies_to(state))
                    && !apply(edit, Found { queue, kind, state, key }, change, &mut changed)?
                {
                    break;
                }
                jobs = rest;
            }
            Ok(Step::until(jobs.is_empty()))
        })
    })?;
    Ok(changed)
}

/// Returns false if the commit must end first.
pub(super) fn apply(
    edit: &mut QueueEdit,
    found: Found,
    change: &JobChange,
    changed: &mut Changed,
) -> Result<bool> {
    let goal = if matches!(change, JobChange::Cancel | JobChange::CancelWith(_)) {
        Goal::Finished(TreeKind::Cancelled)
    } else {
        Goal::Requeued
    };
    if !prefetch::for_move(edit, found.kind, found.key, goal)? {
        return Ok(false);
    }
    let (known, now) = (&*edit.flows, edit.now);
    let must_stay = |trees: &mut Trees| match change {
        JobChange::Purge if found.state.is_finished() && found.kind == found.kind.held() => found
            .record(trees)?
            .map_or(Ok(false), |record| flows::is_needed(trees, known, found.id(), found.state, &record)),
        JobChange::Retry => {
            found.record(trees)?.map_or(Ok(false), |record| keys::is_lost(trees, found.queue, &record, now))
        }
        JobChange::SetScore(_) => found
            .record(trees)?
            .map_or(Ok(()), |record| keys::prefetch_hint(trees, found.queue, found.id(), &record))
            .map(|()| false),
        _ => Ok(false),
    };
    let Some(must_stay) = edit.commit.try_read(must_stay)? else { return Ok(false) };
    *match change {
        _ if !must_stay => &mut changed.jobs,
        JobChange::Retry => &mut changed.keys_taken,
        _ => &mut changed.needed_by_flows,
    } += 1;
    if must_stay {
        return Ok(true);
    }
    let mut job = moves::leave(edit, found.kind, found.key)?;
    let reason = if let JobChange::CancelWith(reason) = change { Some(reason.as_str()) } else { None };
    if let Some(reason) = reason {
        job.add_error(edit, reason);
    }
    match *change {
        JobChange::Purge => moves::discard(edit, job, State::Cancelled)?,
        JobChange::Cancel | JobChange::CancelWith(_) => {
            moves::record_end(edit, EventKind::Cancelled, &job, reason);
            done::finish(edit, job, TreeKind::Cancelled, None)?
        }
        JobChange::Retry => moves::revive(edit, job)?,
        JobChange::Reschedule(due) => {
            job.record.details.in_backoff = false;
            moves::enqueue(edit, job, Some(due))?
        }
        JobChange::SetScore(score) => {
            job.record.score = score;
            edit.keys().refresh_hint(job.id, &job.record)?;
            moves::enter(edit, job, found.kind, None)?
        }
    }
    Ok(true)
}

pub(super) fn locate(trees: &mut Trees, id: JobId) -> Result<Option<Found>> {
    for queue in id_index::candidates(trees, id)? {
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
