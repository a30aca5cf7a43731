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
use crate::storage::fs::names::{INDEX, NEW_INDEX};
use crate::storage::fs::scratch::Scratch;
use crate::storage::fs::sectors;
use crate::storage::index::keys::Checkpoint;
use crate::storage::index::rebuild::finish_swap;
use crate::storage::index::store::{Index, Listed};
use crate::storage::position::JournalNo;
use crate::storage::runs::run::Run;
use crate::storage::sealed::{Finding, Listing, SealedRuns};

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

    /// `None` if the index is damaged, or `is_current` refuses it. sled is shown only a copy.
    pub fn listed(
        files: Arc<DataFiles>,
        schema: Schema,
        is_current: impl FnOnce(&Checkpoint) -> bool,
    ) -> Result<Option<Self>> {
        let (disk, scratch) = (files.disk(), Scratch::for_store(files.disk())?);
        let (mut runs, mut counters) = (Vec::new(), BTreeMap::new());
        let mut present = [INDEX, NEW_INDEX]
            .map(|name| disk.root().join(name))
            .into_iter()
            .filter(|path| disk.exists(path));
        let opened = present
            .try_for_each(|path| scratch.copy(&path))
            .and_then(|()| finish_swap(&scratch.disk))
            .and_then(|()| {
                Index::open(&scratch.disk, schema, |listed| match listed {
                    Listed::Run(tree, run) => runs.push((run.extent, Some((tree, run)))),
                    Listed::Counters(space, values) => drop(counters.insert(space, values)),
                })
            });
        let checkpoint = match opened {
            Ok((_, checkpoint)) if is_current(&checkpoint) => checkpoint,
            // That is no damage, and doing without the index would bring finished jobs back.
            Err(error) if error.is_shortage() => return Err(error),
            _ => return Ok(None),
        };
        runs.sort_unstable_by_key(|(extent, _)| extent.run_number());
        let listing = Some(Listing { first_journal: checkpoint.first_journal, counters });
        Ok(Some(Self { files: files.clone(), listing, runs }))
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
            match (self.files.read(*extent).map(RunBody::parse), run) {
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
                (_, Some(run)) => show(Finding::LostRun {
                    entries: run.live(),
                    lowest_id: run.ids.min,
                    highest_id: run.ids.max,
                })?,
                (_, None) => {}
            }
        }
        Ok(())
    }
}
