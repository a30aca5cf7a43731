//! One sled database, made safe to rely on. `docs/internals/format.md` lists what this assumes of sled.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::model::{DiskCap, DiskStep, Error, HomeProcess, Result};
use crate::storage::fs::disk::{Disk, required_file_error};
use crate::storage::fs::file::DiskFile;
use std::sync::OnceLock;

/// sled puts a node above a quarter of this in a file that it never syncs. No node of ours gets there.
pub(in crate::storage) const SEGMENT_BYTES: u64 = 1 << 20;
pub(in crate::storage) const LOG_FILE: &str = "db";
const CACHE_BYTES: u64 = 1 << 20;
/// sled's own threads may hold its file lock for a moment after it is dropped.
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// The process in which sled started its shared threads. In any other, it would wait for them for ever.
static SLED_HOME: OnceLock<HomeProcess> = OnceLock::new();

pub(in crate::storage) struct Db {
    db: Contained,
    /// Our own handle on sled's file: its `flush` starts writeback but does not sync.
    log: DiskFile,
    disk: Disk,
    path: PathBuf,
}

impl Db {
    /// Opens the database at `path`, or makes it. All that it then holds is synced, except its name.
    pub fn open(disk: &Disk, path: &Path, segment_bytes: u64) -> Result<Self> {
        if SLED_HOME.get_or_init(HomeProcess::current).in_forked_child() {
            let cause = "this process was forked after its parent had used sled, and lacks sled's threads";
            return Err(Error::io("open", path, io::Error::other(cause)));
        }
        if disk.exists(path) {
            // sled would take a snapshot that it never finished writing for its newest, and fail.
            for name in disk.list(path)?.iter().filter(|name| name.ends_with(".generating")) {
                disk.remove(&path.join(name))?;
            }
        }
        let config = sled::Config::new()
            .path(disk.locate(path).map_err(|cause| required_file_error(path, cause))?)
            .segment_size(segment_bytes as usize)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(None);
        // Handed over while it is empty, so that the store's user can remove whatever a kill leaves in it.
        disk.step(DiskStep::Create, path, || {
            std::fs::create_dir_all(disk.locate(path)?).and_then(|()| disk.hand_over(path))
        })?;
        let _grant = grant_for_sled(disk, path)?;
        let deadline = Instant::now() + LOCK_WAIT;
        let opened = loop {
            match contain("open", path, || config.open()) {
                Err(Error::Io { cause, .. }) if is_lock_busy(&cause) && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                opened => break opened,
            }
        };
        // Even an open that fails may have made files.
        let names = disk.list(path).unwrap_or_default();
        let handed_over = names.iter().map(|name| path.join(name)).try_for_each(|file| disk.hand_over(&file));
        let db = Contained(Some(opened?));
        let this =
            Self { db, log: disk.open(path.join(LOG_FILE))?, disk: disk.clone(), path: path.to_owned() };
        handed_over.map_err(|cause| Error::io("hand over", path, cause))?;
        // sled syncs neither its settings nor the directory in which it replaced its snapshot.
        for name in disk.list(path)?.iter().filter(|name| *name != "blobs") {
            disk.open(path.join(name))?.sync()?;
        }
        disk.sync_directory(path).map(|()| this)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read<T>(&self, read: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        self.call(DiskStep::Read, read)
    }

    /// After an error the database must be opened again, since sled's errors stick.
    pub fn write<T>(&self, write: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        let _grant = grant_for_sled(&self.disk, &self.path)?;
        self.call(DiskStep::Write, write)
    }

    /// Returns once all that was written would survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.write(|db| db.flush())?;
        self.log.sync()
    }

    fn call<T>(&self, step: DiskStep, call: impl FnOnce(&sled::Db) -> sled::Result<T>) -> Result<T> {
        self.disk.step(step, &self.path, || Ok(()))?;
        let db = self.db.0.as_ref().ok_or(Error::StoreClosed)?;
        contain(step.action(), &self.path, || call(db))
    }
}

/// sled's own writes do not pass through [`Disk`], so under a cap there must be room for the most that they take.
fn grant_for_sled<'a>(disk: &'a Disk, path: &'a Path) -> Result<impl Sized + use<'a>> {
    disk.grant(path, disk.cap().map_or(0, DiskCap::index_step_bytes))
        .map_err(|cause| Error::io("write", path, cause))
}

/// Turns sled's errors, and its panics on damaged files, into ours.
fn contain<T>(action: &'static str, path: &Path, call: impl FnOnce() -> sled::Result<T>) -> Result<T> {
    use io::ErrorKind::{InvalidData, UnexpectedEof};
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(cause))) if !matches!(cause.kind(), UnexpectedEof | InvalidData) => {
            Err(Error::io(action, path, cause))
        }
        Ok(Err(other)) => Err(Error::corrupt(path, format!("sled reports: {other}"))),
        Err(_) => Err(Error::corrupt(path, "sled panicked while using it")),
    }
}

/// sled reports a held lock only in words.
fn is_lock_busy(cause: &io::Error) -> bool {
    cause.to_string().contains("could not acquire lock")
}

/// `None` only while it is dropped.
struct Contained(Option<sled::Db>);

impl Drop for Contained {
    fn drop(&mut self) {
        // sled's destructor panics if its last sync fails. All that we rely on was synced before.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(self.0.take())));
    }
}
