//! Choosing what to [rewrite](super::rewrite). Each choice is one slice, and the tree is whole
//! between any two.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::layer::{Layer, LayerNo};
use super::rewrite::Rewrite;
use super::run::Run;
use super::tree::Tree;
use super::trees::Trees;
use crate::model::FanIn;
use crate::storage::entry::{Key, Lane};
use crate::storage::extent::FileNo;

/// Sparse runs are packed together once a tree has this many, so that the number of runs follows
/// the bytes held and not the number of checkpoints.
const MIN_SPARSE_RUNS: usize = 8;
const MAX_SPARSE_RUNS: usize = 256;
/// Each slice of a merge reads a run of every input, so more inputs cost memory and repeat reads.
const MAX_MERGED_LAYERS: usize = 128;

impl Trees {
    /// The next slice of a merge of layers of like size, or sparse runs to pack together.
    pub(in crate::storage) fn plan_merge(&mut self, fan_in: FanIn, slice_bytes: u64) -> Option<Rewrite> {
        self.by_id.values_mut().find_map(|tree| {
            let (inputs, until) =
                tree.merge_slice(fan_in, slice_bytes).or_else(|| Some((tree.sparse_runs()?, Key::MAX)))?;
            Some(Rewrite::new(tree.id, inputs, until, &mut self.cache))
        })
    }

    /// The next slice of the runs that need one of `files`, which are sorted.
    pub(in crate::storage) fn plan_evacuation(
        &mut self,
        files: &[FileNo],
        slice_bytes: u64,
    ) -> Option<Rewrite> {
        loop {
            while let Some(&id) = self.to_evacuate.last() {
                let inputs =
                    self.by_id.get(id).map_or(Vec::new(), |tree| tree.runs_leaving(files, slice_bytes));
                if !inputs.is_empty() {
                    return Some(Rewrite::new(id, inputs, Key::MAX, &mut self.cache).leaving(files));
                }
                self.to_evacuate.pop();
            }
            let concerned = self.by_id.values().filter(|tree| !tree.runs_leaving(files, 0).is_empty());
            self.to_evacuate.extend(concerned.map(|tree| tree.id));
            if self.to_evacuate.is_empty() {
                return None;
            }
        }
    }
}

impl Tree {
    /// Its first runs that need one of `files`, until they have `slice_bytes`.
    fn runs_leaving(&self, files: &[FileNo], slice_bytes: u64) -> Vec<(LayerNo, Run)> {
        let (mut inputs, mut bytes) = (Vec::new(), 0);
        for (layer, run) in self.runs() {
            let in_files = run.live_bytes_by_file().filter(|(file, _)| files.binary_search(file).is_ok());
            let Some(leaving_bytes) = in_files.map(|(_, bytes)| bytes).reduce(|a, b| a + b) else {
                continue;
            };
            inputs.push((layer, run.clone()));
            bytes += leaving_bytes.max(run.size().inline);
            if bytes >= slice_bytes {
                break;
            }
        }
        inputs
    }

    /// The runs with the smallest entries of the layers that are being merged, and the key at which
    /// about `slice_bytes` of them end.
    fn merge_slice(&mut self, fan_in: FanIn, slice_bytes: u64) -> Option<(Vec<(LayerNo, Run)>, Key)> {
        if !self.layers.iter().any(|layer| layer.merging) && !self.choose_inputs(fan_in) {
            return None;
        }
        let layers: Vec<_> = self.layers.iter().filter(|layer| layer.merging).collect();
        let end_of =
            |layer: usize, run: usize| Some(Reverse((layers[layer].runs.get(run)?.last, layer, run)));
        let mut ends: BinaryHeap<_> = (0..layers.len()).filter_map(|layer| end_of(layer, 0)).collect();
        let (mut until, mut bytes) = (Key::MIN, 0);
        while bytes < slice_bytes
            && let Some(Reverse((last, layer, run))) = ends.pop()
        {
            (until, bytes) = (last, bytes + layers[layer].runs[run].size().inline);
            ends.extend(end_of(layer, run + 1));
        }
        let inputs = layers.iter().flat_map(|layer| {
            layer.runs.iter().take_while(|run| run.first <= until).map(|run| (layer.number, run.clone()))
        });
        Some((inputs.collect(), until))
    }

    fn sparse_runs(&mut self) -> Option<Vec<(LayerNo, Run)>> {
        if self.sparse.len() < MIN_SPARSE_RUNS {
            return None;
        }
        let mut found = Vec::new();
        while found.len() < MAX_SPARSE_RUNS
            && let Some(place) = self.sparse.pop_first()
        {
            let Some((layer, index)) = self.find_run(place) else { continue };
            let runs = &self.layers[layer].runs;
            // A layer's first run is being emptied by takers, and will soon be gone anyway.
            if index > 0 || runs.len() == 1 || runs[0].first == runs[0].start {
                found.push((place.0, runs[index].clone()));
            }
        }
        if found.len() < MIN_SPARSE_RUNS {
            found.iter().for_each(|(layer, run)| self.sparse.insert((*layer, run.last)));
            return None;
        }
        Some(found)
    }

    fn choose_inputs(&mut self, fan_in: FanIn) -> bool {
        let has_lanes = |layer: &Layer| layer.runs.back().is_some_and(|run| run.last.lane != Lane(0));
        let fan_in = if self.id.is_hashed() {
            fan_in.hashed
        } else if self.layers.iter().any(has_lanes) {
            fan_in.laned
        } else {
            fan_in.plain
        };
        if self.layers.len() < fan_in {
            return false;
        }
        let mut tiers = BTreeMap::<u32, Vec<usize>>::new();
        for (index, layer) in self.layers.iter().enumerate() {
            tiers.entry(layer.runs.len().max(1).ilog(fan_in)).or_default().push(index);
        }
        let inputs = tiers.into_values().find(|tier| tier.len() >= fan_in).unwrap_or_default();
        inputs.iter().take(MAX_MERGED_LAYERS).for_each(|&index| self.layers[index].merging = true);
        !inputs.is_empty()
    }
}
