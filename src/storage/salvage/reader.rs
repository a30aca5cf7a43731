//! The entries that can be saved: those of the runs that were found, as the journals changed them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use super::overlay::{Overlay, Salvaged};
use super::raw::RawBlocks;
use super::sectors;
use crate::model::Result;
use crate::storage::block::{BlockKind, BlockNo};
use crate::storage::data::run_body::{BodyRef, RunBody};
use crate::storage::directory;
use crate::storage::entry::{COUNTERS_PER_SPACE, Space, TreeId};
use crate::storage::fs::disk::Disk;
use crate::storage::fs::ownership::Ownership;
use crate::storage::ids::ID_BLOCK;
use crate::storage::index::catalog::Catalog;
use crate::storage::journal::frame::salt_in_header;
use crate::storage::manifest::Manifest;
use crate::storage::position::JournalNo;
use crate::storage::runs::run::Run;

pub(crate) struct Salvage {
    raw: RawBlocks,
    /// Without it, entries that were removed cannot be told from live ones.
    catalog: Option<Catalog>,
    overlay: Overlay,
    id_ceiling: Option<u64>,
    /// What could not be read, in words.
    pub problems: Vec<String>,
    /// Entries known to be gone. A problem may have cost more.
    pub lost_entries: u64,
    _ownership: Option<Ownership>,
}

impl Salvage {
    pub fn open(path: &Path) -> Result<Self> {
        let disk = Disk::new(path, None)?;
        directory::require_store(&disk)?;
        let ownership = Ownership::borrow(&disk)?;
        let mut problems = Vec::new();
        let manifest = Manifest::read(&disk)
            .inspect_err(|_| problems.push("the manifest is damaged or missing".to_owned()))
            .ok();

        let mut journals = Vec::new();
        for number in disk.journals()? {
            let (bytes, error) = match std::fs::File::open(disk.journal_path(number)) {
                Ok(file) => sectors::read(file, 0, u64::MAX),
                Err(cause) => (Vec::new(), Some(cause)),
            };
            if error.is_none() || !bytes.is_empty() {
                journals.push((number, bytes));
            }
            problems.extend(error.map(|cause| format!("journal {} cannot be read whole: {cause}", number.0)));
        }
        let in_journals = || journals.iter().find_map(|(number, bytes)| salt_in_header(bytes, *number));
        let salt = manifest.as_ref().map(|manifest| manifest.salt).or_else(in_journals);
        let raw = RawBlocks::scan(&disk, salt, &mut problems)?;

        // A manifest whose journal is gone may be an old copy, so the newest catalog is better.
        let current = manifest
            .as_ref()
            .filter(|manifest| journals.iter().any(|(number, _)| *number == manifest.first_journal));
        let newest = match current {
            Some(manifest) => manifest.catalog,
            None => raw.newest_catalog().or(manifest.as_ref().and_then(|manifest| manifest.catalog)),
        };
        let catalog =
            newest.and_then(|blob| Catalog::load(blob, |link| raw.blob(link).ok_or(())).ok().flatten());
        if catalog.is_none() && (newest.is_some() || current.is_none() && !raw.is_empty()) {
            problems.push(
                "the catalog is damaged, so every run that was found is used, dead or alive".to_owned(),
            );
        }

        let first_journal = (catalog.as_ref().map(|catalog| catalog.first_journal))
            .or(current.map(|manifest| manifest.first_journal))
            .or(journals.first().map(|(number, _)| *number))
            .unwrap_or(JournalNo::FIRST);
        let mut overlay =
            Overlay::new(catalog.as_ref().map(|catalog| catalog.counters.clone()).unwrap_or_default());
        let synced = manifest.as_ref().map(|manifest| manifest.synced);
        overlay.replay(&journals, first_journal, raw.salt(), synced, &mut problems);

        let id_ceiling = manifest.map(|manifest| manifest.id_ceiling);
        Ok(Self { raw, catalog, overlay, id_ceiling, problems, lost_entries: 0, _ownership: ownership })
    }

    /// An id above all that the store handed out, given the highest that was found in it.
    pub fn next_id(&self, highest_found: u64) -> u64 {
        self.id_ceiling.unwrap_or(highest_found + 2 * ID_BLOCK).max(highest_found + 1)
    }

    pub fn counters(&self) -> BTreeMap<Space, [u64; COUNTERS_PER_SPACE]> {
        self.overlay.counters.clone()
    }

    /// Shows the entries of the trees that `wanted` picks, newest first. If the catalog is lost,
    /// older versions of an entry may follow. An entry moves only between trees that are picked
    /// together.
    pub fn for_each(
        &mut self,
        wanted: impl Fn(TreeId) -> bool,
        mut show: impl FnMut(Salvaged) -> Result<()>,
    ) -> Result<()> {
        self.overlay.written().filter(|entry| wanted(entry.tree)).try_for_each(&mut show)?;

        let mut runs: Vec<(BlockNo, Option<&Run>)> = match &self.catalog {
            Some(catalog) => catalog
                .runs
                .iter()
                .filter(|(tree, ..)| wanted(*tree))
                .map(|(.., run)| (run.block, Some(run)))
                .collect(),
            None => self.raw.numbers_of(BlockKind::Run).map(|block| (block, None)).collect(),
        };
        runs.sort_unstable_by_key(|(block, _)| Reverse(*block));
        for (block, known) in runs {
            let body = self.raw.content(block).and_then(|content| RunBody::parse(&content));
            let Some(body) = body.filter(|body| known.is_none_or(|run| run.matches(body))) else {
                if let Some(run) = known {
                    self.lost_entries += run.live();
                    self.problems.push(format!(
                        "run {} is damaged; it held {} records with ids from {} to {}",
                        block.0,
                        run.live(),
                        run.ids.min,
                        run.ids.max
                    ));
                }
                continue;
            };
            let live = body
                .entries()
                .enumerate()
                .filter(|(slot, _)| wanted(body.tree()) && known.is_none_or(|run| run.is_live(*slot)));
            for (_, entry) in live {
                let Some(replayed) = self.overlay.replayed(body.tree(), entry.key, entry.head) else {
                    continue;
                };
                let bytes = match entry.body {
                    BodyRef::Inline(bytes) => Some(bytes.into()),
                    BodyRef::Chunked(blob) => self.raw.blob(blob),
                };
                match bytes {
                    Some(bytes) => show(replayed.with_body(bytes))?,
                    None => {
                        self.lost_entries += 1;
                        self.problems.push(format!("the payload of record {} is damaged", entry.key.id));
                    }
                }
            }
        }
        Ok(())
    }
}
