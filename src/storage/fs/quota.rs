//! Makes a store's directory look like a disk of the size of its cap. So the cap is kept by the code that survives a
//! full disk, and holds whatever is being written.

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

struct Account {
    /// At least what the files have, but for the writes under way. Removals show only when the files are measured again.
    used: u64,
    /// By the writes under way.
    granted: u64,
}

/// Room for one write. Once it is dropped, that counts as used.
pub(in crate::storage) struct Grant<'a> {
    quota: &'a Quota,
    bytes: u64,
}

impl Quota {
    pub fn new(cap: DiskCap) -> Self {
        Self { cap, account: Mutex::new(Account { used: u64::MAX, granted: 0 }) }
    }

    pub fn grant(&self, root: &Path, bytes: u64) -> io::Result<Grant<'_>> {
        let (mut account, bytes) = (self.account.lock(), bytes + ROUNDING_BYTES);
        if self.room_in(&account) < bytes {
            account.used = allocated_bytes(root);
        }
        if self.room_in(&account) < bytes {
            let cause = format!("the store's files are at its `max_disk_bytes` of {}", self.cap.bytes());
            return Err(io::Error::new(io::ErrorKind::StorageFull, cause));
        }
        account.granted += bytes;
        Ok(Grant { quota: self, bytes })
    }

    /// The most that could be granted.
    pub fn free_bytes(&self, root: &Path) -> u64 {
        let mut account = self.account.lock();
        account.used = allocated_bytes(root);
        self.room_in(&account).saturating_sub(ROUNDING_BYTES)
    }

    fn room_in(&self, account: &Account) -> u64 {
        self.cap.bytes().saturating_sub(account.used).saturating_sub(account.granted + MARGIN_BYTES)
    }
}

impl Drop for Grant<'_> {
    fn drop(&mut self) {
        let mut account = self.quota.account.lock();
        (account.used, account.granted) =
            (account.used.saturating_add(self.bytes), account.granted - self.bytes);
    }
}

/// A file with two names counts twice, as it does for a tool that adds the files up.
pub(super) fn allocated_bytes(path: &Path) -> u64 {
    let Ok(metadata) = fs::symlink_metadata(path) else { return 0 };
    let entries =
        metadata.is_dir().then(|| fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    os::allocated_bytes(&metadata) + entries.map(|entry| allocated_bytes(&entry.path())).sum::<u64>()
}
