//! Writing the live entries of some runs again as new runs: to merge layers, to pack sparse runs
//! together, or to empty a data file.
//!
//! It is planned and installed under the store's mutex, and carried out in between without it. It
//! changes no entry, so it needs no journaling: the next checkpoint tells the index.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::layer::LayerNo;
use super::pack::{NewRun, Packer};
use super::run::Run;
use super::tree::Tree;
use super::trees::Trees;
use crate::model::Result;
use crate::storage::data::appender::Append;
use crate::storage::data::files::DataFiles;
use crate::storage::data::run_body::{RunBody, Slot, Slots};
use crate::storage::data::run_cache::RunCache;
use crate::storage::entry::{Key, Size, TreeId};
use crate::storage::extent::FileNo;

pub(in crate::storage) struct Rewrite {
    tree: TreeId,
    /// As they were when it was planned.
    inputs: Vec<(LayerNo, Run)>,
    /// One for each input. `None` if it is still to be read.
    bodies: Vec<Option<Arc<RunBody>>>,
    /// Entries above this stay where they are.
    until: Key,
    /// Blobs in these files are copied too.
    leaving: Vec<FileNo>,
}

/// A rewrite whose runs are written.
pub(in crate::storage) struct Rewritten {
    tree: TreeId,
    inputs: Vec<(LayerNo, Run, Arc<RunBody>)>,
    until: Key,
    /// The input and slot of each entry in `packed`.
    origins: Vec<(Key, usize, Slot)>,
    packed: Vec<NewRun>,
}

impl Rewrite {
    pub(super) fn new(tree: TreeId, inputs: Vec<(LayerNo, Run)>, until: Key, cache: &mut RunCache) -> Self {
        let bodies = inputs.iter().map(|(_, run)| cache.cached(tree, run.extent)).collect();
        Self { tree, inputs, bodies, until, leaving: Vec::new() }
    }

    pub(super) fn leaving(self, files: &[FileNo]) -> Self {
        Self { leaving: files.to_vec(), ..self }
    }

    /// The most that it will write.
    pub fn bytes(&self) -> u64 {
        let bytes_of = |run: &Run| {
            let blobs = run.live_bytes_by_file().skip(1).filter(|(file, _)| self.leaving.contains(file));
            run.size().inline + blobs.map(|(_, bytes)| bytes).sum::<u64>()
        };
        self.inputs.iter().map(|(_, run)| bytes_of(run)).sum()
    }

    pub fn write(&self, files: &DataFiles, out: Append) -> Result<Rewritten> {
        let (mut inputs, mut origins) = (Vec::new(), Vec::new());
        for ((layer, run), body) in self.inputs.iter().cloned().zip(self.bodies.iter().cloned()) {
            let body = body.map_or_else(|| files.read_run(self.tree, run.extent), Ok)?;
            let entries = run.live_slots().map(|slot| (body.key(slot), inputs.len(), slot));
            origins.extend(entries.take_while(|(key, ..)| *key <= self.until));
            inputs.push((layer, run, body));
        }
        // The stable sort finds the stretches that are in order, and merges them.
        origins.sort_by_key(|(key, ..)| *key);
        let mut packer = Packer::new(self.tree, out);
        for &(_, input, slot) in &origins {
            packer.push_copying_blobs(inputs[input].2.entry(slot), files, &self.leaving)?;
        }
        let mut packed = packer.finish()?;
        packed.iter_mut().for_each(|packed| packed.run.dirty = true);
        Ok(Rewritten { tree: self.tree, inputs, until: self.until, origins, packed })
    }
}

impl Trees {
    /// The caller drops `done` outside the mutex.
    pub(in crate::storage) fn install_rewritten(&mut self, done: &Rewritten) {
        let Rewritten { tree: id, inputs, until, origins, packed } = done;
        let tree = self.by_id.get_mut(*id);
        // Each input as it is now, or `None` if it is gone.
        let now: Vec<_> =
            inputs.iter().map(|(layer, run, _)| tree.as_ref()?.same_run(*layer, run).cloned()).collect();
        if let Some(tree) = tree {
            let remaining = inputs.iter().zip(&now).filter(|(_, now)| now.is_some()).map(|(input, _)| input);
            self.garbage_bytes += tree.remove_through(remaining, *until, &mut self.cache).inline;
        }
        let mut origins = origins.iter();
        self.install(*id, packed, |run, new| {
            let Some(body) = &new.body else { unreachable!("a rewrite packs all its runs") };
            for (slot, &(_, input, old_slot)) in (0..body.len()).zip(&mut origins) {
                if !now[input].as_ref().is_some_and(|run| run.is_live(old_slot)) {
                    run.mark_removed(&**body, slot);
                }
            }
        });
    }
}

impl Tree {
    fn same_run(&self, layer: LayerNo, run: &Run) -> Option<&Run> {
        let (layer, index) = self.find_run((layer, run.last))?;
        Some(&self.layers[layer].runs[index]).filter(|found| found.extent == run.extent)
    }

    /// Removes the entries up to `until` from these runs, and returns their size.
    fn remove_through<'a>(
        &mut self,
        runs: impl Iterator<Item = &'a (LayerNo, Run, Arc<RunBody>)>,
        until: Key,
        cache: &mut RunCache,
    ) -> Size {
        // For each layer, its first key so far and the indexes of the runs that are emptied.
        let (mut touched, mut removed) = (BTreeMap::<usize, (Key, Vec<usize>)>::new(), Size::default());
        for (number, planned, body) in runs {
            let Some((layer, index)) = self.find_run((*number, planned.last)) else { continue };
            let runs = &mut self.layers[layer].runs;
            let (_, emptied) = touched.entry(layer).or_insert((runs[0].first, Vec::new()));
            let run = &mut runs[index];
            while run.last > until && run.live() > 0 && run.first <= until {
                removed += run.mark_removed(&**body, run.first_slot());
                self.len -= 1;
            }
            if run.last <= until || run.live() == 0 {
                removed += run.size();
                self.len -= run.live();
                cache.remove(self.id, run.extent);
                self.dropped.push(run.key(self.id));
                emptied.push(index);
            } else {
                // The next slice of the merge goes on in it.
                cache.insert(run.extent, body.clone());
                if !std::mem::replace(&mut run.dirty, true) {
                    self.changed.push((*number, run.last));
                }
            }
        }
        self.size -= removed;
        // From the last layer down, since removing one shifts the later ones.
        for (layer, (old_first, mut emptied)) in touched.into_iter().rev() {
            emptied.sort_unstable();
            let runs = &mut self.layers[layer].runs;
            if emptied.last().is_none_or(|&last| last + 1 == emptied.len()) {
                runs.drain(..emptied.len());
            } else {
                let (mut indexes, mut emptied) = (0.., emptied.into_iter().peekable());
                runs.retain(|_| indexes.next().is_none_or(|index| emptied.next_if_eq(&index).is_none()));
            }
            self.note_new_first(layer, old_first);
        }
        removed
    }
}
