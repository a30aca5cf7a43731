//! Pushes and acks, in any number and in one commit.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cycles::JobRef;
use super::done::{complete, complete_row};
use super::links::LinkPlan;
use super::moves;
use super::prefetch::{self, Goal};
use super::{shedding, tally};
use crate::engine::policy::{groups, keys};
use crate::engine::runtime::context::{Changes, QueueEdit, StepContext};
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::runtime::turn::Turn;
use crate::engine::state::layout::{TreeKind, blob_bytes};
use crate::model::{
    Ack, Error, EventKind, FlowMarks, Hold, JobId, JobOptions, KeyHold, LINK_BYTES, NewJob, PushResults,
    Pushed, QueueId, Record, Result, RoomWanted, ShapeNo, ShapeRole, UniqueKey, Wait,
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
    let mut results = PushResults::new();
    shedding::making_room(engine, wait.is_patient() || !acks.is_empty(), || {
        engine.run_in_turn(backoff, wait, |step, turn| commit_step(step, turn, jobs, acks, &mut results))
    })?;
    Ok(results)
}

/// Everything that can refuse the commit comes before its first change. Once it is done, `results` has the answers.
pub(super) fn commit_step(
    step: &mut StepContext,
    turn: &mut Turn,
    jobs: &[NewJob],
    acks: &[Ack],
    results: &mut PushResults,
) -> Result<Step<()>> {
    if let Some(earlier) = step.earlier_answer()? {
        *results = earlier;
        return Ok(Step::Done(()));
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
        prefetch::for_claims(changes, acks, |ack| (ack.token, goal(ack)))?;

        for NewJob { queue, key, .. } in plan.heirs.iter().map(|&index| &jobs[index]) {
            key.iter().try_for_each(|key| changes.queue(*queue)?.keys().remove(key))?;
        }
        if !jobs.is_empty() {
            add_jobs(changes, jobs, &shapes, &plan.duplicates, links.as_deref(), results)?;
        }
        if let Some(links) = &links {
            links.apply(changes, jobs, results)?;
        }
        if !acks.is_empty() {
            apply_acks(changes, acks, &shapes[jobs.len()..])?;
        }
        changes.keep_copy_of(results).map(Step::Done)
    })
}

#[inline(never)]
fn add_jobs(
    changes: &mut Changes,
    jobs: &[NewJob],
    shapes: &[ShapeNo],
    mut duplicates: &[(usize, JobRef)],
    links: Option<&LinkPlan>,
    results: &mut PushResults,
) -> Result<()> {
    results.clear();
    results.reserve(jobs.len());
    let mut index = 0;
    for of_queue in jobs.chunk_by(|a, b| a.queue == b.queue) {
        let (mut edit, mut added) = (changes.queue(of_queue[0].queue)?, 0);
        for NewJob { payload, options, key, .. } in of_queue {
            let pushed = match duplicates {
                [(at, holder), rest @ ..] if *at == index => {
                    duplicates = rest;
                    Pushed::Duplicate(holder.id(results))
                }
                _ => {
                    added += 1;
                    let flow = links.map(|links| links.marks(index, options));
                    Pushed::New(add_uncounted(
                        &mut edit,
                        &payload.bytes,
                        shapes[index],
                        options,
                        key.as_ref(),
                        flow,
                    )?)
                }
            };
            results.push(pushed);
            index += 1;
        }
        if added > 0 {
            tally::count(&mut edit, EventKind::Pushed, added);
        }
    }
    Ok(())
}

/// `shapes` has one for each result.
#[inline(always)]
fn apply_acks(changes: &mut Changes, acks: &[Ack], shapes: &[ShapeNo]) -> Result<()> {
    let (mut shapes, is_plain) =
        (shapes.iter().copied(), |ack: &Ack| ack.result.is_none() && ack.waits_as.is_none());
    for row in acks.chunk_by(|a, b| b.token.follows(a.token) && is_plain(a) && is_plain(b)) {
        let Ack { token, result, waits_as } = &row[0];
        let result = result.as_ref().and_then(|result| Some((&result.bytes, shapes.next()?)));
        match result {
            _ if waits_as.is_some() => {}
            Some(_) => complete(&mut changes.queue(token.queue)?, token.id, result)?,
            None => complete_row(&mut changes.queue(token.queue)?, token.id, row.len())?,
        }
    }
    Ok(())
}

/// Stores a job that has no key and is in no flow. The commit has an id for it.
pub(super) fn add_job(
    edit: &mut QueueEdit,
    payload: &[u8],
    shape: ShapeNo,
    options: &JobOptions,
) -> Result<JobId> {
    add_uncounted(edit, payload, shape, options, None, None)
        .inspect(|_| tally::count(edit, EventKind::Pushed, 1))
}

/// Its key, if it has one, is free.
#[inline(always)]
fn add_uncounted(
    edit: &mut QueueEdit,
    payload: &[u8],
    shape: ShapeNo,
    options: &JobOptions,
    key: Option<&UniqueKey>,
    flow: Option<FlowMarks>,
) -> Result<JobId> {
    let id = JobId(edit.commit.take_id());
    let mut record = Record::new(options, shape, edit.now.wall());
    tally::tell_of_move(edit, EventKind::Pushed, id);
    let mut kind = if record.due.is_some() { TreeKind::Scheduled } else { TreeKind::Ready };
    if let Some(key) = key
        && let Some(link) = edit.keys().take(key, id, options.hold)?
    {
        record.details.key = Some(link);
        record.details.key_until_start = options.hold == Hold::UntilStarted;
    }
    if let Some(flow) = flow.filter(|flow| !flow.is_none()) {
        record.details.flow = flow;
        if flow.prerequisites > 0 {
            (record.details.flow.not_before, kind) = (record.due.take(), TreeKind::Waiting);
            tally::event(edit, EventKind::Waited, id);
        }
    }
    moves::add(edit, id, &record, kind, payload).map(|()| id)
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
