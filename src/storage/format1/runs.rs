//! The entries in the runs of format 1.

use super::block::{BlockKind, BlockNo, Chunks};
use super::catalog::{Catalog, ListedRun};
use super::raw::RawBlocks;
use crate::model::{Reader, Result};
use crate::storage::body::Body;
use crate::storage::entry::{Key, TreeId};
use crate::storage::fs::disk::Disk;
use crate::storage::manifest::{Manifest, Sealed};
use crate::storage::position::Salt;
use crate::storage::sealed::{Finding, Listing, LostRun, SealedRuns};

/// Set in a body's length when the number of its first chunk stands in place of its bytes.
const CHUNKED: u32 = 1 << 31;

pub(in crate::storage) struct Format1Runs {
    raw: RawBlocks,
    catalog: Option<Catalog>,
}

enum StoredBody<'a> {
    Inline(&'a [u8]),
    Chunked(Chunks),
}

type Entry<'a> = (Key, &'a [u8], StoredBody<'a>);

impl Format1Runs {
    /// Without a manifest to go by, it takes all volumes and the newest catalog in them.
    pub fn find(disk: &Disk, manifest: Option<&Manifest>, salt: Option<Salt>) -> Result<Self> {
        let named =
            manifest.and_then(|manifest| Some((manifest.first_journal, parse_manifest(&manifest.sealed)?)));
        let Some((first_journal, (newest, volumes))) = named else {
            let raw = RawBlocks::scan(disk, &disk.volumes()?, salt)?;
            let newest = raw.numbers_of(BlockKind::Catalog).next_back();
            // A catalog opens with its own length.
            let newest = newest
                .and_then(|first| Some(Chunks { first, len: Reader::new(&raw.content(first)?).u64()? }));
            return Ok(Self {
                catalog: newest.and_then(|newest| Catalog::load(newest, |link| raw.join(link))),
                raw,
            });
        };
        let raw = RawBlocks::scan(disk, &volumes, salt)?;
        let catalog = newest.map_or(Some(Catalog::empty(first_journal)), |newest| {
            Catalog::load(newest, |link| raw.join(link))
        });
        Ok(Self { raw, catalog: catalog.filter(|catalog| catalog.listing.first_journal == first_journal) })
    }

    pub fn salt(&self) -> Option<Salt> {
        self.raw.salt
    }

    /// What could not be read, in words.
    pub fn problems(&self) -> &[String] {
        &self.raw.problems
    }

    fn show_run(
        &self,
        block: BlockNo,
        listed: Option<&ListedRun>,
        wanted: &dyn Fn(TreeId) -> bool,
        show: &mut dyn FnMut(Finding) -> Result<()>,
    ) -> Result<()> {
        let content = self.raw.content(block);
        let is_as_listed = |(tree, entries): &(TreeId, Vec<Entry>)| {
            listed.is_none_or(|run| {
                (run.tree, run.slots, Some(run.last))
                    == (*tree, entries.len(), entries.last().map(|entry| entry.0))
            })
        };
        let Some((tree, entries)) = content.as_deref().and_then(parse_run).filter(is_as_listed) else {
            let Some(&ListedRun { tree, lowest_id, highest_id, slots, ref removed, .. }) = listed else {
                return Ok(());
            };
            let entries = (slots - removed.len()) as u64;
            return show(Finding::LostRun(LostRun { tree, entries, ids: lowest_id..=highest_id }));
        };
        for (slot, (key, head, body)) in entries.into_iter().enumerate() {
            if wanted(tree) && !listed.is_some_and(|run| run.removed.contains(slot)) {
                let bytes = match body {
                    StoredBody::Inline(bytes) => Some(bytes.into()),
                    StoredBody::Chunked(chunks) => self.raw.join(chunks).map(Into::into),
                };
                show(Finding::Entry { tree, key, head, body: bytes.map(Body::inline) })?;
            }
        }
        Ok(())
    }
}

impl SealedRuns for Format1Runs {
    fn listing(&self) -> Option<&Listing> {
        self.catalog.as_ref().map(|catalog| &catalog.listing)
    }

    fn for_each(
        &self,
        wanted: &dyn Fn(TreeId) -> bool,
        show: &mut dyn FnMut(Finding) -> Result<()>,
    ) -> Result<()> {
        match &self.catalog {
            Some(catalog) => (catalog.runs.iter().filter(|run| wanted(run.tree)))
                .try_for_each(|run| self.show_run(run.block, Some(run), wanted, show)),
            None => self
                .raw
                .numbers_of(BlockKind::Run)
                .rev()
                .try_for_each(|block| self.show_run(block, None, wanted, show)),
        }
    }
}

/// The newest catalog and the volumes.
fn parse_manifest(sealed: &Sealed) -> Option<(Option<Chunks>, Vec<u64>)> {
    let Sealed::Format1(rest) = sealed else { return None };
    let mut input = Reader::new(rest);
    let catalog = Chunks::read_optional(&mut input)?;
    let volumes = (0..input.u8()?).map(|_| {
        let (first, _bytes, _log_end) = (input.u64()?, input.u64()?, input.u64()?);
        Some(first)
    });
    Some((catalog, volumes.collect::<Option<_>>()?))
}

fn parse_run(content: &[u8]) -> Option<(TreeId, Vec<Entry<'_>>)> {
    let mut input = Reader::new(content);
    let (tree, mut entries) = (TreeId::read(&mut input)?, Vec::new());
    while !input.is_empty() {
        let (key, head, len) = (Key::read(&mut input)?, input.short()?, input.u32()?);
        let body = match len & CHUNKED {
            0 => StoredBody::Inline(input.bytes(len as usize)?),
            _ => StoredBody::Chunked(Chunks { first: BlockNo(input.u64()?), len: (len & !CHUNKED).into() }),
        };
        entries.push((key, head, body));
    }
    Some((tree, entries))
}

/// Reads `bytes` as a block and as a run.
pub(in crate::storage) fn fuzz(bytes: &[u8]) {
    super::block::Block::decode(bytes);
    parse_run(bytes);
}
