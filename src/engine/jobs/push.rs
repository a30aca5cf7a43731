//! Pushes and acks, in any number and in one commit.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cycles::JobRef;
use super::links::LinkPlan;
use super::moves::{self, MovingJob};
use super::prefetch::{self, Goal};
use super::settle::complete;
use super::{shedding, tally};
use crate::engine::policy::{groups, keys};
use crate::engine::runtime::context::{QueueEdit, StepContext};
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::runtime::turn::Turn;
use crate::engine::state::layout::{TreeKind, blob_bytes};
use crate::model::{
    Ack, Error, EventKind, FlowMarks, Hold, JobId, JobOptions, KeyHold, LINK_BYTES, NewJob, PushResults,
    Pushed, QueueId, Record, Result, RoomWanted, ShapeNo, ShapeRole, SharedBytes, UniqueKey, Wait,
};
use crate::storage::{LockBackoff, Room};

/// What a commit's pushes will store, found before its first change.
#[derive(Default)]
struct PushPlan {
    /// The pushes that store nothing, by their index and in order, each with the job that has its key.
    duplicates: Vec<(usize, JobRef)>,
    /// The pushes whose keys are held by jobs that the commit completes.
    heirs: Vec<usize>,
    new_jobs: usize,
    /// What they add to the journal.
    bytes: usize,
    has_blobs: bool,
    has_flows: bool,
    /// The new jobs of each queue that has a bound.
    shares: Vec<(QueueId, usize)>,
}

/// Commits all of it or none. It waits for a full queue only if there is no ack in it.
#[inline]
pub(crate) fn commit(engine: &Engine, jobs: &[NewJob], acks: &[Ack], wait: Wait) -> Result<PushResults> {
    let backoff = if acks.is_empty() { LockBackoff::LONG } else { LockBackoff::BRIEF };
    shedding::making_room(engine, wait.is_patient() || !acks.is_empty(), || {
        engine.run_in_turn(backoff, wait, |step, turn| commit_step(step, turn, jobs, acks))
    })
}

/// Everything that can refuse the commit comes before its first change.
#[inline]
pub(super) fn commit_step(
    step: &mut StepContext,
    turn: &mut Turn,
    jobs: &[NewJob],
    acks: &[Ack],
) -> Result<Step<PushResults>> {
    if let Some(results) = step.earlier_answer()? {
        return Ok(Step::Done(results));
    }
    for ack in acks {
        if !step.holds(ack.token)? {
            return Err(Error::LeaseLost);
        }
    }
    let mut plan = PushPlan::default();
    plan.add_all(step, jobs, acks)?;
    if acks.is_empty()
        && let Some((full, jobs)) = find_full_queue(step, turn, &plan.shares)?
    {
        return wait_or_refuse(step, turn, full, jobs);
    }

    let waits = acks.iter().any(|ack| ack.waits_as.is_some());
    let links = if plan.has_flows || waits {
        match LinkPlan::new(step, jobs, &plan.duplicates, acks)? {
            None => return Ok(Step::Again),
            links => links.map(Box::new),
        }
    } else {
        None
    };
    let bytes = plan.bytes
        + (usize::from(waits) * jobs.len() + links.as_ref().map_or(0, |links| links.guests.len()))
            * LINK_BYTES
        + acks
            .iter()
            .map(|ack| ack.commit_bytes() - ack.result.as_ref().map_or(0, |result| blob_bytes(&result.bytes)))
            .sum::<usize>();
    let room = match plan.new_jobs {
        0 if bytes == 0 => Room::NONE,
        0 if acks.iter().all(|ack| ack.result.is_none()) => Room::to_drain(bytes),
        // A result needs space as a job does. But refusing it would undo finished work, so a
        // checkpoint that is merely held up is no reason to.
        0 => Room::to_grow(bytes),
        new_jobs => check_may_add_jobs(step).map(|()| Room::to_grow(bytes).with_ids(new_jobs))?,
    };
    // One for each push, and then one for each result.
    let mut shapes = SmallVec::<[ShapeNo; 8]>::new();
    for job in jobs {
        shapes.push(step.admit_shape(job.queue, ShapeRole::Pushed, &job.payload.encoding)?);
    }
    for ack in acks {
        if let Some(result) = &ack.result {
            shapes.push(step.admit_shape(ack.token.queue, ShapeRole::Kept, &result.encoding)?);
        }
    }
    step.commit(room, |changes| {
        if plan.has_blobs || acks.iter().any(|ack| ack.result.is_some()) {
            let is_stored = |(index, _): &(usize, &NewJob)| {
                plan.duplicates.binary_search_by_key(index, |(at, _)| *at).is_err()
            };
            let payloads = jobs.iter().enumerate().filter(is_stored).map(|(_, job)| &job.payload);
            changes.commit.require_blobs(
                payloads.chain(acks.iter().filter_map(|ack| ack.result.as_ref())).map(|value| &value.bytes),
            )?;
        }
        let goal = |ack: &Ack| {
            Goal::Finished(if ack.result.is_some() { TreeKind::Results } else { TreeKind::Completed })
        };
        prefetch::for_claims(changes, acks.iter().map(|ack| (ack.token, goal(ack))))?;

        for NewJob { queue, key, .. } in plan.heirs.iter().map(|&index| &jobs[index]) {
            key.iter().try_for_each(|key| changes.queue(*queue)?.keys().remove(key))?;
        }
        let mut results = PushResults::with_capacity(jobs.len());
        let mut duplicates = plan.duplicates.iter().peekable();
        for (index, job) in jobs.iter().enumerate() {
            results.push(match duplicates.next_if(|(at, _)| *at == index) {
                None => {
                    let flow =
                        links.as_ref().map_or(FlowMarks::NONE, |links| links.marks(index, &job.options));
                    Pushed::New(add_job(
                        &mut changes.queue(job.queue)?,
                        job.payload.bytes.clone(),
                        shapes[index],
                        &job.options,
                        job.key.as_ref(),
                        flow,
                    )?)
                }
                Some((_, holder)) => Pushed::Duplicate(holder.id(&results)),
            });
        }
        if let Some(links) = &links {
            links.apply(changes, jobs, &results)?;
        }
        let mut result_shapes = shapes[jobs.len()..].iter().copied();
        for ack in acks.iter().filter(|ack| ack.waits_as.is_none()) {
            let result = ack.result.as_ref().and_then(|result| Some((&result.bytes, result_shapes.next()?)));
            complete(&mut changes.queue(ack.token.queue)?, ack.token.id, result)?;
        }
        changes.keep_answer(results).map(Step::Done)
    })
}

/// Stores a job whose key, if it has one, is free. The commit has an id for it.
#[inline]
pub(super) fn add_job(
    edit: &mut QueueEdit,
    payload: SharedBytes,
    shape: ShapeNo,
    options: &JobOptions,
    key: Option<&UniqueKey>,
    flow: FlowMarks,
) -> Result<JobId> {
    let id = JobId(edit.commit.take_id());
    let mut record = Record::new(options, shape, edit.now.wall());
    if let Some(key) = key {
        record.details.key = edit.keys().take(key, id, options.hold)?;
        record.details.key_until_start = options.hold == Hold::UntilStarted;
    }
    let due = record.due;
    if !flow.is_none() {
        record.details.flow = FlowMarks { not_before: due.filter(|_| flow.prerequisites > 0), ..flow };
    }
    tally::event(edit, EventKind::Pushed, id);
    let job = MovingJob::new(id, record, payload);
    if flow.prerequisites > 0 {
        moves::wait(edit, job)?
    } else {
        moves::enqueue(edit, job, due)?
    }
    Ok(id)
}

#[inline]
fn check_may_add_jobs(step: &StepContext) -> Result<()> {
    step.storage.check_no_shortage()?;
    if step.state.is_importing { Err(Error::Importing) } else { Ok(()) }
}

impl PushPlan {
    /// Fails if a queue takes no pushes.
    #[inline]
    fn add_all(&mut self, step: &mut StepContext, jobs: &[NewJob], acks: &[Ack]) -> Result<()> {
        let mut first_with_key = None;
        prefetch::each(jobs.iter().enumerate(), |(index, job)| {
            let queue = step.state.queues.get(job.queue)?;
            if queue.is_closed() {
                return Err(Error::Closed { queue: queue.name() });
            }
            if let Some(key) = &job.key {
                // A lone push has no earlier one, and is spared the map's allocation.
                let first = if jobs.len() == 1 {
                    index
                } else {
                    *first_with_key
                        .get_or_insert_with(FxHashMap::default)
                        .entry((job.queue, key))
                        .or_insert(index)
                };
                let duplicate = if first == index {
                    let mut holder = keys::holder(step.storage.reader(), job.queue, key, step.now)?;
                    if acks.iter().any(|ack| Some(ack.token.id) == holder && ack.waits_as.is_none())
                        && let Some((_, KeyHold::Unfinished)) =
                            keys::find(step.storage.reader(), job.queue, key)?
                    {
                        self.heirs.push(index);
                        holder = None;
                    }
                    holder.map(JobRef::Stored)
                } else {
                    Some(JobRef::New(first))
                };
                if let Some(duplicate) = duplicate {
                    self.duplicates.push((index, duplicate));
                    self.has_flows |= job.options.batch().is_some();
                    return Ok(());
                }
            }
            self.new_jobs += 1;
            self.has_flows |= job.options.flow.is_some();
            self.bytes += job.commit_bytes() - blob_bytes(&job.payload.bytes);
            self.has_blobs |= blob_bytes(&job.payload.bytes) > 0;
            if let Some(group) = &job.options.group {
                groups::prefetch_join(
                    step.storage.reader(),
                    queue,
                    Some(group),
                    job.options.effective_score(),
                )?;
            }
            if queue.bound.is_some() && job.options.prerequisites().is_empty() {
                match self.shares.iter_mut().rfind(|(queue, _)| *queue == job.queue) {
                    Some((_, share)) => *share += 1,
                    None => self.shares.push((job.queue, 1)),
                }
            }
            Ok(())
        })
    }
}

/// A queue that has no room now for its share of the jobs.
#[inline]
fn find_full_queue(
    step: &StepContext,
    turn: &Turn,
    shares: &[(QueueId, usize)],
) -> Result<Option<(QueueId, usize)>> {
    let mut full = None;
    for &(id, jobs) in shares {
        let queue = step.queue(id)?;
        match queue.bound {
            Some(max) if jobs > max => return Err(Error::BatchTooLarge { queue: queue.name(), jobs, max }),
            _ if !turn.has_room(queue, step.storage.trees(), jobs) => full = Some((id, jobs)),
            _ => {}
        }
    }
    Ok(full)
}

/// What a push does when the queue is full.
fn wait_or_refuse<T>(step: &mut StepContext, turn: &mut Turn, id: QueueId, jobs: usize) -> Result<Step<T>> {
    let queue = step.queue(id)?;
    match queue.bound {
        Some(max) if !(step.may_sleep || turn.waits_elsewhere && queue.stopped) => {
            Err(Error::Full { queue: queue.name(), max, wanted: RoomWanted { queue: id, jobs } })
        }
        _ if queue.stopped => Err(Error::Stopped { queue: queue.name() }),
        _ => turn.wait(step, id, jobs),
    }
}
