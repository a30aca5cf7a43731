//! Empty files in a store's directory, each locked by a process for as long as it has some part there.
//!
//! The system frees a lock when its process dies, and only then. So an owner can tell a client that is
//! slow or suspended from one that is gone, without any timeout.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use crate::model::{Error, Result, SessionId, unique_number};

#[derive(Clone, Copy)]
pub enum Part {
    /// It shares the store.
    Session,
    /// It owns the store or is about to, and hands it over when asked.
    Guest,
    /// It waits for a guest to hand the store over. Nobody else may take it meanwhile.
    Heir,
}

pub struct Presence {
    pub id: SessionId,
    path: PathBuf,
    file: File,
}

impl Part {
    fn prefix(self) -> &'static str {
        match self {
            Self::Session => "session-",
            Self::Guest => "guest-",
            Self::Heir => "heir-",
        }
    }

    fn path(self, store: &Path, id: SessionId) -> PathBuf {
        store.join(format!("{}{:016x}", self.prefix(), id.0))
    }

    pub fn take(self, store: &Path) -> Result<Presence> {
        let take = || loop {
            let id = SessionId::of_number(unique_number());
            let path = self.path(store, id);
            let presence = Presence { file: File::create_new(&path)?, id, path };
            presence.file.set_permissions(Permissions::from_mode(0o600))?;
            // Only root can give it away, and then the store's user must still be able to look at it.
            let _ = fchown(&presence.file, Some(fs::metadata(store)?.uid()), None);
            presence.file.lock()?;
            // Before the lock, another process may have taken it for a leftover.
            if presence.is_in_place() {
                return io::Result::Ok(presence);
            }
        };
        take().map_err(|cause| Error::io("create a file in", store, cause))
    }

    /// Removes the file of a process that is not. One that cannot be looked at counts as alive.
    pub fn is_alive(self, store: &Path, id: SessionId) -> bool {
        let path = self.path(store, id);
        match File::open(&path) {
            Ok(file) if file.try_lock_shared().is_ok() => {
                // A leftover that stays does no harm.
                let _ = fs::remove_file(path);
                false
            }
            Ok(_) => true,
            Err(cause) => !matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory),
        }
    }

    pub fn living(self, store: &Path) -> Result<Vec<SessionId>> {
        let names = fs::read_dir(store)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>());
        let names = names.map_err(|cause| Error::io("read", store, cause))?;
        let ids = names
            .iter()
            .filter_map(|name| u64::from_str_radix(name.to_str()?.strip_prefix(self.prefix())?, 16).ok());
        Ok(ids.map(SessionId).filter(|&id| self.is_alive(store, id)).collect())
    }

    pub fn is_taken(self, store: &Path) -> bool {
        self.living(store).is_ok_and(|living| !living.is_empty())
    }
}

impl Presence {
    /// False once the store was removed, moved or replaced by a copy.
    pub fn is_in_place(&self) -> bool {
        match (fs::metadata(&self.path), self.file.metadata()) {
            (Ok(there), Ok(ours)) => (there.dev(), there.ino()) == (ours.dev(), ours.ino()),
            _ => false,
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        // Whoever looks next removes a file that stays. A child between fork and exec shares the
        // descriptor, so closing ours would not free the lock.
        let _ = (fs::remove_file(&self.path), self.file.unlock());
    }
}
