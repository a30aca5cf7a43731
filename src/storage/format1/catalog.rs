//! The list of runs. Each checkpoint wrote what had changed and pointed to the one before.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::block::{BlockNo, Chunks};
use crate::model::Reader;
use crate::storage::entry::{CounterValues, Key, Space, TreeId};
use crate::storage::position::JournalNo;
use crate::storage::runs::removed::Removed;
use crate::storage::sealed::Listing;

const RUN: u8 = 1;
const DROPPED: u8 = 2;
const COUNTERS: u8 = 3;
const COUNTERS_PER_SPACE: usize = 8;

pub(super) struct ListedRun {
    pub tree: TreeId,
    layer: u64,
    pub block: BlockNo,
    pub last: Key,
    pub lowest_id: u64,
    pub highest_id: u64,
    pub slots: usize,
    pub removed: Removed,
}

impl ListedRun {
    fn read(input: &mut Reader) -> Option<Self> {
        let (tree, layer, block) = (TreeId::read(input)?, input.u64()?, BlockNo(input.u64()?));
        let (_oldest_block, _first, last) = (input.u64()?, Key::read(input)?, Key::read(input)?);
        let (lowest_id, highest_id, filter_words) = (input.u64()?, input.u64()?, input.u16()?);
        let (_filter, _live_bytes) =
            (input.bytes(size_of::<u64>() * usize::from(filter_words))?, input.u64()?);
        let slots = input.u16()?.into();
        let removed = Removed::read(input, slots).filter(|removed| removed.len() < slots)?;
        Some(Self { tree, layer, block, last, lowest_id, highest_id, slots, removed })
    }
}

/// What a chain of catalogs adds up to.
pub(super) struct Catalog {
    pub listing: Listing,
    /// By tree and layer, and within a layer in key order.
    pub runs: Vec<ListedRun>,
}

impl Catalog {
    /// Of a store that has had no checkpoint.
    pub fn empty(first_journal: JournalNo) -> Self {
        Self { listing: Listing { first_journal, counters: BTreeMap::new() }, runs: Vec::new() }
    }

    /// Reads the chain that ends in `newest`. `None` means that a link is missing or makes no sense.
    pub fn load(newest: Chunks, read: impl Fn(Chunks) -> Option<Vec<u8>>) -> Option<Self> {
        let (mut catalog, mut settled, mut next) = (None, FxHashSet::default(), Some(newest));
        // Newest first, so that only one link and the live runs are in memory at a time.
        while let Some(link) = next {
            let bytes = read(link)?;
            let mut input = Reader::new(&bytes);
            let (_len, previous, first_journal) =
                (input.u64()?, Chunks::read_optional(&mut input)?, input.u64()?);
            if previous.is_some_and(|previous| previous.first >= link.first) {
                return None;
            }
            catalog
                .get_or_insert_with(|| Self::empty(JournalNo(first_journal)))
                .add_older(input, &mut settled)?;
            next = previous;
        }
        catalog.as_mut()?.runs.sort_unstable_by_key(|run| (run.tree, run.layer, run.last));
        catalog
    }

    /// Adds the items of a link, except those that a newer one has `settled`.
    fn add_older(&mut self, mut input: Reader, settled: &mut FxHashSet<BlockNo>) -> Option<()> {
        while let Some(tag) = input.u8() {
            match tag {
                DROPPED => drop(settled.insert(BlockNo(input.u64()?))),
                RUN => self
                    .runs
                    .extend(Some(ListedRun::read(&mut input)?).filter(|run| settled.insert(run.block))),
                COUNTERS => {
                    let (space, mut values) = (Space(input.u32()?), CounterValues::default());
                    for value in &mut values[..COUNTERS_PER_SPACE] {
                        *value = input.u64()?;
                    }
                    self.listing.counters.entry(space).or_insert(values);
                }
                _ => return None,
            }
        }
        Some(())
    }
}

/// Reads `bytes` as a catalog.
pub(in crate::storage) fn fuzz(bytes: &[u8]) {
    Catalog::load(Chunks { first: BlockNo(2), len: bytes.len() as u64 }, |_| Some(bytes.to_vec()));
}
