//! A checkpoint's two moments under the store's mutex: the cut, which freezes the memtables and
//! collects what the index must learn, and the install of each memtable's runs.

use std::sync::Arc;

use super::memtable::{Entries, Frozen};
use super::pack::Packed;
use super::run::{Run, RunKey};
use super::tree::Tree;
use super::trees::Trees;
use crate::storage::entry::{CounterValues, Space, TreeId};

/// How the trees differ from the index.
#[derive(Default)]
pub(in crate::storage) struct IndexChanges {
    /// New and changed runs.
    pub runs: Vec<(TreeId, Run)>,
    pub dropped: Vec<RunKey>,
    pub counters: Vec<(Space, CounterValues)>,
}

impl Trees {
    /// Freezes the memtables. Once their runs are added to the changes, those describe this moment.
    pub(in crate::storage) fn cut(&mut self) -> (Vec<(TreeId, Arc<Entries>)>, IndexChanges) {
        let mut frozen = Vec::new();
        let mut changes =
            IndexChanges { dropped: std::mem::take(&mut self.dropped), ..IndexChanges::default() };
        self.by_id.retain(|tree| {
            assert!(tree.frozen.is_none(), "the last checkpoint is installed");
            tree.frozen = tree.memtable.freeze().map(Box::new);
            frozen.extend(tree.frozen.as_ref().map(|memtable| (tree.id, memtable.entries.clone())));
            tree.collect_changes(&mut changes);
            tree.len > 0
        });
        self.counters.retain(|space, counters| {
            if std::mem::take(&mut counters.dirty) {
                changes.counters.push((Space(space), counters.values));
            }
            counters.values != CounterValues::default()
        });
        (self.memtable_bytes, self.garbage_bytes) = (0, 0);
        (frozen, changes)
    }

    /// Puts the runs of a frozen memtable in its place. `packed` keeps the bodies that are not
    /// cached, so that the caller frees them outside the mutex.
    pub(in crate::storage) fn install_flushed(&mut self, id: TreeId, packed: &[Packed]) {
        // If the tree was cleared meanwhile, none of it is live.
        let frozen = self.by_id.get_mut(id).and_then(|tree| tree.take_frozen());
        let mut indexes = 0..;
        let is_live = || {
            frozen.as_ref().zip(indexes.next()).is_some_and(|(frozen, index)| !frozen.removed.contains(index))
        };
        self.install(id, packed, is_live);
    }

    /// Adds a run from the index. They arrive in order of their numbers.
    pub(in crate::storage) fn restore(&mut self, id: TreeId, run: Run) {
        let (tree, is_sparse) = (self.by_id.get_or_make(id), run.is_sparse(id));
        let place = tree.place(run);
        if is_sparse {
            tree.sparse.insert(place);
        }
    }
}

impl Tree {
    fn collect_changes(&mut self, changes: &mut IndexChanges) {
        changes.dropped.append(&mut self.dropped);
        for place in std::mem::take(&mut self.changed) {
            let Some((layer, index)) = self.find_run(place) else { continue };
            let run = &mut self.layers[layer].runs[index];
            if std::mem::take(&mut run.dirty) {
                changes.runs.push((self.id, run.clone()));
            }
            if run.is_sparse(self.id) {
                self.sparse.insert(place);
            }
        }
    }

    fn take_frozen(&mut self) -> Option<Box<Frozen>> {
        let frozen = self.frozen.take()?;
        self.len -= frozen.len;
        self.size -= frozen.size;
        Some(frozen)
    }
}
