//! Merging layers of like size into one, a slice at a time. A slice moves the smallest entries
//! of the inputs to new runs, so the tree is whole between any two slices.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::layer::Layer;
use super::tree::Tree;
use crate::model::{FanIn, Result};
use crate::storage::data::blocks::Blocks;
use crate::storage::data::run_body::RunBody;
use crate::storage::entry::Lane;

impl Tree {
    /// Moves about `slice_bytes`. Returns false if the tree needs no merging.
    pub fn merge_slice(&mut self, blocks: &mut Blocks, fan_in: FanIn, slice_bytes: u64) -> Result<bool> {
        if !self.layers.iter().any(|layer| layer.merging) && !self.choose_inputs(fan_in) {
            return Ok(false);
        }
        let mut body = None;
        let moved = self.move_smallest(blocks, &mut body, slice_bytes);
        // Even after a failed read: these entries have already left their inputs.
        self.finish_run(blocks, body);
        moved.map(|()| true)
    }

    fn move_smallest(
        &mut self,
        blocks: &mut Blocks,
        body: &mut Option<RunBody>,
        slice_bytes: u64,
    ) -> Result<()> {
        let front = |layer: &Layer| Some(Reverse((layer.first()?, layer.number)));
        let mut inputs: BinaryHeap<_> =
            self.layers.iter().filter(|layer| layer.merging).filter_map(front).collect();
        let until = blocks.fresh_bytes + slice_bytes;
        while blocks.fresh_bytes < until
            && let Some(Reverse((key, number))) = inputs.pop()
            && let Some(layer) = self.layer_index(number)
            && let Some(cursor) = self.layers[layer].seek(self.id, blocks, key, None, |_| true)?
        {
            self.mark_removed(blocks, layer, &cursor);
            self.pack(blocks, body, cursor.entry());
            inputs.extend(self.layer_index(number).and_then(|layer| front(&self.layers[layer])));
        }
        Ok(())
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
        inputs.iter().for_each(|&index| self.layers[index].merging = true);
        !inputs.is_empty()
    }
}
