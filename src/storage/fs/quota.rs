//! Makes a store's directory look like a disk of the size of its cap. So the cap is kept by the code that survives a
//! full disk, and holds whatever is being written.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::{fs, io};

use parking_lot::Mutex;

use super::os;
use crate::model::DiskCap;

/// For the blocks that the file system adds by itself, as to directories and to its lists of extents.
const MARGIN_BYTES: u64 = 128 << 10;
/// A write may begin and end within a block.
const ROUNDING_BYTES: u64 = 8 << 10;

pub(super) struct Quota {
    pub cap: DiskCap,
    account: Mutex<Account>,
}

#[derive(Default)]
struct Account {
    /// What each entry of the store's directory had when it was last measured. `None` until all have been.
    sizes: Option<HashMap<OsString, u64>>,
    /// The entries that must be measured again.
    changed: HashSet<OsString>,
    /// To the writes under way.
    granted: u64,
}

/// Room for one write to an entry of the store's directory.
pub(in crate::storage) struct Grant<'a> {
    quota: &'a Quota,
    entry: &'a OsStr,
    bytes: u64,
}

impl Quota {
    pub fn new(cap: DiskCap) -> Self {
        Self { cap, account: Mutex::default() }
    }

    pub fn grant<'a>(&'a self, root: &Path, entry: &'a OsStr, bytes: u64) -> io::Result<Grant<'a>> {
        let mut account = self.account.lock();
        if self.room_in(&mut account, root) < bytes {
            // sled gives space back on threads of its own.
            account.sizes = None;
            if self.room_in(&mut account, root) < bytes {
                return Err(self.cap.full());
            }
        }
        account.granted += bytes + ROUNDING_BYTES;
        Ok(Grant { quota: self, entry, bytes: bytes + ROUNDING_BYTES })
    }

    /// The most that could be granted.
    pub fn free_bytes(&self, root: &Path) -> u64 {
        self.room_in(&mut self.account.lock(), root)
    }

    /// With `None`, any entry may have changed.
    pub fn note_change(&self, entry: Option<&OsStr>) {
        let mut account = self.account.lock();
        match entry {
            Some(entry) => _ = account.changed.insert(entry.to_owned()),
            None => account.sizes = None,
        }
    }

    fn room_in(&self, Account { sizes, changed, granted }: &mut Account, root: &Path) -> u64 {
        let sizes = sizes.get_or_insert_with(|| {
            changed.extend(fs::read_dir(root).into_iter().flatten().flatten().map(|entry| entry.file_name()));
            HashMap::new()
        });
        for entry in changed.drain() {
            match allocated_bytes(&root.join(&entry)) {
                0 => sizes.remove(&entry),
                bytes => sizes.insert(entry, bytes),
            };
        }
        let used =
            sizes.values().sum::<u64>() + fs::metadata(root).map_or(0, |root| os::allocated_bytes(&root));
        self.cap.bytes().saturating_sub(used + *granted + MARGIN_BYTES + ROUNDING_BYTES)
    }
}

impl Drop for Grant<'_> {
    fn drop(&mut self) {
        let mut account = self.quota.account.lock();
        account.changed.insert(self.entry.to_owned());
        account.granted -= self.bytes;
    }
}

/// A file with two names counts twice, as it does for a tool that adds the files up.
pub(super) fn allocated_bytes(path: &Path) -> u64 {
    let Ok(metadata) = fs::symlink_metadata(path) else { return 0 };
    let entries =
        metadata.is_dir().then(|| fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    os::allocated_bytes(&metadata) + entries.map(|entry| allocated_bytes(&entry.path())).sum::<u64>()
}
