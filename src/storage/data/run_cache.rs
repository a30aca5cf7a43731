//! Getting a run's body under the store's mutex, where no file may be read.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cache::{Cache, Place};
use super::files::DataFiles;
use super::run_body::{RunBody, Slots};
use crate::model::{Error, Result};
use crate::storage::entry::TreeId;
use crate::storage::extent::{Extent, RunNo};

/// What happens when a body is not in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::storage) enum OnMiss {
    /// The run is noted, and the read fails with [`Error::WouldBlock`].
    Defer,
    /// It is read at once. That is for trees that no other thread waits for.
    Read,
    /// Like `Read`, in a commit that should have prepared this read before its first change. It holds
    /// up every other call, and a failure halts the store.
    Unforeseen,
}

pub(in crate::storage) struct RunCache {
    pub files: Arc<DataFiles>,
    pub on_miss: OnMiss,
    /// The runs that were deferred.
    pub missed: FxHashMap<RunNo, (TreeId, Extent)>,
    /// Hashed trees are probed all over, so they have a budget that scans cannot flush.
    hashed: Cache,
    ordered: Cache,
}

impl RunCache {
    pub fn new(files: Arc<DataFiles>, ordered_bytes: usize, hashed_bytes: usize) -> Self {
        let (hashed, ordered) = (Cache::new(hashed_bytes), Cache::new(ordered_bytes));
        Self { files, on_miss: OnMiss::Read, missed: FxHashMap::default(), hashed, ordered }
    }

    #[inline]
    pub fn body(&mut self, tree: TreeId, extent: Extent) -> Result<Arc<RunBody>> {
        self.lend(tree, extent).cloned()
    }

    /// Lending spares a search two atomic operations for each run that it only looks into.
    #[inline(always)]
    pub fn lend(&mut self, tree: TreeId, extent: Extent) -> Result<&Arc<RunBody>> {
        let place = match self.cache(tree).find(extent.run_number()) {
            Some(place) => place,
            None => self.miss(tree, extent)?,
        };
        Ok(self.cache(tree).at(place))
    }

    #[inline(always)]
    pub fn lend_cached(&mut self, tree: TreeId, extent: Extent) -> Option<&Arc<RunBody>> {
        let cache = self.cache(tree);
        cache.find(extent.run_number()).map(|place| cache.at(place))
    }

    pub fn cached(&mut self, tree: TreeId, extent: Extent) -> Option<Arc<RunBody>> {
        self.lend_cached(tree, extent).cloned()
    }

    #[cold]
    fn miss(&mut self, tree: TreeId, extent: Extent) -> Result<Place> {
        if self.on_miss == OnMiss::Defer {
            self.missed.insert(extent.run_number(), (tree, extent));
            return Err(Error::WouldBlock);
        }
        debug_assert!(self.on_miss != OnMiss::Unforeseen, "a commit read {tree:?} after its first change");
        let body = self.files.read_run(tree, extent)?;
        Ok(self.cache(tree).insert(extent.run_number(), body))
    }

    /// Whether an entry that moves to a memtable may go on sharing its run's buffer. Once the cache is too small, each
    /// move may read its run anew, and the memtable would keep all those buffers alive.
    #[inline(always)]
    pub fn may_share_buffers(&self) -> bool {
        !self.ordered.has_evicted
    }

    /// For a checkpoint, which frees the buffers that the memtables have shared.
    pub fn share_buffers_again(&mut self) {
        self.ordered.has_evicted = false;
    }

    pub fn insert(&mut self, extent: Extent, body: Arc<RunBody>) {
        self.cache(body.tree()).insert(extent.run_number(), body);
    }

    pub fn remove(&mut self, tree: TreeId, extent: Extent) {
        self.cache(tree).remove(extent.run_number());
    }

    #[inline]
    fn cache(&mut self, tree: TreeId) -> &mut Cache {
        if tree.is_hashed() { &mut self.hashed } else { &mut self.ordered }
    }
}
