//! Ordered trees with atomic commits. This layer knows files and sled, and nothing of jobs.
//!
//! A change goes to memory and to the [`journal`]. A [`checkpoint`] packs what is in memory into
//! runs, writes them to sled, and deletes the journal. `docs/format.md` has the byte layouts and
//! the invariants.

mod block;
mod blocks;
mod cache;
mod catalog;
mod checkpoint;
mod directory;
mod disk;
mod entry;
mod filter;
mod forest;
#[doc(hidden)]
pub mod fuzz;
mod journal;
mod layer;
mod manifest;
mod open_set;
mod os;
mod read_ahead;
mod recovery;
mod reserve;
mod room;
mod run;
mod run_body;
mod salvage;
mod search;
mod sled_log;
mod staging;
mod sync_behind;
mod tree;
mod upkeep;
mod volume;

use std::sync::Arc;

pub(crate) use checkpoint::Checkpointer;
pub(crate) use disk::Disk;
pub use disk::{DiskObserver, DiskStep};
pub(crate) use entry::{Body, Head, INLINE_HEAD_BYTES, Key, Lane, MAX_HEAD_BYTES, Space, TreeId, Value};
pub(crate) use forest::{COUNTERS_PER_SPACE, Forest};
pub(crate) use journal::{Position, Syncer};
pub(crate) use open_set::lesser;
pub(crate) use recovery::{check_files, open};
pub(crate) use room::Purpose;
pub(crate) use salvage::{Salvage, Salvaged};
pub(crate) use staging::Staging;
pub(crate) use tree::FanIn;
pub(crate) use upkeep::Effort;

use self::block::BlockNo;
use self::catalog::Chain;
use self::journal::{Frame, Journal, Op, Tuning};
use self::manifest::VolumeInfo;
use self::reserve::Reserve;
use crate::{Error, Result};

/// Ids are reserved in the manifest this many at a time, so that none is handed out twice even
/// when a power cut loses the commit that used it.
const ID_BLOCK: u64 = 1 << 22;
/// A close does the replaying that sled would otherwise do while the next program starts.
const MAX_REPLAY_AFTER_CLOSE_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub(crate) struct Config {
    pub create: bool,
    pub syncs_every_commit: bool,
    pub checkpoint_bytes: u64,
    pub cache_bytes: usize,
    pub key_cache_bytes: usize,
    pub fan_in: FanIn,
    pub observer: Option<Arc<dyn DiskObserver>>,
}

impl Config {
    fn journal_tuning(&self) -> Tuning {
        if self.syncs_every_commit { Tuning::Syncs } else { Tuning::Appends }
    }
}

/// The forest with its journal. The engine keeps it under its mutex.
///
/// A commit is [`reserve`](Self::reserve), some changes, then [`commit`](Self::commit). Changes
/// show in memory at once, so that later ones can build on them. Nothing is ever rolled back: a
/// commit that fails after its first change stops the store, and a reopen finds it absent or
/// whole. `reserve` is there so that a full disk is met before that point.
pub(crate) struct Storage {
    forest: Forest,
    frame: Frame,
    /// Memory is ahead of the journal.
    uncommitted: bool,
    journal: Journal,
    syncer: Arc<Syncer>,
    reserve: Arc<Reserve>,
    disk: Disk,
    config: Config,
    salt: block::Salt,
    next_id: u64,
    id_ceiling: u64,
    chain: Chain,
    /// As of the last committed checkpoint, like the next two.
    volumes: Vec<VolumeInfo>,
    written_until: BlockNo,
    sealed_bytes: u64,
    /// What was left in the old volume when a checkpoint last looked. 0 without one.
    old_live_bytes: u64,
    /// The size of the checkpoint being written.
    writing_bytes: u64,
}

/// An entry that has left its tree, and must now be [placed](Storage::place) or
/// [discarded](Storage::discard).
#[must_use]
pub(crate) struct Lifted {
    tree: TreeId,
    key: Key,
    pub value: Value,
}

impl Storage {
    #[inline]
    pub fn forest(&self) -> &Forest {
        &self.forest
    }

    /// For reads, which fill the cache.
    #[inline]
    pub fn reader(&mut self) -> &mut Forest {
        &mut self.forest
    }

    pub fn disk(&self) -> &Disk {
        &self.disk
    }

    /// Just past the last commit.
    #[inline]
    pub fn position(&self) -> Position {
        self.journal.position()
    }

    pub fn next_id(&self) -> u64 {
        self.next_id
    }

    /// Makes sure that `count` ids can be taken. Checkpoints keep the ceiling ahead, so this
    /// syncs only on the first push after opening and for a huge batch.
    #[inline]
    pub fn reserve_ids(&mut self, count: u64) -> Result<()> {
        if self.next_id + count > self.id_ceiling {
            let ceiling = self.next_id + count + ID_BLOCK;
            self.syncer.amend(|manifest| manifest.id_ceiling = manifest.id_ceiling.max(ceiling))?;
            self.id_ceiling = ceiling;
        }
        Ok(())
    }

    #[inline]
    pub fn take_id(&mut self) -> u64 {
        debug_assert!(self.next_id < self.id_ceiling);
        self.next_id += 1;
        self.next_id - 1
    }

    /// Never hands out an id below `next_id` from now on.
    pub fn skip_ids_to(&mut self, next_id: u64) -> Result<()> {
        self.reserve_ids(next_id.saturating_sub(self.next_id))?;
        self.next_id = self.next_id.max(next_id);
        Ok(())
    }

    /// Adds an entry whose key is not in the tree.
    #[inline]
    pub fn put(&mut self, tree: TreeId, key: Key, head: Head, body: Arc<[u8]>) {
        debug_assert!(head.len() <= MAX_HEAD_BYTES);
        self.record(Op::Put { tree, key, head: &head, body: &body });
        self.forest.insert(tree, key, Value { head, body: Body::Inline(body) });
    }

    /// Takes out an entry that must be there.
    #[inline]
    pub fn lift(&mut self, tree: TreeId, key: Key) -> Result<Lifted> {
        let value = self.forest.remove(tree, key)?;
        self.uncommitted = true;
        Ok(Lifted { tree, key, value })
    }

    /// Gives the entry a new place and head, and adds `tail` to its body.
    #[inline]
    pub fn place(&mut self, entry: Lifted, to: TreeId, key: Key, head: Head, tail: &[u8]) -> Result<()> {
        debug_assert!(head.len() <= MAX_HEAD_BYTES);
        let body = self.forest.extend_body(entry.value.body, tail)?;
        self.record(Op::Move { from: entry.tree, from_key: entry.key, to, key, head: &head, tail });
        self.forest.insert(to, key, Value { head, body });
        Ok(())
    }

    #[inline]
    pub fn discard(&mut self, entry: Lifted) {
        self.record(Op::Remove { tree: entry.tree, key: entry.key });
    }

    #[inline]
    pub fn remove(&mut self, tree: TreeId, key: Key) -> Result<()> {
        self.lift(tree, key).map(|entry| self.discard(entry))
    }

    /// Empties a tree without reading it.
    pub fn clear(&mut self, tree: TreeId) {
        self.record(Op::Clear { tree });
        self.forest.clear(tree);
    }

    pub fn drop_space(&mut self, space: Space) {
        self.record(Op::DropSpace { space });
        self.forest.drop_space(space);
    }

    #[inline]
    pub fn count(&mut self, space: Space, counter: u8, amount: u64) {
        self.record(Op::Count { space, counter, amount });
        self.forest.count(space, counter, amount);
    }

    #[inline(always)]
    fn record(&mut self, op: Op) {
        self.uncommitted = true;
        self.frame.push(op);
    }

    #[inline]
    pub fn has_uncommitted(&self) -> bool {
        self.uncommitted
    }

    /// Appends the changes as one frame. After an error the store must not be used again.
    #[inline]
    pub fn commit(&mut self) -> Result<()> {
        debug_assert!(!self.frame.is_empty(), "a lifted entry was neither placed nor discarded");
        Error::check_size("commit", self.frame.len(), u32::MAX as usize, "use smaller batches")?;
        self.make_room(self.frame.len() as u64, Purpose::Drain)?;
        self.journal.append(&mut self.frame)?;
        self.frame.reset();
        self.uncommitted = false;
        Ok(())
    }

    /// Syncs everything, and gives back the ids and the space that were taken ahead.
    pub fn close(&mut self) -> Result<()> {
        let position = self.position();
        self.journal.trim()?;
        self.syncer.sync_to(position)?;
        self.syncer.amend(|manifest| {
            manifest.synced = position;
            manifest.id_ceiling = self.next_id;
        })?;
        for (volume, info) in self.forest.blocks.volumes.iter().zip(&self.volumes) {
            if self.reserve.has_room_to_reopen_sled() {
                volume.bound_replay(*info, MAX_REPLAY_AFTER_CLOSE_BYTES)?;
            }
        }
        self.fit_reserve()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        // A snapshot may outlive us, and must not keep sled's locks from the next owner.
        self.forest.blocks.volumes.iter().for_each(|volume| volume.close());
        self.syncer.close();
    }
}
