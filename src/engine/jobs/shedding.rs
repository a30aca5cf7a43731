//! Making room on a full disk, by removing the completed jobs that are kept only by default.
//!
//! Without this a store that was drained could refuse pushes for good: a thousand large jobs, or the members of a
//! batch, can take all of a small disk. Results, failures and what a dependent needs all stay.

use super::{batches, eviction};
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::state::flows::BatchState;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::queue::QueueState;
use crate::model::{Error, JobChange, Record, Result, Retention, Wait};
use crate::storage::{Reservation, Trees};

/// Fewer bytes of jobs are not worth removing, since the store keeps more than that in reserve.
const MIN_BYTES: u64 = 1 << 20;

/// The most that one call waits for. Each frees two data files' worth, so these can free a whole cap.
const SQUEEZES: u32 = 128;

/// Makes a call that adds data. If the disk is full, it frees what it can and calls again.
#[inline(always)]
pub(super) fn making_room<T>(
    engine: &Engine,
    may_wait: bool,
    mut call: impl FnMut() -> Result<T>,
) -> Result<T> {
    let (mut has_compacted, mut patience) = (false, SQUEEZES);
    loop {
        match call() {
            Err(error @ Error::DiskFull { .. }) if engine.database.is_held_by_cap() => {
                squeeze(engine, &mut patience)?.then_some(()).ok_or(error)?
            }
            Err(Error::DiskFull { .. }) if free_space(engine, may_wait, &mut has_compacted)? => {}
            outcome => return outcome,
        }
    }
}

/// The jobs that a cap admits always fit it, so what fills it is garbage. Returns whether the call is worth making again.
#[cold]
fn squeeze(engine: &Engine, patience: &mut u32) -> Result<bool> {
    if engine.caller.is_non_blocking {
        return Err(Error::WouldBlock);
    }
    // One that frees nothing counts for more, but is not the last: the checkpoint thread may have been first.
    *patience = patience.saturating_sub(if engine.database.squeeze()? { 1 } else { SQUEEZES / 4 });
    Ok(*patience > 0)
}

/// Like [`squeeze`], for a disk that is really full.
#[cold]
fn free_space(engine: &Engine, may_wait: bool, has_compacted: &mut bool) -> Result<bool> {
    let has_shed = shed_members(engine)? | shed_completed(engine)?;
    // The checkpoint thread may give their space back first, which leaves nothing to reclaim.
    if has_shed || !*has_compacted {
        *has_compacted = engine.database.reclaim_space(may_wait && !engine.caller.is_non_blocking)?;
        return Ok(has_shed || *has_compacted);
    }
    Ok(false)
}

fn has_default_retention(queue: &QueueState) -> bool {
    queue.settings.keep_completed == Retention::OF_COMPLETED
}

/// Returns whether there were any to remove, as the next function does.
#[cold]
fn shed_completed(engine: &Engine) -> Result<bool> {
    let queues = engine.read(|storage, state| {
        let bytes = |queue: &QueueState| storage.trees().bytes(queue.id.tree(TreeKind::Completed));
        let queues = Vec::from_iter(
            state.queues.iter().filter(|queue| has_default_retention(queue) && bytes(queue) > 0),
        );
        let is_worthwhile = queues.iter().map(|queue| bytes(queue)).sum::<u64>() >= MIN_BYTES;
        Ok(Vec::from_iter(queues.iter().map(|queue| queue.id).filter(|_| is_worthwhile)))
    })?;
    queues.iter().try_for_each(|&queue| {
        engine.run(Wait::Never, |step| {
            step.edit(queue, Reservation::FOR_MOVES, |edit| {
                while !edit.commit.is_full()
                    && eviction::evict_oldest(edit, TreeKind::Completed, usize::MAX)? > 0
                {}
                Ok(Step::until(edit.first(TreeKind::Completed).is_none()))
            })
        })
    })?;
    Ok(!queues.is_empty())
}

#[cold]
fn shed_members(engine: &Engine) -> Result<bool> {
    let completed = |trees: &Trees, batch: &BatchState| batch.stored_counts(trees).completed;
    let batches = engine.read(|storage, state| {
        // Every refused push comes here, so the members that had to stay are read again only once many have joined them.
        let is_worthwhile = |batch: &BatchState| {
            batch.node.pins == 0
                && completed(storage.trees(), batch)
                    > batch.left_after_shedding + batch.left_after_shedding / 8
        };
        Ok(Vec::from_iter(state.flows.batches().filter(|(_, batch)| is_worthwhile(batch)).map(|(id, _)| id)))
    })?;
    let is_dispensable = |queue: &QueueState, record: &Record| {
        has_default_retention(queue) && record.details.result_bytes.is_none()
    };
    for &id in &batches {
        batches::change_members(engine, id, &[TreeKind::HeldCompleted], &JobChange::Purge, is_dispensable)?;
        engine.in_memory(|trees, state| {
            state.flows.batch_mut(id).map(|batch| batch.left_after_shedding = completed(trees, batch))
        });
    }
    Ok(!batches.is_empty())
}
