//! What a commit of pushes and acks will store, found before its first change. All that can refuse it happens here.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cycles::JobRef;
use super::links::LinkPlan;
use super::room::Shares;
use super::updates::{self, Successors, Update};
use super::{prefetch, repeats};
use crate::engine::policy::{groups, keys};
use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::step::Step;
use crate::engine::runtime::turn::Turn;
use crate::engine::state::layout::{TreeKind, blob_bytes};
use crate::engine::state::queue::QueueState;
use crate::engine::state::record_layout::record_at;
use crate::model::{
    Ack, Error, KeyEntry, KeyHold, LINK_BYTES, NewJob, OnDuplicate, Result, Room, ShapeNo, ShapeRole,
};
use crate::storage::{Key, MAX_INLINE_BYTES, Reservation, Trees};

/// The plan for bare pushes of one shape to one queue that has room, and for bare acks. That is most commits.
#[derive(Clone, Copy)]
pub(super) struct BarePlan {
    pub shape: ShapeNo,
    pub reservation: Reservation,
}

impl BarePlan {
    /// `None` if the commit needs a [`PushPlan`], which also says why it is refused.
    #[inline(always)]
    pub fn of(step: &StepContext, turn: &Turn, jobs: &[NewJob], acks: &[Ack]) -> Option<Self> {
        let mut bytes = 0;
        for ack in acks {
            bytes += Some(ack).filter(|ack| ack.is_bare())?.commit_bytes();
        }
        let Some(first) = jobs.first() else {
            return (bytes > 0)
                .then_some(Self { shape: ShapeNo::PLAIN, reservation: Reservation::to_drain(bytes) });
        };
        let queue = step.state.queues.get(first.queue).ok()?;
        let is_refused = queue.is_closed() || step.state.is_importing || step.storage.shortage().is_some();
        if is_refused
            || queue.is_capped(step.storage.trees()) && !has_room(queue, step.storage.trees(), turn, jobs)
        {
            return None;
        }
        let shape_of =
            |job: &NewJob| queue.shapes.number(ShapeRole::Pushed, &job.payload.encoding, &queue.settings);
        let mut shape = None;
        for job in jobs {
            let number = shape_of(job)?;
            let is_like_the_first = job.queue == first.queue && *shape.get_or_insert(number) == number;
            if !(is_like_the_first && job.is_bare() && job.payload.bytes.len() <= MAX_INLINE_BYTES) {
                return None;
            }
            bytes += job.commit_bytes();
        }
        Some(Self { shape: shape?, reservation: Reservation::to_grow(bytes).with_ids(jobs.len()) })
    }
}

#[inline(never)]
fn has_room(queue: &QueueState, trees: &Trees, turn: &Turn, jobs: &[NewJob]) -> bool {
    let room = Room::for_jobs(jobs);
    turn.cap_in_the_way(queue, trees, room).is_none()
        && (jobs.len() == 1 || queue.cap_below(trees, room).is_none())
}

#[derive(Default)]
pub(super) struct PushPlan {
    /// The pushes whose keys are taken, by their index and in order, each with the job that has its key.
    pub duplicates: SmallVec<[(usize, JobRef); 1]>,
    /// The pushes whose keys are held by jobs that the commit completes.
    pub heirs: Vec<usize>,
    pub links: Option<Box<LinkPlan>>,
    pub updates: Vec<Update>,
    pub successors: Successors,
    /// The duplicates that may come to one of those.
    may_update: Vec<usize>,
    /// One for each push, and then one for each of the acks' [values](Ack::values).
    pub shapes: SmallVec<[ShapeNo; 8]>,
    pub has_blobs: bool,
    new_jobs: usize,
    /// What they add to the journal.
    bytes: usize,
    has_flows: bool,
    shares: Shares,
}

impl PushPlan {
    /// Fills it in. It is done with the room that the commit needs.
    #[inline(always)]
    pub fn make(
        &mut self,
        step: &mut StepContext,
        turn: &mut Turn,
        jobs: &[NewJob],
        acks: &[Ack],
    ) -> Result<Step<Reservation>> {
        self.add_all(step, jobs, acks)?;
        if !self.may_update.is_empty() {
            self.add_updates(step, jobs)?;
        }
        if acks.is_empty() && !self.shares.is_empty() {
            match self.shares.admit(step, turn)? {
                Step::Done(()) => {}
                not_yet => return Ok(not_yet.map(|()| Reservation::NONE)),
            }
        }
        let waits = acks.iter().any(|ack| ack.waits_as().is_some());
        if self.has_flows || waits {
            let Some(links) = LinkPlan::new(step, jobs, &self.duplicates, &self.successors, acks)? else {
                return Ok(Step::Again);
            };
            self.bytes +=
                (usize::from(waits) * jobs.len() + links.guests.len() + 2 * links.new_successors.len())
                    * LINK_BYTES;
            self.links = Some(Box::new(links));
        }
        let mut bytes = self.bytes;
        for ack in acks {
            bytes +=
                ack.commit_bytes() - ack.values().map(|(_, value)| blob_bytes(&value.bytes)).sum::<usize>();
            if ack.repeat().is_some() {
                bytes += repeats::prefetch(step.storage.reader(), ack.token)? * LINK_BYTES;
            }
        }
        let reservation = match (self.new_jobs, step.storage.shortage()) {
            (0, _) if bytes == 0 => Reservation::NONE,
            (0, _) if acks.iter().all(|ack| ack.values().next().is_none()) => Reservation::to_drain(bytes),
            // A result needs space as a job does. But refusing it would undo finished work, so a
            // checkpoint that is merely held up is no reason to.
            (0, _) => Reservation::to_grow(bytes),
            (_, Some(shortage)) => return Err(shortage.clone()),
            _ if step.state.is_importing => return Err(Error::Importing),
            (new_jobs, None) => Reservation::to_grow(bytes).with_ids(new_jobs),
        };
        for job in jobs {
            self.shapes.push(step.admit_shape(job.queue, ShapeRole::Pushed, &job.payload.encoding)?);
        }
        for ack in acks {
            for (role, value) in ack.values() {
                self.shapes.push(step.admit_shape(ack.token.queue, role, &value.encoding)?);
            }
        }
        Ok(if self.shares.is_empty() || self.shares.make_room(step)? {
            Step::Done(reservation)
        } else {
            Step::Again
        })
    }

    /// Fails if a queue takes no pushes.
    #[inline]
    fn add_all(&mut self, step: &mut StepContext, jobs: &[NewJob], acks: &[Ack]) -> Result<()> {
        let mut first_with_key = None;
        prefetch::each(jobs.iter().enumerate(), |(index, job)| {
            let queue = step.state.queues.get(job.queue)?;
            if queue.is_closed() {
                return Err(unless_deleted(step, jobs, Error::Closed { queue: queue.name() }));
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
                let (mut duplicate, mut hint) = (Some(JobRef::New(first)), None);
                if first == index {
                    let mut entry = keys::taken(step.storage.reader(), job.queue, key, step.now)?;
                    if let Some(taken) = entry.filter(|_| !acks.is_empty())
                        && is_freed(step.storage.reader(), taken, acks)?
                    {
                        self.heirs.push(index);
                        entry = None;
                    }
                    (duplicate, hint) =
                        (entry.map(|entry| JobRef::Stored(entry.job)), entry.and_then(|entry| entry.hint));
                }
                if let Some(duplicate) = duplicate {
                    self.duplicates.push((index, duplicate));
                    match job.options.on_duplicate {
                        OnDuplicate::Keep => {}
                        OnDuplicate::IfMoreUrgent
                            if hint.is_some_and(|hint| hint.score <= job.options.effective_score()) => {}
                        _ => self.may_update.push(index),
                    }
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
            if queue.is_capped(step.storage.trees()) {
                self.shares.add(job);
            }
            Ok(())
        })
    }

    #[inline(never)]
    fn add_updates(&mut self, step: &mut StepContext, jobs: &[NewJob]) -> Result<()> {
        self.updates = updates::plan(step, jobs, &self.may_update, &self.duplicates, &mut self.successors)?;
        for update in &self.updates {
            let (job, queue) = (&jobs[update.push], step.queue(jobs[update.push].queue)?);
            // Each may make a successor, and rewrites the record of the holder.
            self.new_jobs += 1;
            self.bytes += 2 * job.commit_bytes() - job.payload.bytes.len() - blob_bytes(&job.payload.bytes)
                + LINK_BYTES;
            self.has_blobs |= blob_bytes(&job.payload.bytes) > 0;
            if queue.is_capped(step.storage.trees()) {
                self.shares.add_update(job, queue, update.replaced_bytes);
            }
        }
        Ok(())
    }

    /// Whether the payload of this push is written.
    pub fn stores(&self, push: usize) -> bool {
        self.duplicates.binary_search_by_key(&push, |(at, _)| *at).is_err()
            || self.updates.binary_search_by_key(&push, |update| update.push).is_ok()
    }
}

/// Whether one of the acks frees that key. It does not if the job goes on, or hands the key to a successor.
fn is_freed(trees: &mut Trees, KeyEntry { job, hold, .. }: KeyEntry, acks: &[Ack]) -> Result<bool> {
    let ends_it = |ack: &&Ack| ack.token.id == job && ack.sequel.is_none() && hold == KeyHold::Unfinished;
    let Some(queue) = acks.iter().find(ends_it).map(|ack| ack.token.queue) else { return Ok(false) };
    let record = record_at(trees, queue.tree(TreeKind::Running), Key::by_id(job.0))?.unwrap_or_default();
    Ok(keys::successor(trees, queue, job, &record)?.is_none())
}

/// Of all reasons to refuse a commit, a deleted queue comes first on every backend.
#[cold]
pub(super) fn unless_deleted(step: &StepContext, jobs: &[NewJob], refusal: Error) -> Error {
    jobs.iter().find_map(|job| step.queue(job.queue).err()).unwrap_or(refusal)
}
