//! Clearing, purging and retrying many jobs, a slice for each commit.

use std::time::Duration;

use super::by_id::{self, Found};
use super::moves;
use super::prefetch::{self, Goal};
use crate::engine::policy::flows;
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::state::layout::{IN_BACKOFF, TreeKind};
use crate::engine::state::record_layout::decode_record;
use crate::engine::state::sweeps::SweepNo;
use crate::model::{BulkChange, Changed, JobChange, JobId, QueueId, Record, Result, State, Timestamp, Wait};
use crate::storage::{Key, Reservation};

const SLICE_JOBS: usize = 512;

/// Jobs that wait for others are retried last. Otherwise one that runs whatever the outcome of its prerequisite
/// would be released at once, before that is retried too.
pub(super) const RETRY_PASSES: [fn(&Record) -> bool; 2] =
    [|record| record.details.flow.prerequisites == 0, |record| record.details.flow.prerequisites > 0];

pub(crate) fn change_all(engine: &Engine, queue: QueueId, change: BulkChange) -> Result<Changed> {
    change.check()?;
    let (states, min_age, change) = match change {
        BulkChange::Clear => match clear_unread(engine, queue)? {
            Some(jobs) => return Ok(Changed { jobs, ..Changed::default() }),
            // Scheduled first, so that a job promoted meanwhile is still met.
            None => (vec![State::Scheduled, State::Ready], Duration::ZERO, JobChange::Purge),
        },
        BulkChange::Purge { state, min_age } => (vec![state], min_age, JobChange::Purge),
        BulkChange::Retry { state, min_age } => (vec![state], min_age, JobChange::Retry),
    };
    // An age of zero means all, also if the wall clock has gone back since.
    let cutoff = if min_age.is_zero() { Timestamp::MAX } else { engine.clock.wall().minus(min_age) };
    let (sweep, mut changed) = (Sweep::begin(engine, queue, &states, cutoff)?, Changed::default());
    let is_ordered = matches!(change, JobChange::Retry)
        && engine.read(|storage, _| Ok(flows::are_in_use(storage.trees())))?;
    let one_pass: [fn(&Record) -> bool; 1] = [|_| true];
    for is_wanted in if is_ordered { &RETRY_PASSES[..] } else { &one_pass } {
        // Held jobs first: they are the prerequisites, and changing one job can move others out of their tree.
        for &kind in states.iter().flat_map(|&state| TreeKind::holding(state).iter().rev()) {
            sweep.visit(kind, is_wanted, |edit, found| by_id::apply(edit, found, &change, &mut changed))?;
        }
    }
    Ok(changed)
}

/// Removes the jobs of all states one by one, whoever needs them.
pub(super) fn remove_all(engine: &Engine, queue: QueueId) -> Result<()> {
    let remove = |edit: &mut QueueEdit, Found { kind, key, .. }| {
        let is_read = prefetch::for_move(edit, kind, key, Goal::Requeued)?;
        if is_read {
            let job = moves::leave(edit, kind, key)?;
            moves::discard(edit, job, State::Cancelled)?;
        }
        Ok(is_read)
    };
    let sweep = Sweep::begin(engine, queue, State::ALL, Timestamp::MAX)?;
    TreeKind::JOBS.into_iter().try_for_each(|kind| sweep.visit(kind, |_| true, remove))
}

/// Drops the ready and scheduled trees in one commit. `None` if their jobs may hold keys or places, have successors, or be in
/// flows, which must hear of each.
fn clear_unread(engine: &Engine, queue: QueueId) -> Result<Option<u64>> {
    engine.step(|step| {
        if step.queue(queue)?.count(step.storage.trees(), TreeKind::Keys) > 0
            || step.queue(queue)?.count(step.storage.trees(), TreeKind::Waiting) > 0
            || flows::are_in_use(step.storage.trees())
            || !step.queue(queue)?.kept_places.is_empty()
        {
            return Ok(None);
        }
        step.edit(queue, Reservation::FOR_MOVES, |edit| {
            let jobs = edit.queue.len(edit.commit.trees()) as u64;
            edit.commit.clear(edit.tree(TreeKind::Ready));
            edit.commit.clear(edit.tree(TreeKind::Scheduled));
            edit.commit.clear(edit.tree(TreeKind::Charged));
            let in_backoff = edit.commit.trees().counters(queue.space())[usize::from(IN_BACKOFF)];
            edit.commit.count(queue.space(), IN_BACKOFF, -(in_backoff as i64));
            edit.events.job_ended(None);
            edit.queue.waiters.senders.values().for_each(|sender| sender.wake());
            Ok(Some(jobs))
        })
    })
}

/// A walk over the jobs that were in some states when it began, and had been since `cutoff`.
struct Sweep<'a> {
    engine: &'a Engine,
    queue: QueueId,
    number: SweepNo,
    first_new_id: u64,
    cutoff: Timestamp,
}

impl<'a> Sweep<'a> {
    fn begin(engine: &'a Engine, queue: QueueId, states: &[State], cutoff: Timestamp) -> Result<Self> {
        engine
            .read(|storage, state| {
                let number = state.queues.touch(queue)?.sweeps.begin(states);
                Ok((number, storage.next_id()))
            })
            .map(|(number, first_new_id)| Self { engine, queue, number, first_new_id, cutoff })
    }

    /// `change` returns false if the commit must end first.
    fn visit(
        &self,
        kind: TreeKind,
        is_wanted: impl Fn(&Record) -> bool,
        mut change: impl FnMut(&mut QueueEdit, Found) -> Result<bool>,
    ) -> Result<()> {
        let (queue, Some(state)) = (self.queue, kind.state()) else { return Ok(()) };
        let (tree, is_by_time, mut from) = (queue.tree(kind), TreeKind::FINISHED.contains(&kind), Key::MIN);
        // Jobs keep landing at the end of a finished tree. Stopping after as many as there were at the start keeps
        // them from prolonging the sweep for ever.
        let mut left = self
            .engine
            .read(|storage, _| Ok(if is_by_time { storage.trees().len(tree) } else { u64::MAX }))?;
        self.engine.run(Wait::Never, |step| {
            step.edit(queue, Reservation::FOR_MOVES, |edit| {
                let page = edit.commit.reader().scan(tree, from, SLICE_JOBS)?;
                for &(key, ref value) in &page {
                    let record = decode_record(edit.commit.trees(), key, &value.head)?;
                    let is_old = record.updated <= self.cutoff;
                    if left == 0 || is_by_time && !is_old {
                        return Ok(Step::Done(()));
                    }
                    let was_there = key.id < self.first_new_id
                        && !edit.queue.sweeps.has_arrived(self.number, JobId(key.id));
                    if edit.commit.is_full()
                        || is_old
                            && was_there
                            && is_wanted(&record)
                            && !change(edit, Found { queue, kind, state, key })?
                    {
                        break;
                    }
                    (from, left) = (key.successor(), left - 1);
                }
                Ok(Step::until(page.is_empty()))
            })
        })
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        self.engine.in_memory(|_, state| {
            state.queues.get_mut(self.queue).map(|queue| queue.sweeps.end(self.number))
        });
    }
}
