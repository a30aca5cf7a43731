//! One sled database, used the one way that is both fast and safe: each value is written once,
//! under a rising key, and never removed. Space comes back when a whole volume is dropped.
//!
//! `docs/format.md` lists what this assumes of sled.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::sled_log::{self, SEGMENT_BYTES};
use crate::model::{DiskStep, Error, Result};
use crate::storage::block::{Block, BlockKind, BlockNo, Salt};
use crate::storage::fs::disk::{self, Disk, DiskFile};
use crate::storage::fs::sync_behind::sync_behind;

/// Keys are laid out this far past the last value, so that no value lands in the last leaf,
/// which is the only one that splits.
const PLACEHOLDERS_AHEAD: u64 = 24;
/// Or five: rising keys leave nine in each leaf, and every second one is a spacer that stays empty.
/// sled reads and caches whole leaves, so that halves its memory and the cost of a stray read.
const BLOCKS_PER_LEAF: u64 = 4;
/// A split moves at most two other leaves, so this many write at most five eighths of a segment.
const SPLITS_PER_FLUSH: u64 = 8;
/// About two segments. sled writes nothing until it has filled one.
const MIN_BLOCKS_TO_SYNC_BEHIND: u64 = 256;
/// sled evicts only when one of its 256 cache shards has queued this many accesses.
const ACCESSES_PER_EVICTION: usize = 64;

/// sled's own threads may hold its file lock for a moment after it is dropped.
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// What must be found in one sled database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::storage) struct VolumeInfo {
    /// It holds the blocks from this one up to the next volume's first.
    pub first: BlockNo,
    /// Bytes of blocks written to it, dead or alive.
    pub bytes: u64,
    /// How far sled's own log is synced.
    pub log_end: u64,
}

pub(in crate::storage) struct Volume {
    disk: Disk,
    path: PathBuf,
    salt: Salt,
    first: BlockNo,
    /// The error says why there is no database.
    open: RwLock<Result<OpenDb>>,
    /// Where sled's log stood when it was last opened.
    snapshot_at: AtomicU64,
    last_leaf: AtomicU64,
}

struct OpenDb {
    db: sled::Db,
    /// Our own handle on sled's file: its `flush` starts writeback but does not sync.
    file: DiskFile,
}

impl OpenDb {
    fn log_end(&self) -> u64 {
        (self.db.context.pagecache.log.stable_offset() + 1).unsigned_abs()
    }
}

fn key(number: BlockNo) -> [u8; 8] {
    number.0.to_be_bytes()
}

/// Sorts between this block's key and the next one's.
fn spacer_key(number: BlockNo) -> [u8; 9] {
    let mut spacer = [0; 9];
    spacer[..8].copy_from_slice(&key(number));
    spacer
}

impl Volume {
    /// A volume whose files are not opened or created yet.
    pub fn new(disk: &Disk, salt: Salt, first: BlockNo) -> Self {
        Self {
            disk: disk.clone(),
            path: disk.volume_path(first),
            salt,
            first,
            open: RwLock::new(Err(Error::StoreClosed)),
            snapshot_at: AtomicU64::new(0),
            last_leaf: AtomicU64::new(0),
        }
    }

    pub fn first(&self) -> BlockNo {
        self.first
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the database, in place of whatever an unfinished checkpoint left there.
    pub fn create(&self) -> Result<()> {
        self.close();
        self.disk.remove(&self.path)?;
        *self.open.write() = Ok(self.start()?);
        self.disk.sync_root()
    }

    /// Opens the database, or opens it again: sled's errors stick until then.
    pub fn reopen(&self, info: VolumeInfo) -> Result<()> {
        sled_log::check(&self.path, info.log_end)?;
        // sled would take a snapshot that it never finished writing for its newest, and fail.
        for name in disk::list(&self.path)?.iter().filter(|name| name.ends_with(".generating")) {
            self.disk.remove(&self.path.join(name))?;
        }
        let mut open = self.open.write();
        discard(std::mem::replace(&mut *open, Err(Error::StoreClosed)));
        *open = self.start().and_then(|db| match db.log_end() >= info.log_end {
            true => Ok(db),
            false => Err(Error::corrupt(&self.path, "sled lost the end of its log")),
        });
        open.as_ref().map(drop).map_err(Error::clone)
    }

    /// Makes sled take a snapshot if its next open would replay more than `max_replay_bytes`.
    /// It takes one only when it opens.
    pub fn bound_replay(&self, info: VolumeInfo, max_replay_bytes: u64) -> Result<()> {
        if info.log_end.saturating_sub(self.snapshot_at.load(Relaxed)) > max_replay_bytes {
            self.reopen(info)
        } else {
            Ok(())
        }
    }

    pub fn close(&self) {
        discard(std::mem::replace(&mut *self.open.write(), Err(Error::StoreClosed)));
    }

    fn start(&self) -> Result<OpenDb> {
        let deadline = Instant::now() + LOCK_WAIT;
        let db = loop {
            let config = sled::Config::new()
                .path(&self.path)
                .segment_size(SEGMENT_BYTES as usize)
                .cache_capacity(1 << 20)
                .flush_every_ms(None);
            match self.guard(DiskStep::Create, || config.open()) {
                Err(Error::Io { cause, .. }) if is_lock_busy(&cause) && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                opened => break opened?,
            }
        };
        // sled syncs neither its settings nor the directory in which it replaced its snapshot.
        for name in disk::list(&self.path)?.iter().filter(|name| *name != "blobs") {
            self.disk.open(self.path.join(name))?.sync()?;
        }
        self.disk.sync_directory(&self.path)?;
        let open = OpenDb { db, file: self.disk.open(self.path.join("db"))? };
        self.snapshot_at.store(open.log_end(), Relaxed);
        Ok(open)
    }

    /// Hands the kind and content of a block to `read`, once its checksum is found right.
    pub fn read<T>(&self, number: BlockNo, read: impl FnOnce(BlockKind, &[u8]) -> T) -> Result<T> {
        let open = self.open.read();
        let db = &open.as_ref().map_err(Error::clone)?.db;
        let value = self.contain("read", || {
            let value = db.get(key(number))?;
            self.prompt_eviction(db, number)?;
            Ok(value)
        })?;
        match value.as_deref().and_then(Block::decode) {
            Some(block) if (block.salt, block.number) == (self.salt, number) => {
                Ok(read(block.kind, block.content))
            }
            _ => Err(Error::corrupt(&self.path, format!("block {} is wrong or missing", number.0))),
        }
    }

    /// The first number from `from` up that has never held a value.
    pub fn first_unused(&self, from: BlockNo) -> Result<BlockNo> {
        let open = self.open.read();
        let db = &open.as_ref().map_err(Error::clone)?.db;
        self.contain("read", || {
            for entry in db.range(key(from)..).rev() {
                let (key, value) = entry?;
                if let (Some(key), false) = (key.first_chunk(), value.is_empty()) {
                    return Ok(BlockNo(u64::from_be_bytes(*key)).plus(1));
                }
            }
            Ok(from)
        })
    }

    /// Writes and syncs `blocks`, whose numbers lie in `from..until`. Returns the log's new end.
    pub fn write<'a>(
        &self,
        from: BlockNo,
        until: BlockNo,
        blocks: impl Iterator<Item = (BlockNo, BlockKind, &'a [u8])>,
    ) -> Result<u64> {
        let open = self.open.read();
        let open = open.as_ref().map_err(Error::clone)?;
        self.lay_out_keys(open, from, until.plus(PLACEHOLDERS_AHEAD))?;
        if until.0 - from.0 < MIN_BLOCKS_TO_SYNC_BEHIND {
            self.insert(open, blocks, &|| ())?;
        } else {
            sync_behind(|| open.file.sync(), |ask_for_sync| self.insert(open, blocks, ask_for_sync))?;
        }
        open.file.sync()?;
        Ok(open.log_end())
    }

    /// Inserts and flushes the blocks, and tells whenever more of the log has reached its file.
    fn insert<'a>(
        &self,
        open: &OpenDb,
        blocks: impl Iterator<Item = (BlockNo, BlockKind, &'a [u8])>,
        log_grew: &dyn Fn(),
    ) -> Result<()> {
        let (mut encoded, mut log_end) = (Vec::new(), open.log_end());
        for (number, kind, content) in blocks {
            Block { salt: self.salt, number, kind, content }.encode(&mut encoded);
            self.guard(DiskStep::Write, || {
                open.db.insert(key(number), &encoded[..])?;
                self.prompt_eviction(&open.db, number)
            })?;
            if open.log_end() > log_end {
                log_end = open.log_end();
                log_grew();
            }
        }
        self.guard(DiskStep::Write, || open.db.flush()).map(drop)
    }

    /// Inserts the keys with empty values, so that sled splits its leaves while they are tiny.
    /// Splitting full leaves instead writes each value four times.
    ///
    /// A split is also when sled moves pages out of sparse segments, which it reuses one segment
    /// later without a sync. Syncing well within each segment makes that safe.
    fn lay_out_keys(&self, open: &OpenDb, from: BlockNo, until: BlockNo) -> Result<()> {
        let mut synced_at = open.log_end();
        for number in (from.0..until.0).map(BlockNo) {
            self.guard(DiskStep::Write, || {
                if !open.db.contains_key(key(number))? {
                    open.db.insert(key(number), &[])?;
                    open.db.insert(spacer_key(number), &[])?;
                }
                // Only a flush tells how far the log has grown.
                if number.0 % (SPLITS_PER_FLUSH * BLOCKS_PER_LEAF) == 0 {
                    open.db.flush()?;
                }
                Ok(())
            })?;
            if open.log_end() - synced_at >= SEGMENT_BYTES / 8 {
                self.sync(open)?;
                synced_at = open.log_end();
            }
        }
        self.sync(open)
    }

    fn sync(&self, open: &OpenDb) -> Result<()> {
        self.guard(DiskStep::Write, || open.db.flush())?;
        open.file.sync()
    }

    /// Fills the access queue of this leaf's cache shard. Left alone, sled keeps about 600 MiB
    /// of leaves whatever its cache capacity; with this it keeps one leaf for each shard.
    fn prompt_eviction(&self, db: &sled::Db, number: BlockNo) -> sled::Result<()> {
        let leaf = number.0 / BLOCKS_PER_LEAF;
        if self.last_leaf.swap(leaf, Relaxed) != leaf {
            for _ in 0..ACCESSES_PER_EVICTION {
                db.contains_key(key(number))?;
            }
        }
        Ok(())
    }

    fn guard<T>(&self, step: DiskStep, call: impl FnOnce() -> sled::Result<T>) -> Result<T> {
        self.disk.step(step, &self.path, || Ok(()))?;
        self.contain("write", call)
    }

    /// Turns sled's errors, and its panics on damaged files, into ours.
    fn contain<T>(&self, action: &'static str, call: impl FnOnce() -> sled::Result<T>) -> Result<T> {
        use io::ErrorKind::{InvalidData, UnexpectedEof};
        match catch_unwind(AssertUnwindSafe(call)) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(sled::Error::Io(cause))) if !matches!(cause.kind(), UnexpectedEof | InvalidData) => {
                Err(Error::io(action, &self.path, cause))
            }
            Ok(Err(other)) => Err(Error::corrupt(&self.path, format!("sled reports: {other}"))),
            Err(_) => Err(Error::corrupt(&self.path, "sled panicked while using it")),
        }
    }
}

/// sled reports a held lock only in words.
fn is_lock_busy(cause: &io::Error) -> bool {
    cause.to_string().contains("could not acquire lock")
}

/// sled's destructor panics if its last sync fails. All that we rely on was synced before.
fn discard(open: Result<OpenDb>) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(open)));
}

impl Drop for Volume {
    fn drop(&mut self) {
        self.close();
    }
}
