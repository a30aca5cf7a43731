//! The entries that can be saved: those of the runs that were found, as the journals changed them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::data_runs::DataRuns;
use super::overlay::{Overlay, Replayed};
use crate::model::{Result, SharedBytes, StorageConfig};
use crate::storage::body::Body;
use crate::storage::data::files::DataFiles;
use crate::storage::directory::Directory;
use crate::storage::entry::{CounterValues, Key, Schema, Space, TreeId};
use crate::storage::format1::runs::Format1Runs;
use crate::storage::fs::disk::Disk;
use crate::storage::fs::sectors;
use crate::storage::ids::ID_BLOCK;
use crate::storage::index::store::{Expected, Index};
use crate::storage::journal::frame::salt_in_header;
use crate::storage::manifest::{Manifest, Sealed};
use crate::storage::position::{JournalNo, Salt};
use crate::storage::sealed::{Finding, LostRun, SealedRuns};

/// A sound entry, as the journals last left it.
pub(crate) struct Salvaged {
    pub tree: TreeId,
    pub key: Key,
    pub head: Vec<u8>,
    pub body: SharedBytes,
}

pub(crate) struct Salvage {
    files: Arc<DataFiles>,
    runs: Box<dyn SealedRuns>,
    overlay: Overlay,
    id_ceiling: Option<u64>,
    /// What could not be read, in words.
    pub problems: Vec<String>,
    /// What is known to be gone. A problem may have cost more.
    pub lost_runs: Vec<LostRun>,
    pub lost_bodies: Vec<(TreeId, Key)>,
    _directory: Directory,
}

impl Salvage {
    pub fn open(path: &Path, schema: Schema) -> Result<Self> {
        let directory = Directory::borrow(path, &StorageConfig::default())?;
        let (disk, mut problems) = (&directory.disk, Vec::new());
        let manifest = Manifest::read(disk)
            .inspect_err(|_| problems.push("the manifest is damaged or missing".to_owned()))
            .ok();
        let journals = read_journals(disk, &mut problems)?;
        let in_journals = || journals.iter().find_map(|(number, bytes)| salt_in_header(bytes, *number));
        let mut salt = manifest.as_ref().map(|manifest| manifest.salt).or_else(in_journals);

        // A manifest whose journal is gone may be an old copy.
        let current = manifest
            .as_ref()
            .filter(|manifest| journals.iter().any(|(number, _)| *number == manifest.first_journal));
        let files = DataFiles::find(disk)?;
        let runs = find_runs(&files, schema, manifest.as_ref(), current, &mut salt, &mut problems)?;
        if runs.listing().is_none() {
            problems.push(
                "the index is damaged, so every run that was found is used, and finished jobs may be back"
                    .to_owned(),
            );
        }

        let first_journal = (runs.listing().map(|listing| listing.first_journal))
            .or(current.map(|manifest| manifest.first_journal))
            .or(journals.first().map(|(number, _)| *number))
            .unwrap_or(JournalNo::FIRST);
        let mut overlay =
            Overlay::new(runs.listing().map(|listing| listing.counters.clone()).unwrap_or_default());
        let synced = manifest.as_ref().map(|manifest| manifest.synced);
        overlay.replay(&journals, first_journal, salt, synced, &mut problems);

        let id_ceiling = current.map(|manifest| manifest.id_ceiling);
        Ok(Self {
            files,
            runs,
            overlay,
            id_ceiling,
            problems,
            lost_runs: Vec::new(),
            lost_bodies: Vec::new(),
            _directory: directory,
        })
    }

    /// An id above all that the store handed out, given the highest that was found in it.
    pub fn next_id(&self, highest_found: u64) -> u64 {
        self.id_ceiling.unwrap_or(highest_found + 2 * ID_BLOCK).max(highest_found + 1)
    }

    pub fn counters(&self) -> BTreeMap<Space, CounterValues> {
        self.overlay.counters.clone()
    }

    /// Whether it is known which entries are live, and what the counters were.
    pub fn has_index(&self) -> bool {
        self.runs.listing().is_some()
    }

    /// Shows the entries of the trees that `wanted` picks. If the index is lost, older versions of
    /// an entry may follow it. An entry moves only between trees that are picked together.
    pub fn for_each(
        &mut self,
        wanted: impl Fn(TreeId) -> bool,
        mut show: impl FnMut(Salvaged) -> Result<()>,
    ) -> Result<()> {
        let mut save = |replayed: Replayed, body: Option<Body>, is_surely_live: bool| {
            let Replayed { address: (tree, key), head, tail, .. } = replayed;
            match body.map(|body| self.files.read_body(body.join(tail.as_ref()).as_ref())) {
                Some(Ok(body)) => return show(Salvaged { tree, key, head, body }),
                Some(Err(error)) if error.is_shortage() => return Err(error),
                // The blob of an entry that was removed is gone by right.
                _ => self.lost_bodies.extend(is_surely_live.then_some((tree, key))),
            }
            Ok(())
        };
        for (replayed, body) in self.overlay.written().filter(|(replayed, _)| wanted(replayed.address.0)) {
            save(replayed, Some(body), true)?;
        }
        self.runs.for_each(&wanted, &mut |finding| match finding {
            Finding::Entry { tree, key, head, body } => (self.overlay.replayed(tree, key, head))
                .map_or(Ok(()), |replayed| save(replayed, body, self.runs.listing().is_some())),
            Finding::LostRun(run) => {
                self.lost_runs.push(run);
                Ok(())
            }
        })
    }
}

fn read_journals(disk: &Disk, problems: &mut Vec<String>) -> Result<Vec<(JournalNo, Vec<u8>)>> {
    let mut journals = Vec::new();
    for number in disk.journals()? {
        let (bytes, error) = match disk.locate(&disk.journal_path(number)).and_then(std::fs::File::open) {
            Ok(file) => sectors::read(file, 0, u64::MAX),
            Err(cause) => (Vec::new(), Some(cause)),
        };
        if error.is_none() || !bytes.is_empty() {
            journals.push((number, bytes));
        }
        problems.extend(error.map(|cause| format!("journal {} cannot be read whole: {cause}", number.0)));
    }
    Ok(journals)
}

/// `current` is the manifest if it can be trusted to say which format the store has.
fn find_runs(
    files: &Arc<DataFiles>,
    schema: Schema,
    manifest: Option<&Manifest>,
    current: Option<&Manifest>,
    salt: &mut Option<Salt>,
    problems: &mut Vec<String>,
) -> Result<Box<dyn SealedRuns>> {
    let (disk, sealed) = (files.disk(), current.map(|manifest| &manifest.sealed));
    if sealed == Some(&Sealed::Nothing) {
        return Ok(Box::new(DataRuns::none(files.clone())));
    }
    // Volumes beside an index are from an upgrade, which may not have finished.
    if matches!(sealed, Some(Sealed::Format1(_))) || sealed.is_none() && !disk.volumes()?.is_empty() {
        let runs = Format1Runs::find(disk, current, *salt)?;
        *salt = runs.salt();
        problems.extend_from_slice(runs.problems());
        return Ok(Box::new(runs));
    }
    // The journals go on from the checkpoint to use, even where the manifest is lost or an old copy.
    let oldest_journal =
        disk.journals()?.first().copied().unwrap_or_else(|| Index::last_in_backup(disk, schema));
    let first_journal =
        manifest.map_or(oldest_journal, |manifest| manifest.first_journal.max(oldest_journal));
    let expected = Expected { salt: *salt, first_journal };
    Ok(Box::new(match DataRuns::listed(files.clone(), schema, expected, problems)? {
        Some((runs, its_salt)) => {
            *salt = Some(its_salt);
            runs
        }
        None if files.is_empty() && manifest.is_none_or(|manifest| manifest.sealed != Sealed::Index) => {
            DataRuns::none(files.clone())
        }
        None => DataRuns::scan(files.clone(), problems)?,
    }))
}
