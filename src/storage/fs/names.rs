//! What a store's files are called.

use std::fs;
use std::path::{Path, PathBuf};

use super::disk::{self, Disk};
use crate::model::Result;
use crate::storage::block::BlockNo;
use crate::storage::position::JournalNo;

pub(in crate::storage) const MANIFEST: &str = "sledq.manifest";
pub(in crate::storage) const NEW_MANIFEST: &str = "sledq.manifest.new";
pub(in crate::storage) const RESERVE: &str = "reserve";
pub(in crate::storage) const LOCK: &str = "sledq.lock";
const JOURNAL_PREFIX: &str = "journal-";
const VOLUME_PREFIX: &str = "sled-";

impl Disk {
    pub(in crate::storage) fn journal_path(&self, number: JournalNo) -> PathBuf {
        self.root().join(format!("{JOURNAL_PREFIX}{:012}", number.0))
    }

    pub(in crate::storage) fn volume_path(&self, first: BlockNo) -> PathBuf {
        self.root().join(format!("{VOLUME_PREFIX}{:012}", first.0))
    }

    pub(in crate::storage) fn journals(&self) -> Result<Vec<JournalNo>> {
        Ok(self.numbered(JOURNAL_PREFIX)?.into_iter().map(JournalNo).collect())
    }

    pub(in crate::storage) fn volumes(&self) -> Result<Vec<BlockNo>> {
        Ok(self.numbered(VOLUME_PREFIX)?.into_iter().map(BlockNo).collect())
    }

    fn numbered(&self, prefix: &str) -> Result<Vec<u64>> {
        let names = disk::list(self.root())?;
        let mut numbers: Vec<_> = names.iter().filter_map(|name| number_after(prefix, name)).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Bytes in the store's files.
    pub fn used_bytes(&self) -> u64 {
        bytes_under(self.root())
    }
}

/// Whether it is the name of a journal or a volume.
pub(in crate::storage) fn holds_data(name: &str) -> bool {
    [JOURNAL_PREFIX, VOLUME_PREFIX].iter().any(|prefix| number_after(prefix, name).is_some())
}

fn number_after(prefix: &str, name: &str) -> Option<u64> {
    name.strip_prefix(prefix).filter(|digits| digits.len() >= 12)?.parse().ok()
}

/// A file that a checkpoint removes while we look counts as empty.
fn bytes_under(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_under(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |metadata| metadata.len()),
    }
}
