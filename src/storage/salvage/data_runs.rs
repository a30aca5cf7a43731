//! The runs in the data files: those that the index lists, or all that can be found without it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::{Error, Reader, Result};
use crate::storage::body::MAX_INLINE_BYTES;
use crate::storage::data::appender::{RUN_HEADER_BYTES, RUN_MAGIC};
use crate::storage::data::files::DataFiles;
use crate::storage::data::run_body::{RUN_BYTES, RunBody};
use crate::storage::entry::{Schema, TreeId};
use crate::storage::extent::Extent;
use crate::storage::fs::names::INDEX;
use crate::storage::fs::scratch::Scratch;
use crate::storage::fs::sectors;
use crate::storage::index::store::{Expected, Index, Opened};
use crate::storage::index::trees::Contents;
use crate::storage::position::{JournalNo, Salt};
use crate::storage::runs::run::Run;
use crate::storage::sealed::{Finding, Listing, LostRun, SealedRuns};

/// A run of one entry may hold a full head, payload and result.
const MAX_RUN_BYTES: usize = RUN_BYTES + 2 * MAX_INLINE_BYTES;

pub(super) struct DataRuns {
    files: Arc<DataFiles>,
    listing: Option<Listing>,
    /// Oldest first. Only the index knows a run's tree and what is removed from it.
    runs: Vec<(Extent, Option<(TreeId, Run)>)>,
}

impl DataRuns {
    /// For a store that has had no checkpoint.
    pub fn none(files: Arc<DataFiles>) -> Self {
        Self {
            files,
            listing: Some(Listing { first_journal: JournalNo::FIRST, counters: BTreeMap::new() }),
            runs: Vec::new(),
        }
    }

    /// `None` if both copies of the index are damaged. Otherwise it gives the index's salt too.
    pub fn listed(
        files: Arc<DataFiles>,
        schema: Schema,
        expected: Expected,
        problems: &mut Vec<String>,
    ) -> Result<Option<(Self, Salt)>> {
        // Opening the index writes to it.
        let (scratch, mut contents) = (Scratch::for_store(files.disk())?, Contents::default());
        let opened = (scratch.copy_readable(&files.disk().root().join(INDEX)))
            .and_then(|()| Index::open(&scratch.disk, schema, expected, Some(&mut contents)));
        let Opened { checkpoint, mended, .. } = match opened {
            Ok(opened) => opened,
            // That is no damage, and doing without the index would bring finished jobs back.
            Err(error) if error.is_shortage() => return Err(error),
            Err(_) => return Ok(None),
        };
        problems.extend(mended.map(|_| "one copy of the index is damaged, so the other is used".to_owned()));
        let mut runs =
            Vec::from_iter(contents.runs.into_iter().map(|(tree, run)| (run.extent, Some((tree, run)))));
        runs.sort_unstable_by_key(|(extent, _)| extent.run_number());
        let listing = Listing {
            first_journal: checkpoint.first_journal,
            counters: contents.counters.into_iter().collect(),
        };
        Ok(Some((Self { files, listing: Some(listing), runs }, checkpoint.salt)))
    }

    pub fn scan(files: Arc<DataFiles>, problems: &mut Vec<String>) -> Result<Self> {
        let (disk, mut runs) = (files.disk(), Vec::new());
        for number in disk.data_files()? {
            let mut check = |at: u64, bytes: &[u8]| {
                let mut input = Reader::new(bytes.get(RUN_MAGIC.len()..)?);
                let (checksum, content) = (input.u32()?, input.long()?);
                let extent = Extent::of(number, (at + RUN_HEADER_BYTES as u64).try_into().ok()?, content);
                (extent.checksum == checksum).then(|| runs.push((extent, None)))
            };
            let unreadable = match disk.open_read_only(disk.data_path(number)) {
                Ok(file) => {
                    sectors::find(file.file(), RUN_MAGIC, RUN_HEADER_BYTES + MAX_RUN_BYTES, |at, bytes| {
                        _ = check(at, bytes)
                    })
                    .map(|cause| Error::io("read all of", file.path(), cause))
                }
                Err(error) => Some(error),
            };
            problems.extend(unreadable.map(|error| error.to_string()));
        }
        Ok(Self { files: files.clone(), listing: None, runs })
    }
}

impl SealedRuns for DataRuns {
    fn listing(&self) -> Option<&Listing> {
        self.listing.as_ref()
    }

    fn for_each(
        &self,
        wanted: &dyn Fn(TreeId) -> bool,
        show: &mut dyn FnMut(Finding) -> Result<()>,
    ) -> Result<()> {
        for (extent, listed) in
            self.runs.iter().rev().filter(|(_, listed)| listed.as_ref().is_none_or(|(tree, _)| wanted(*tree)))
        {
            let run = listed.as_ref().map(|(_, run)| run);
            match (self.files.read(*extent).map(RunBody::parse), listed) {
                (Err(error), _) if error.is_shortage() => return Err(error),
                (Ok(Some(body)), _) if wanted(body.tree()) => {
                    for entry in (0..body.len())
                        .filter(|&slot| run.is_none_or(|run| run.is_live(slot)))
                        .map(|slot| body.entry(slot))
                    {
                        show(Finding::Entry {
                            tree: body.tree(),
                            key: entry.key,
                            head: entry.head,
                            body: Some(entry.body.to_body()),
                        })?;
                    }
                }
                (_, Some((tree, run))) => show(Finding::LostRun(LostRun {
                    tree: *tree,
                    entries: run.live(),
                    ids: run.ids.min..=run.ids.max,
                }))?,
                (_, None) => {}
            }
        }
        Ok(())
    }
}
