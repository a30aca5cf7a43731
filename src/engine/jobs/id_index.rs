//! Removing the [index entries](crate::engine::policy::id_index) of blocks of ids that hold no job any more.

use rustc_hash::FxHashSet;

use super::prefetch;
use crate::engine::policy::id_index::{block_of, listed_trees};
use crate::engine::runtime::engine::Engine;
use crate::engine::state::layout::ID_INDEX;
use crate::model::{Error, JobId, Result};
use crate::storage::{Key, Reservation, TreesSnapshot};

const MIN_GROWTH: u64 = 1024;
const SLICE_ENTRIES: usize = 1024;

/// A sweep reads every listed job, so it waits until there are more entries than that to gain.
pub(crate) fn sweep_if_worthwhile(engine: &Engine) -> Result<()> {
    let due = engine.in_memory(|trees, state| {
        let entries = trees.len(ID_INDEX);
        let is_worthwhile = entries >= 2 * state.id_index_sweeps.entries_left + MIN_GROWTH
            && entries > listed_trees(trees).map(|tree| trees.len(tree)).sum();
        is_worthwhile.then(|| state.id_index_sweeps.under_way.clone())
    });
    let Some(under_way) = due.flatten() else { return Ok(()) };
    under_way.try_lock().map_or(Ok(()), |_sweeping| sweep(engine))
}

/// Sweeps, and lets no other sweep begin until `compact` has returned.
pub(crate) fn sweep_before(engine: &Engine, compact: impl FnOnce() -> Result<()>) -> Result<()> {
    let under_way = engine.in_memory(|_, state| state.id_index_sweeps.under_way.clone());
    let _sweeping = under_way.as_ref().map(|under_way| under_way.lock());
    sweep(engine).and_then(|()| compact())
}

fn sweep(engine: &Engine) -> Result<()> {
    let moment = engine.read(|storage, state| {
        // Also if this sweep fails, so that the next is not tried at once.
        state.id_index_sweeps.entries_left = storage.trees().len(ID_INDEX);
        let moment = || {
            (TreesSnapshot::of(storage), block_of(JobId(storage.next_id())), state.id_index_sweeps.old_ids)
        };
        // An import brings old ids all the time.
        Ok((storage.trees().len(ID_INDEX) > 0 && !state.is_importing).then(moment))
    })?;
    let Some((mut trees, open_block, old_ids)) = moment else { return Ok(()) };
    let mut in_use = FxHashSet::default();
    for tree in Vec::from_iter(listed_trees(&trees)) {
        trees.for_each(tree, |_, key, _| {
            in_use.insert(block_of(JobId(key.id)));
            Ok::<_, Error>(())
        })?;
    }
    let mut from = Key::MIN;
    loop {
        let page = trees.scan(ID_INDEX, from, SLICE_ENTRIES)?;
        let Some((last, _)) = page.last() else { return Ok(()) };
        from = last.successor();
        let is_stale = |key: &Key| key.rank < open_block && !in_use.contains(&key.rank);
        remove(engine, &Vec::from_iter(page.iter().map(|(key, _)| *key).filter(is_stale)), old_ids)?;
    }
}

fn remove(engine: &Engine, keys: &[Key], old_ids: u64) -> Result<()> {
    engine.step(|step| {
        if step.state.id_index_sweeps.old_ids != old_ids {
            return Ok(());
        }
        // Another sweep may have removed some.
        let mut present = Vec::new();
        prefetch::each(keys.iter(), |&key| {
            step.storage.reader().head(ID_INDEX, key).map(|head| present.extend(head.map(|_| key)))
        })?;
        step.commit(Reservation::FOR_MOVES, |changes| {
            present.iter().try_for_each(|&key| changes.commit.remove(ID_INDEX, key))
        })?;
        step.state.id_index_sweeps.entries_left = step.storage.trees().len(ID_INDEX);
        Ok(())
    })
}
