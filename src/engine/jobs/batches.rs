//! Making, reading, changing and removing batches.

use super::bulk::RETRY_PASSES;
use super::by_id::{self, Found, find_among};
use super::prefetch;
use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::{Role, Sleep, Step};
use crate::engine::state::alarm::Alarm;
use crate::engine::state::flow_layout::{Member, Node, NodeId, Outcome, decode, neighbours};
use crate::engine::state::layout::{BATCHES, MEMBERS, TreeKind};
use crate::engine::state::queue::QueueState;
use crate::engine::state::unread_job::UnreadJob;
use crate::model::{
    BatchChange, BatchId, BatchSettings, BatchStatus, Changed, Error, Job, JobChange, JobId, PAGE_MEMBERS,
    Record, Result, State, Wait,
};
use crate::storage::{Key, Reservation, Trees};

/// A page ends once its jobs hold this much.
const PAGE_BYTES: usize = 1 << 20;

/// Its status once it is finished, or at the timeout.
pub(crate) fn wait(engine: &Engine, id: BatchId, wait: Wait) -> Result<BatchStatus> {
    if matches!(wait, Wait::Never | Wait::ByCaller(_) | Wait::For(std::time::Duration::ZERO)) {
        return engine.read(|storage, state| Ok(state.flows.require_batch(id)?.status(storage.trees())));
    }
    let on = engine.in_memory(|_, state| state.events.watch(JobId(id.0))).unwrap_or_default();
    let status = engine.run(wait, |step| {
        let status = step.state.flows.require_batch(id)?.status(step.storage.trees());
        let sleep = Sleep { on: on.clone(), role: Role::Watcher, alarm: Alarm::default() };
        Ok(if status.is_finished() || !step.may_sleep { Step::Done(status) } else { Step::sleep(sleep) })
    });
    engine.in_memory(|_, state| state.events.unwatch(JobId(id.0)));
    status
}

/// The stored jobs among the next few members, and the last of those members unless that was the end.
pub(crate) fn page(
    engine: &Engine,
    id: BatchId,
    state: Option<State>,
    after: Option<JobId>,
) -> Result<(Vec<Job>, Option<JobId>)> {
    let (unread, mut last) = engine.read(|storage, engine_state| {
        engine_state.flows.require_batch(id)?;
        let (found, last) =
            next_members(storage.reader(), id, state.map_or(&TreeKind::JOBS, TreeKind::holding), after)?;
        let unread = found
            .into_iter()
            .filter_map(|found| by_id::read_job(storage.reader(), engine_state, found).transpose());
        Ok((unread.collect::<Result<Vec<UnreadJob>>>()?, last))
    })?;
    let (mut jobs, mut bytes) = (Vec::<Job>::new(), 0);
    for job in unread {
        if bytes >= PAGE_BYTES {
            last = jobs.last().map(Job::id);
            break;
        }
        jobs.push(job.read_for_listing().inspect(|job| bytes += job.body.len())?);
    }
    Ok((jobs, last))
}

fn next_members(
    trees: &mut Trees,
    id: BatchId,
    kinds: &[TreeKind],
    after: Option<JobId>,
) -> Result<(Vec<Found>, Option<JobId>)> {
    let (members, mut found) = (
        neighbours(
            trees,
            MEMBERS,
            id.into(),
            NodeId(after.map_or(0, |job| job.0.saturating_add(1))),
            PAGE_MEMBERS,
        )?,
        Vec::new(),
    );
    prefetch::each(members.iter(), |(job, value)| {
        let Member { queue, score } = decode(trees, &value.head, Member::parse)?;
        let place = find_among(trees, queue, kinds, JobId(job.0), score)?;
        found.extend(place.and_then(|(kind, key)| Some(Found { queue, kind, state: kind.state()?, key })));
        Ok(())
    })?;
    Ok((found, members.last().map(|(job, _)| JobId(job.0))))
}

pub(crate) fn change(engine: &Engine, id: BatchId, change: BatchChange) -> Result<Changed> {
    let members = engine.step(|step| {
        let (batch, trees) = (step.state.flows.require_batch(id)?, step.storage.trees());
        let (stored, is_finished) = (batch.stored_counts(trees), batch.outcome != Outcome::Pending);
        match change {
            BatchChange::Seal => change_settings(step, id, |settings| settings.sealed = true).map(|()| 0),
            BatchChange::KeepFor(time) => {
                change_settings(step, id, |settings| settings.keep_for = time).map(|()| 0)
            }
            BatchChange::Cancel => change_settings(step, id, |settings| settings.cancelled |= !is_finished)
                .map(|()| stored.unfinished()),
            BatchChange::Retry => change_settings(step, id, |settings| settings.cancelled = false)
                .map(|()| stored.failed + stored.cancelled),
            BatchChange::Delete => delete(step, id, batch.counts(trees).unfinished()).map(|()| 0),
        }
    })?;
    let mut changed = Changed::default();
    match change {
        BatchChange::Cancel if members > 0 => {
            use TreeKind::{Ready, Running, Scheduled, Waiting};
            changed = change_members(
                engine,
                id,
                &[Ready, Scheduled, Running, Waiting],
                &JobChange::Cancel,
                |_, _| true,
            )?;
        }
        BatchChange::Retry if members > 0 => {
            for pass in RETRY_PASSES {
                let kinds = [TreeKind::HeldFailed, TreeKind::HeldCancelled];
                changed.add(change_members(engine, id, &kinds, &JobChange::Retry, |_, record| pass(record))?);
            }
        }
        _ => {}
    }
    // The change to one member may have done the same to those that wait for it.
    Ok(Changed { jobs: members.saturating_sub(changed.keys_taken), ..changed })
}

fn change_settings(
    step: &mut StepContext,
    id: BatchId,
    change: impl FnOnce(&mut BatchSettings),
) -> Result<()> {
    step.commit(Reservation::FOR_MOVES, |changes| {
        changes.flows().change_batch(id, change)?;
        if changes.flows().review_batch(id) {
            changes.events.job_ended(Some(JobId(id.0)));
        }
        Ok(())
    })
}

pub(super) fn change_members(
    engine: &Engine,
    id: BatchId,
    kinds: &[TreeKind],
    change: &JobChange,
    is_wanted: impl Fn(&QueueState, &Record) -> bool,
) -> Result<Changed> {
    let (mut after, mut changed) = (None, Changed::default());
    engine.run(Wait::Never, |step| {
        let (found, last) = next_members(step.storage.reader(), id, kinds, after)?;
        step.commit(Reservation::FOR_MOVES, |changes| {
            for found in found {
                let mut edit = changes.queue(found.queue)?;
                let Some(record) = edit.commit.try_read(|trees| found.record(trees))? else {
                    return Ok(Step::Again);
                };
                if record.is_some_and(|record| is_wanted(edit.queue, &record))
                    && !by_id::apply(&mut edit, found, change, &mut changed)?
                {
                    return Ok(Step::Again);
                }
                after = Some(found.id());
            }
            after = last;
            Ok(Step::until(last.is_none()))
        })
    })?;
    Ok(changed)
}

fn delete(step: &mut StepContext, id: BatchId, unfinished: u64) -> Result<()> {
    if unfinished == 0 && Node::require(step.storage.reader(), id.into())?.pins == 0 {
        return remove(step, id);
    }
    Err(Error::batch_in_use(&step.state.flows.require_batch(id)?.settings.name, unfinished > 0))
}

fn remove(step: &mut StepContext, id: BatchId) -> Result<()> {
    step.storage.reader().prefetch(BATCHES, Key::by_id(id.0))?;
    step.state.events.job_ended(Some(JobId(id.0)));
    step.commit(Reservation::FOR_MOVES, |changes| changes.flows().remove_batch(id))
}

/// Removes the finished batches whose time is over and that no job depends on.
pub(crate) fn remove_expired(engine: &Engine) -> Result<()> {
    engine.run(Wait::Never, |step| {
        let flows = &step.state.flows;
        let Some(&(_, id)) = flows.expiries.first().filter(|(time, _)| *time <= step.now.wall()) else {
            return Ok(Step::Done(()));
        };
        let is_finished = flows.require_batch(id)?.outcome != Outcome::Pending && !step.state.is_importing;
        // A dependent that was cancelled for it counts too, since a retry of the batch brings that back.
        if is_finished && Node::require(step.storage.reader(), id.into())?.dependents == 0 {
            remove(step, id)?;
        } else {
            step.state.flows.expiries.pop_first();
        }
        Ok(Step::Again)
    })
}
