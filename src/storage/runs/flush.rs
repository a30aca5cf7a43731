//! Flushing the memtable into runs, and moving the entries of runs that are worth rewriting back
//! into it.

use super::layer::{LayerNo, RunCursor};
use super::run::Run;
use super::tree::Tree;
use crate::model::Result;
use crate::storage::block::BlockNo;
use crate::storage::data::blocks::Blocks;
use crate::storage::data::run_body::{BodyRef, EntryRef, RunBody};
use crate::storage::entry::{Body, Key};

/// Bounds the reads that repacking adds to one checkpoint of one tree.
const MAX_RUNS_REPACKED: usize = 256;

impl Tree {
    /// Packs the memtable into runs.
    pub fn flush(&mut self, blocks: &mut Blocks) {
        let memtable = std::mem::take(&mut self.memtable);
        let mut body = None;
        for (key, value) in memtable.iter_from(Key::MIN) {
            let mut entry = EntryRef::of(key, value);
            if let (Body::Inline(bytes), false) = (&value.body, entry.fits_a_run()) {
                entry.body = BodyRef::Chunked(blocks.add_blob(bytes.clone()));
            }
            self.len -= 1;
            self.pack(blocks, &mut body, entry);
        }
        self.finish_run(blocks, body);
        self.live_bytes.unflushed = 0;
    }

    /// Adds `entry` to the run being built, and starts another when that is full.
    pub(in crate::storage) fn pack(
        &mut self,
        blocks: &mut Blocks,
        body: &mut Option<RunBody>,
        entry: EntryRef,
    ) {
        if !body.as_mut().is_some_and(|body| body.push(entry)) {
            self.finish_run(blocks, body.take());
            let fits = body.insert(RunBody::empty(self.id)).push(entry);
            assert!(fits, "a head is never longer than a run");
        }
    }

    pub(in crate::storage) fn finish_run(&mut self, blocks: &mut Blocks, body: Option<RunBody>) {
        if let Some(mut body) = body {
            body.shrink();
            let run = Run::describe(blocks.next, &body);
            blocks.add_run(body);
            self.place(run);
        }
    }

    /// Moves sparse runs back into the memtable, and small ones that new entries could fill, so
    /// that the number of runs follows the bytes held and not the number of checkpoints.
    pub fn unpack_sparse_runs(&mut self, blocks: &mut Blocks) -> Result<()> {
        let mut candidates = self.changed.clone();
        if !self.memtable.is_empty() {
            candidates
                .extend(self.layers.iter().filter_map(|layer| Some((layer.number, layer.runs.back()?.last))));
        }
        // A layer's first run is being emptied by takers, and will soon be gone anyway.
        candidates.retain(|&(layer, last)| {
            self.find_run(layer, last).is_some_and(|(layer, run)| {
                let runs = &self.layers[layer].runs;
                runs[run].is_sparse() && (run > 0 || runs.len() == 1)
            })
        });
        for (layer, last) in candidates.into_iter().take(MAX_RUNS_REPACKED) {
            while self.unpack_next(blocks, layer, last, BlockNo::FIRST)?.is_some() {}
        }
        Ok(())
    }

    /// Moves entries that need a block below `boundary` back into the memtable, until
    /// `budget_bytes` is spent.
    pub fn evacuate(&mut self, blocks: &mut Blocks, boundary: BlockNo, budget_bytes: &mut u64) -> Result<()> {
        let old = self.runs().filter(|(_, run)| run.oldest_block < boundary);
        let old: Vec<_> = old.map(|(layer, run)| (layer, run.last)).collect();
        for (layer, last) in old {
            while *budget_bytes > 0
                && let Some(bytes) = self.unpack_next(blocks, layer, last, boundary)?
            {
                *budget_bytes = budget_bytes.saturating_sub(bytes);
            }
        }
        Ok(())
    }

    /// Moves the first entry of a run into the memtable, with its chunks if they lie below
    /// `boundary`. Returns its size, or `None` once the run is gone.
    fn unpack_next(
        &mut self,
        blocks: &mut Blocks,
        layer: LayerNo,
        last: Key,
        boundary: BlockNo,
    ) -> Result<Option<u64>> {
        let Some((layer, index)) = self.find_run(layer, last) else { return Ok(None) };
        let run = &self.layers[layer].runs[index];
        let Some(slot) = run.next_live(0) else { return Ok(None) };
        let cursor = RunCursor { run: index, slot, body: run.body(self.id, blocks)? };
        let mut value = cursor.entry().to_value();
        if let Body::Chunked(blob) = value.body
            && blob.first < boundary
        {
            value.body = Body::Inline(blocks.blob(blob)?);
        }
        self.mark_removed(blocks, layer, &cursor);
        self.insert(cursor.key(), value);
        Ok(Some(cursor.entry().stored_bytes()))
    }

    /// Shows each run that changed since the last call, once.
    pub fn drain_changes(&mut self, mut show: impl FnMut(LayerNo, &Run)) {
        for (number, last) in std::mem::take(&mut self.changed) {
            if let Some((layer, run)) = self.find_run(number, last) {
                let run = &mut self.layers[layer].runs[run];
                if std::mem::take(&mut run.dirty) {
                    show(number, run);
                }
            }
        }
    }

    fn find_run(&self, layer: LayerNo, last: Key) -> Option<(usize, usize)> {
        let layer = self.layer_index(layer)?;
        let run = self.layers[layer].run_reaching(last);
        (self.layers[layer].runs.get(run)?.last == last).then_some((layer, run))
    }
}
