//! What a store's files are called.

use std::path::PathBuf;

use super::disk::Disk;
use crate::model::Result;
use crate::storage::extent::FileNo;
use crate::storage::position::JournalNo;

pub(in crate::storage) const NEW_MANIFEST: &str = "sledq.manifest.new";
pub(in crate::storage) const RESERVE: &str = "reserve";
pub(in crate::storage) const LOCK: &str = "sledq.lock";
pub(in crate::storage) const INDEX: &str = "index";
/// These two lie in [`INDEX`], beside sled's files.
pub(in crate::storage) const INDEX_BACKUP: &str = "backup";
pub(in crate::storage) const NEW_INDEX_BACKUP: &str = "backup.new";
const JOURNAL_PREFIX: &str = "journal-";
const DATA_PREFIX: &str = "data-";
/// Of format 1.
const VOLUME_PREFIX: &str = "sled-";

impl Disk {
    pub(in crate::storage) fn journal_path(&self, number: JournalNo) -> PathBuf {
        self.root().join(format!("{JOURNAL_PREFIX}{:012}", number.0))
    }

    pub(in crate::storage) fn data_path(&self, number: FileNo) -> PathBuf {
        self.root().join(format!("{DATA_PREFIX}{:012}", number.0))
    }

    pub(in crate::storage) fn volume_path(&self, first_block: u64) -> PathBuf {
        self.root().join(format!("{VOLUME_PREFIX}{first_block:012}"))
    }

    pub(in crate::storage) fn journals(&self) -> Result<Vec<JournalNo>> {
        Ok(self.numbered(JOURNAL_PREFIX)?.into_iter().map(JournalNo).collect())
    }

    pub(in crate::storage) fn data_files(&self) -> Result<Vec<FileNo>> {
        Ok(self
            .numbered(DATA_PREFIX)?
            .into_iter()
            .filter_map(|number| number.try_into().ok().map(FileNo))
            .collect())
    }

    /// Each by the number of its first block.
    pub(in crate::storage) fn volumes(&self) -> Result<Vec<u64>> {
        self.numbered(VOLUME_PREFIX)
    }

    fn numbered(&self, prefix: &str) -> Result<Vec<u64>> {
        let names = self.list(self.root())?;
        let mut numbers: Vec<_> = names.iter().filter_map(|name| number_after(prefix, name)).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }
}

/// Whether it is the name of a journal, a data file or a volume.
pub(in crate::storage) fn holds_data(name: &str) -> bool {
    [JOURNAL_PREFIX, DATA_PREFIX, VOLUME_PREFIX].iter().any(|prefix| number_after(prefix, name).is_some())
}

fn number_after(prefix: &str, name: &str) -> Option<u64> {
    name.strip_prefix(prefix).filter(|digits| digits.len() >= 12)?.parse().ok()
}
