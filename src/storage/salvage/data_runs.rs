//! The runs in the data files: those that the index lists, or all that can be found without it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::kept_journals;
use crate::model::{Error, Reader, Result};
use crate::storage::body::MAX_INLINE_BYTES;
use crate::storage::data::appender::{RUN_HEADER_BYTES, RUN_MAGIC};
use crate::storage::data::files::DataFiles;
use crate::storage::data::run_body::{RUN_BYTES, RunBody, Slots};
use crate::storage::entry::{EntryRef, Schema, TreeId};
use crate::storage::extent::{Check, Extent, FileNo};
use crate::storage::fs::names::INDEX;
use crate::storage::fs::scratch::Scratch;
use crate::storage::fs::sectors;
use crate::storage::index::store::{Expected, Index, Opened};
use crate::storage::index::trees::Contents;
use crate::storage::journal::frame::read_header;
use crate::storage::position::{JOURNAL_HEADER_BYTES, JournalNo, Salt};
use crate::storage::runs::run::Run;
use crate::storage::sealed::{Finding, Listing, LostRun, SealedRuns};

/// A run of one entry may hold a full head, payload and result.
const MAX_RUN_BYTES: usize = RUN_BYTES + 2 * MAX_INLINE_BYTES;

pub(super) struct DataRuns {
    files: Arc<DataFiles>,
    listing: Option<Listing>,
    /// Oldest first. Only the index knows a run's tree and what is removed from it.
    runs: Vec<(Extent, Option<(TreeId, Run)>)>,
    /// Without the index, the data files that were journals, oldest first.
    journals: Vec<FileNo>,
}

impl DataRuns {
    /// For a store that has had no checkpoint.
    pub fn none(files: Arc<DataFiles>) -> Self {
        Self {
            files,
            listing: Some(Listing { first_journal: JournalNo::FIRST, counters: BTreeMap::new() }),
            runs: Vec::new(),
            journals: Vec::new(),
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
        Ok(Some((Self { files, listing: Some(listing), runs, journals: Vec::new() }, checkpoint.salt)))
    }

    pub fn scan(files: Arc<DataFiles>, problems: &mut Vec<String>) -> Result<Self> {
        let (disk, mut runs, mut journals) = (files.disk(), Vec::new(), Vec::new());
        for number in disk.data_files()? {
            journals.extend(
                read_header(&kept_journals::read(disk, number, 0, JOURNAL_HEADER_BYTES)?).map(|_| number),
            );
            let mut check = |at: u64, bytes: &[u8]| {
                let mut input = Reader::new(bytes.get(RUN_MAGIC.len()..)?);
                let (checksum, content) = (input.u32()?, input.long()?);
                let extent = Extent::of(number, (at + RUN_HEADER_BYTES as u64).try_into().ok()?, content);
                (extent.check == Check::Whole(checksum)).then(|| runs.push((extent, None)))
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
        Ok(Self { files: files.clone(), listing: None, runs, journals })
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
        for (extent, listed) in self.runs.iter().rev() {
            match listed {
                Some((tree, run)) if wanted(*tree) => self.show_listed(*tree, run, show)?,
                Some(_) => {}
                None => match self.files.read(*extent).map(RunBody::parse) {
                    Err(error) if error.is_shortage() => return Err(error),
                    Ok(Some(body)) if wanted(body.tree()) => {
                        (0..body.len()).try_for_each(|slot| show(finding(body.tree(), body.entry(slot))))?
                    }
                    _ => {}
                },
            }
        }
        // They come last, since what is kept there is the oldest version of its entry.
        for &file in self.journals.iter().rev() {
            let bytes = kept_journals::read(self.files.disk(), file, 0, u64::MAX)?;
            let mut entries =
                kept_journals::entries_of_file(&bytes).into_iter().filter(|(tree, _)| wanted(*tree));
            entries.try_for_each(|(tree, entry)| show(finding(tree, entry)))?;
        }
        Ok(())
    }
}

impl DataRuns {
    fn show_listed(
        &self,
        tree: TreeId,
        run: &Run,
        show: &mut dyn FnMut(Finding) -> Result<()>,
    ) -> Result<()> {
        let (extent, mut lost) = (run.extent, run.live());
        match (self.files.read_run(tree, extent), extent.check) {
            (Ok(body), _) => {
                return run.live_slots().try_for_each(|slot| show(finding(tree, body.entry(slot))));
            }
            (Err(error), _) if error.is_shortage() => return Err(error),
            (Err(_), Check::Whole(_)) => {}
            (Err(_), Check::Frames(seed)) => {
                let bytes = kept_journals::read(
                    self.files.disk(),
                    extent.file,
                    extent.offset.into(),
                    extent.len.into(),
                )?;
                let saved = kept_journals::entries_of_run(&bytes, seed, tree, run);
                lost = lost.saturating_sub(saved.len() as u64);
                saved.into_iter().try_for_each(|entry| show(finding(tree, entry)))?;
            }
        }
        show(Finding::LostRun(LostRun { tree, entries: lost, ids: run.ids.min..=run.ids.max }))
    }
}

fn finding(tree: TreeId, EntryRef { key, head, body }: EntryRef) -> Finding {
    Finding::Entry { tree, key, head, body: Some(body.to_body()) }
}
