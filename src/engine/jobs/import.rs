//! Making an import whole or absent. It takes many commits, so its first stores a mark and its last removes it.
//! An open that finds the mark removes all that came after it.

use super::queues;
use crate::engine::runtime::engine::Engine;
use crate::engine::state::layout::{
    FLOW_TREES, IMPORTED_FROM, OUTCOME_CHANGES, QUEUES_MADE, STORE_SPACE, TreeKind,
};
use crate::model::{Error, QueueId, Result};
use crate::storage::{CounterValues, Reservation, TreeId};

/// From the counters of the store's space. `None` unless an import is unfinished.
pub(crate) fn first_imported_queue(counters: CounterValues) -> Option<QueueId> {
    counters[usize::from(IMPORTED_FROM)].try_into().ok().filter(|&number| number > 0).map(QueueId)
}

/// Ids are kept, so the store must have no jobs whose ids could collide.
pub(crate) fn begin(engine: &Engine) -> Result<()> {
    engine.step(|step| {
        if step.state.is_importing {
            return Err(Error::Importing);
        } else if step.storage.trees().tree_ids().any(holds_data) {
            return Err(Error::not_empty());
        }
        step.commit(Reservation::FOR_MOVES, |changes| {
            let made = changes.commit.trees().counters(STORE_SPACE)[usize::from(QUEUES_MADE)];
            changes.commit.count(STORE_SPACE, IMPORTED_FROM, made as i64 + 1);
            Ok(())
        })?;
        step.state.is_importing = true;
        Ok(())
    })
}

/// Pushes are refused for as long as the mark is stored, since an open would remove them.
pub(crate) fn end(engine: &Engine) -> Result<()> {
    engine.step(|step| {
        step.commit(Reservation::FOR_MOVES, |changes| {
            let mark = changes.commit.trees().counters(STORE_SPACE)[usize::from(IMPORTED_FROM)];
            changes.commit.count(STORE_SPACE, IMPORTED_FROM, -(mark as i64));
            Ok(())
        })?;
        step.state.is_importing = false;
        // An import holds back the outcomes in its flows.
        step.state.flows.has_outcome_changes = step.storage.trees().len(OUTCOME_CHANGES) > 0;
        for id in
            Vec::from_iter(step.state.queues.iter().filter(|queue| queue.is_importing).map(|queue| queue.id))
        {
            step.state.queues.touch(id)?.is_importing = false;
            step.state.wake_everyone_on(id);
        }
        Ok(())
    })
}

/// Removes the flows, of which the store had none before, and the queues that were being imported.
pub(crate) fn undo(engine: &Engine) -> Result<()> {
    let names = engine.step(|step| {
        let spaces = Vec::from_iter(step.state.flows.batches().map(|(_, batch)| batch.space));
        if FLOW_TREES.iter().any(|&tree| step.storage.trees().len(tree) > 0) {
            step.commit(Reservation::to_drain(spaces.len() * size_of::<u64>()), |changes| {
                spaces.into_iter().for_each(|space| changes.commit.drop_space(space));
                FLOW_TREES.into_iter().for_each(|tree| changes.commit.clear(tree));
                *changes.flows = Default::default();
                Ok(())
            })?;
        }
        Ok(Vec::from_iter(
            step.state.queues.iter().filter(|queue| queue.is_importing).map(|queue| queue.name()),
        ))
    })?;
    names.iter().try_for_each(|name| queues::delete(engine, name).map(drop))?;
    end(engine)
}

/// Undoes an import whose process has died.
pub(crate) fn recover(engine: &Engine) -> Result<()> {
    let was_importing = engine.step(|step| {
        let Some(first) = first_imported_queue(step.storage.trees().counters(STORE_SPACE)) else {
            return Ok(false);
        };
        for id in Vec::from_iter(step.state.queues.iter().map(|queue| queue.id).filter(|id| *id >= first)) {
            step.state.queues.touch(id)?.is_importing = true;
        }
        step.state.is_importing = true;
        Ok(true)
    })?;
    if was_importing { undo(engine) } else { Ok(()) }
}

fn holds_data(tree: TreeId) -> bool {
    let is_setting =
        |kind| matches!(kind, TreeKind::Groups | TreeKind::GroupRules | TreeKind::Shapes | TreeKind::History);
    FLOW_TREES.contains(&tree) || TreeKind::of_tree(tree).is_some_and(|kind| !is_setting(kind))
}
