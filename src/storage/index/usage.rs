use std::collections::BTreeMap;

use crate::storage::extent::FileNo;
use crate::storage::runs::run::Run;

/// How much of each data file the index needs.
#[derive(Clone, Default)]
pub(in crate::storage) struct Usage {
    /// A file in which nothing is live has no entry.
    by_file: BTreeMap<FileNo, u64>,
    /// Of the index's own keys and values.
    pub entry_bytes: u64,
}

impl Usage {
    pub fn live_bytes_in(&self, file: FileNo) -> u64 {
        self.by_file.get(&file).copied().unwrap_or(0)
    }

    pub fn live_bytes(&self) -> u64 {
        self.by_file.values().sum()
    }

    pub fn files(&self) -> impl Iterator<Item = FileNo> {
        self.by_file.keys().copied()
    }

    pub(super) fn add(&mut self, run: &Run) {
        run.live_bytes_by_file().for_each(|(file, bytes)| *self.by_file.entry(file).or_default() += bytes);
    }

    pub(super) fn remove(&mut self, run: &Run) {
        for (file, bytes) in run.live_bytes_by_file() {
            match self.live_bytes_in(file).saturating_sub(bytes) {
                0 => self.by_file.remove(&file),
                left => self.by_file.insert(file, left),
            };
        }
    }
}
