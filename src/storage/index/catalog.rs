//! The stored directory of runs. Each checkpoint writes what changed and points to the one
//! before; now and then one writes everything and ends the chain.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::model::{Reader, Result, Writer};
use crate::storage::block::{Blob, BlockNo};
use crate::storage::entry::{COUNTERS_PER_SPACE, Space, TreeId};
use crate::storage::position::JournalNo;
use crate::storage::runs::layer::LayerNo;
use crate::storage::runs::run::Run;
use crate::storage::runs::tree::Tree;
use crate::storage::runs::trees::{Counters, Trees};

const MAX_LINKS: u32 = 256;

const RUN: u8 = 1;
const DROPPED: u8 = 2;
const COUNTERS: u8 = 3;

/// The catalogs that an open has to read.
#[derive(Clone, Copy, Default)]
pub(in crate::storage) struct Chain {
    pub newest: Option<Blob>,
    links: u32,
    whole_bytes: u64,
    change_bytes: u64,
}

impl Chain {
    /// Whether writing everything again is now cheaper than reading the changes.
    fn is_long(&self) -> bool {
        self.links >= MAX_LINKS || self.change_bytes > self.whole_bytes + (1 << 20)
    }

    fn extend(&mut self, blob: Blob) {
        match self.newest.replace(blob) {
            None => self.whole_bytes = blob.len,
            Some(_) => self.change_bytes += blob.len,
        }
        self.links += 1;
    }

    /// Adds the catalog of trees whose memtables are flushed. With `whole`, it needs no
    /// earlier one.
    pub fn append(&mut self, trees: &mut Trees, first_journal: JournalNo, whole: bool) -> Blob {
        if whole || self.is_long() {
            *self = Self::default();
        }
        let whole = self.newest.is_none();
        let mut out = Vec::new();
        out.u64(0);
        Blob::write_optional(self.newest, &mut out);
        out.u64(first_journal.0);

        for block in trees.blocks.dropped.drain(..).filter(|_| !whole) {
            out.u8(DROPPED);
            out.u64(block.0);
        }
        for (id, tree) in &mut trees.by_id {
            let mut write = |layer: LayerNo, run: &Run| {
                out.u8(RUN);
                id.write(&mut out);
                out.u64(layer.0);
                run.write(&mut out);
            };
            if whole {
                tree.drain_changes(|_, _| {});
                tree.runs().for_each(|(layer, run)| write(layer, run));
            } else {
                tree.drain_changes(write);
            }
        }
        trees.counters.retain(|space, counters| {
            if std::mem::take(&mut counters.dirty) || whole {
                out.u8(COUNTERS);
                out.u32(space.0);
                counters.values.iter().for_each(|&value| out.u64(value));
            }
            counters.values != [0; COUNTERS_PER_SPACE]
        });

        // It opens with its own length, so that a salvage needs no manifest to read it.
        let len = out.len() as u64;
        out[..8].copy_from_slice(&len.to_le_bytes());
        let blob = trees.blocks.add_blob(out.into());
        self.extend(blob);
        blob
    }
}

/// What a chain adds up to.
pub(in crate::storage) struct Catalog {
    pub chain: Chain,
    pub first_journal: JournalNo,
    pub runs: Vec<(TreeId, LayerNo, Run)>,
    pub counters: BTreeMap<Space, [u64; COUNTERS_PER_SPACE]>,
}

impl Catalog {
    /// Reads the chain that ends in `newest`. `None` means that a link makes no sense.
    pub fn load<E>(
        newest: Blob,
        mut read: impl FnMut(Blob) -> Result<Arc<[u8]>, E>,
    ) -> Result<Option<Self>, E> {
        let mut catalog = Self {
            chain: Chain::default(),
            first_journal: JournalNo::FIRST,
            runs: Vec::new(),
            counters: BTreeMap::new(),
        };
        // Newest first, so that only one link and the live runs are in memory at a time.
        let (mut links, mut settled, mut next) = (Vec::new(), FxHashSet::default(), Some(newest));
        while let Some(blob) = next {
            let bytes = read(blob)?;
            let mut input = Reader::new(&bytes);
            let Some((previous, first_journal)) = read_header(&mut input) else { return Ok(None) };
            if previous.is_some_and(|previous| previous.first >= blob.first)
                || catalog.add_older(input, &mut settled).is_none()
            {
                return Ok(None);
            }
            if links.is_empty() {
                catalog.first_journal = first_journal;
            }
            links.push(blob);
            next = previous;
        }
        links.into_iter().rev().for_each(|blob| catalog.chain.extend(blob));
        Ok(Some(catalog))
    }

    /// Adds the items of a link, except those that a newer one has `settled`.
    fn add_older(&mut self, mut input: Reader, settled: &mut FxHashSet<BlockNo>) -> Option<()> {
        while let Some(tag) = input.u8() {
            match tag {
                DROPPED => drop(settled.insert(BlockNo(input.u64()?))),
                RUN => {
                    let (tree, layer, run) =
                        (TreeId::read(&mut input)?, LayerNo(input.u64()?), Run::read(&mut input)?);
                    if settled.insert(run.block) {
                        self.runs.push((tree, layer, run));
                    }
                }
                COUNTERS => {
                    let (space, mut values) = (Space(input.u32()?), [0; COUNTERS_PER_SPACE]);
                    for value in &mut values {
                        *value = input.u64()?;
                    }
                    self.counters.entry(space).or_insert(values);
                }
                _ => return None,
            }
        }
        Some(())
    }

    pub fn load_into(mut self, trees: &mut Trees) {
        self.runs.sort_unstable_by_key(|(tree, layer, run)| (*tree, *layer, run.last));
        let mut runs = self.runs.into_iter();
        while let Some(&(tree, layer, _)) = runs.as_slice().first() {
            let count = runs.as_slice().partition_point(|next| (next.0, next.1) == (tree, layer));
            let tree = trees.by_id.entry(tree).or_insert_with(|| Tree::new(tree));
            tree.restore(layer, runs.by_ref().take(count).map(|(.., run)| run));
        }
        let counters = self.counters.into_iter();
        trees.counters.extend(counters.map(|(space, values)| (space, Counters { values, dirty: false })));
    }
}

fn read_header(input: &mut Reader) -> Option<(Option<Blob>, JournalNo)> {
    let _len = input.u64()?;
    Some((Blob::read_optional(input)?, JournalNo(input.u64()?)))
}
