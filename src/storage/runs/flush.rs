//! A checkpoint's two moments under the store's mutex: the cut, which freezes the memtables and
//! collects what the index must learn, and the install of each memtable's runs.

use std::ops::Range;
use std::sync::Arc;

use super::memtable::{Entries, Frozen};
use super::pack::NewRun;
use super::run::{Run, RunKey};
use super::tree::Tree;
use super::trees::Trees;
use crate::storage::data::run_body::{Slot, Slots};
use crate::storage::entry::{CounterValues, Key, Space, TreeId};
use crate::storage::stored::EntryView;

/// How the trees differ from the index.
#[derive(Default)]
pub(in crate::storage) struct IndexChanges {
    /// New and changed runs.
    pub runs: Vec<(TreeId, Run)>,
    pub dropped: Vec<RunKey>,
    pub counters: Vec<(Space, CounterValues)>,
}

/// A tree's memtable as a cut found it.
pub(in crate::storage) struct CutMemtable {
    pub tree: TreeId,
    pub entries: Arc<Entries>,
    /// How many puts into the tree the ended journal has.
    pub puts: u32,
    /// How many layers of all trees have stretches of kept journals, apart from one of its own tree.
    pub other_kept_layers: usize,
}

impl CutMemtable {
    pub fn part(&self, indexes: Range<usize>) -> impl Slots {
        Part { memtable: self, indexes }
    }
}

struct Part<'a> {
    memtable: &'a CutMemtable,
    indexes: Range<usize>,
}

impl Slots for Part<'_> {
    fn tree(&self) -> TreeId {
        self.memtable.tree
    }

    fn len(&self) -> usize {
        self.indexes.len()
    }

    fn key(&self, slot: Slot) -> Key {
        self.memtable.entries[self.indexes.start + slot].0
    }

    #[inline(always)]
    fn view(&self, slot: Slot) -> EntryView<'_> {
        self.memtable.entries[self.indexes.start + slot].1.view()
    }
}

impl Trees {
    /// Freezes the memtables. Once their runs are added to the changes, those describe this moment.
    pub(in crate::storage) fn cut(&mut self) -> (Vec<CutMemtable>, IndexChanges) {
        let mut frozen = Vec::new();
        let mut changes =
            IndexChanges { dropped: std::mem::take(&mut self.dropped), ..IndexChanges::default() };
        let kept_layers_of = |tree: &Tree| tree.layers.iter().filter(|layer| layer.has_stretches).count();
        let kept_layers: usize = self.by_id.values().map(kept_layers_of).sum();
        self.by_id.retain(|tree| {
            assert!(tree.frozen.is_none(), "the last checkpoint is installed");
            tree.frozen = tree.memtable.freeze().map(Box::new);
            frozen.extend(tree.frozen.as_ref().map(|memtable| CutMemtable {
                tree: tree.id,
                entries: memtable.entries.clone(),
                puts: memtable.puts,
                other_kept_layers: kept_layers - kept_layers_of(tree).min(1),
            }));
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
        self.cache.share_buffers_again();
        (frozen, changes)
    }

    /// Puts the runs of a frozen memtable in its place. The caller frees what they were made of outside the mutex.
    pub(in crate::storage) fn install_flushed(&mut self, cut: &CutMemtable, runs: &[NewRun]) {
        let frozen = self.by_id.get_mut(cut.tree).and_then(|tree| tree.take_frozen());
        // If the tree was cleared meanwhile, none of it is live.
        let next_gone = |from| frozen.as_ref().map_or(Some(from), |frozen| frozen.removed.next_removed(from));
        let mut start = 0;
        self.install(cut.tree, runs, |run, _| {
            let (entries, end) = (cut.part(start..start + run.slots()), start + run.slots());
            for index in std::iter::successors(next_gone(start), |index| next_gone(index + 1))
                .take_while(|&index| index < end)
            {
                run.mark_removed(&entries, index - start);
            }
            start = end;
        });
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
