use std::io::{BufRead, Write};
use std::path::Path;

use super::handle::Store;
use crate::calls::{Backup, Compact, DiskBytes, MaxDiskBytes, Verify};
use crate::model::{Result, Verified, check_is_no_url};

/// # Maintenance
impl Store {
    /// Reads the whole store from the disk, and checks every checksum, count and invariant. The
    /// store stays in use meanwhile.
    ///
    /// # Errors
    ///
    /// [`Corrupt`](crate::Error::Corrupt) names the first damage found. On PostgreSQL, checksums are left to the server.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?; let id = store.queue("numbers")?.push(&7)?;
    /// assert_eq!(store.verify()?.jobs, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn verify(&self) -> Result<Verified> {
        self.backend().call(&Verify)
    }

    /// Gives back all the disk space of removed jobs, by copying the rest. The store stays in
    /// use meanwhile, and a kill at any point loses nothing.
    ///
    /// A store does this by itself once about half of it is garbage. On PostgreSQL it is a `VACUUM`.
    pub fn compact(&self) -> Result<()> {
        self.backend().call(&Compact)
    }

    /// The size of the store's files.
    pub fn disk_bytes(&self) -> Result<u64> {
        self.backend().call(&DiskBytes)
    }

    /// Its [cap](crate::StoreOptions::max_disk_bytes), if it has one.
    pub fn max_disk_bytes(&self) -> Result<Option<u64>> {
        self.backend().call(&MaxDiskBytes)
    }

    /// Writes a copy of this moment as a new store at `path`, which must be free or an empty
    /// directory. The store stays in use meanwhile, and the copy appears only when it is whole
    /// and synced. In the copy, running jobs are ready.
    ///
    /// # Errors
    ///
    /// With [`PartialCopy`](crate::Error::PartialCopy), the copy is written and lacks only the damaged jobs that it names.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?; let id = store.queue("numbers")?.push(&7)?;
    /// # let dir = tempfile::tempdir()?; let path = dir.path().join("backup");
    /// store.backup(&path)?;
    /// assert!(sledq::Store::open(&path)?.job(id)?.is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn backup(&self, path: impl AsRef<Path>) -> Result<()> {
        check_is_no_url(path.as_ref())?;
        self.backend().call(&Backup { path: path.as_ref().into() })
    }

    /// Writes this moment as JSON Lines: every job with its id and state, and every key,
    /// schedule and setting. The store stays in use meanwhile. Running jobs are written as ready.
    ///
    /// # Errors
    ///
    /// With [`PartialCopy`](crate::Error::PartialCopy), the copy is written and lacks only the damaged jobs that it names.
    ///
    /// ```
    /// # let store = sledq::Store::temporary()?; let id = store.queue("numbers")?.push(&7)?;
    /// let mut lines = Vec::new();
    /// store.export(&mut lines)?;
    /// assert_eq!(sledq::Store::temporary()?.import(&lines[..])?, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn export(&self, mut out: impl Write) -> Result<()> {
        self.backend().export(&mut out)
    }

    /// Reads an [export](Self::export) into a store that holds no jobs, keys or schedules yet,
    /// and returns the number of jobs. It replaces empty queues of the same names, whose handles
    /// get [`QueueDeleted`](crate::Error::QueueDeleted). Meanwhile pushes, backups and exports get
    /// [`Importing`](crate::Error::Importing), and none of its jobs starts.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Error::Invalid) names a bad line. After an error or a kill nothing of the
    /// import is left, so it can be run again.
    pub fn import(&self, mut input: impl BufRead) -> Result<u64> {
        self.backend().import(&mut input)
    }
}
