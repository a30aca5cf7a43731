//! Finds a block wherever it is: waiting for a checkpoint, cached, or in a volume.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cache::Cache;
use super::run_body::RunBody;
use super::volume::Volume;
use crate::model::{Error, Result, StorageConfig};
use crate::storage::block::{Blob, BlockNo};
use crate::storage::entry::{Body, TreeId};
use crate::storage::fs::disk::Disk;

/// Enough for one run from each layer of a large tree, which is what a scan needs.
const SNAPSHOT_CACHE_BYTES: usize = 32 << 20;
const MAX_UPCOMING_RUNS: usize = 64;

/// Sealed bytes that no checkpoint has committed yet.
#[derive(Clone)]
pub(in crate::storage) enum Unwritten {
    Run(Arc<RunBody>),
    Blob(Arc<[u8]>),
}

pub(in crate::storage) struct Blocks {
    disk: Disk,
    /// Oldest first.
    pub volumes: Vec<Arc<Volume>>,
    pub next: BlockNo,
    pub unwritten: FxHashMap<BlockNo, Unwritten>,
    /// Bytes sealed since the last checkpoint began.
    pub fresh_bytes: u64,
    /// Runs that were emptied since the last checkpoint began.
    pub dropped: Vec<BlockNo>,
    /// Runs that are worth reading ahead.
    pub upcoming: Vec<BlockNo>,
    /// Hashed trees are probed all over, so they have a budget that scans cannot flush.
    hashed_cache: Cache,
    ordered_cache: Cache,
}

impl Blocks {
    pub fn new(disk: &Disk, volumes: Vec<Arc<Volume>>, config: &StorageConfig) -> Self {
        Self {
            disk: disk.clone(),
            volumes,
            next: BlockNo::FIRST,
            unwritten: FxHashMap::default(),
            fresh_bytes: 0,
            dropped: Vec::new(),
            upcoming: Vec::new(),
            hashed_cache: Cache::new(config.key_cache_bytes),
            ordered_cache: Cache::new(config.cache_bytes),
        }
    }

    /// A copy with empty caches, so that it reads what is really on the disk.
    pub fn snapshot(&self) -> Self {
        Self {
            disk: self.disk.clone(),
            volumes: self.volumes.clone(),
            unwritten: self.unwritten.clone(),
            dropped: Vec::new(),
            upcoming: Vec::new(),
            hashed_cache: Cache::new(SNAPSHOT_CACHE_BYTES),
            ordered_cache: Cache::new(SNAPSHOT_CACHE_BYTES),
            ..*self
        }
    }

    pub fn root(&self) -> &Path {
        self.disk.root()
    }

    #[inline]
    pub fn run_body(
        &mut self,
        tree: TreeId,
        block: BlockNo,
        is_expected: impl FnOnce(&RunBody) -> bool,
    ) -> Result<Arc<RunBody>> {
        match self.cache(tree).get(block) {
            Some(body) => Ok(body),
            None => self.fetch_run_body(tree, block, is_expected),
        }
    }

    fn fetch_run_body(
        &mut self,
        tree: TreeId,
        block: BlockNo,
        is_expected: impl FnOnce(&RunBody) -> bool,
    ) -> Result<Arc<RunBody>> {
        if let Some(Unwritten::Run(body)) = self.unwritten.get(&block) {
            return Ok(body.clone());
        }
        let volume = self.volume_of(block)?;
        let body = volume.read(block, |_, content| RunBody::parse(content))?;
        let body = body.filter(|body| body.tree() == tree && is_expected(body)).map(Arc::new);
        let body = body.ok_or_else(|| {
            Error::corrupt(volume.path(), format!("run {} is not as the catalog says", block.0))
        })?;
        self.cache(tree).insert(block, body.clone());
        Ok(body)
    }

    #[inline]
    pub fn body_bytes(&self, body: &Body) -> Result<Arc<[u8]>> {
        match body {
            Body::Inline(bytes) => Ok(bytes.clone()),
            Body::Chunked(blob) => self.blob(*blob),
        }
    }

    pub fn blob(&self, blob: Blob) -> Result<Arc<[u8]>> {
        if let Some(Unwritten::Blob(bytes)) = self.unwritten.get(&blob.first) {
            return Ok(bytes.clone());
        }
        let volume = self.volume_of(blob.first)?;
        let bytes =
            blob.assemble(|number, out| volume.read(number, |_, content| out.extend_from_slice(content)))?;
        bytes.map(Arc::from).ok_or_else(|| {
            Error::corrupt(volume.path(), format!("the chunks from {} have the wrong length", blob.first.0))
        })
    }

    /// The run gets the number `next`.
    pub fn add_run(&mut self, body: RunBody) {
        let block = self.allocate(1);
        self.fresh_bytes += body.content().len() as u64;
        self.unwritten.insert(block, Unwritten::Run(Arc::new(body)));
    }

    pub fn add_blob(&mut self, bytes: Arc<[u8]>) -> Blob {
        let blob = Blob { first: self.next, len: bytes.len() as u64 };
        self.allocate(blob.block_count());
        self.fresh_bytes += blob.len;
        self.unwritten.insert(blob.first, Unwritten::Blob(bytes));
        blob
    }

    pub fn drop_run(&mut self, tree: TreeId, block: BlockNo) {
        self.unwritten.remove(&block);
        self.cache(tree).remove(block);
        self.dropped.push(block);
    }

    /// Lets go of the blocks below `until`, which a checkpoint has committed.
    pub fn mark_written(&mut self, until: BlockNo) {
        let written: Vec<_> = self.unwritten.extract_if(|&block, _| block < until).collect();
        for (block, bytes) in written {
            if let Unwritten::Run(body) = bytes {
                self.cache_body(block, body);
            }
        }
    }

    pub fn cache_body(&mut self, block: BlockNo, body: Arc<RunBody>) {
        self.cache(body.tree()).insert(block, body);
    }

    /// Asks for a run to be read ahead, unless it is at hand or enough are asked for already.
    pub fn request_read_ahead(&mut self, tree: TreeId, block: BlockNo) {
        if self.upcoming.len() < MAX_UPCOMING_RUNS
            && !self.cache(tree).contains(block)
            && !self.unwritten.contains_key(&block)
        {
            self.upcoming.push(block);
        }
    }

    fn allocate(&mut self, count: u64) -> BlockNo {
        let first = self.next;
        self.next = first.plus(count);
        first
    }

    #[inline]
    fn cache(&mut self, tree: TreeId) -> &mut Cache {
        if tree.is_hashed() { &mut self.hashed_cache } else { &mut self.ordered_cache }
    }

    pub fn volume_of(&self, block: BlockNo) -> Result<&Arc<Volume>> {
        let volume = self.volumes.iter().rfind(|volume| volume.first() <= block);
        volume.ok_or_else(|| Error::corrupt(self.root(), format!("no volume holds block {}", block.0)))
    }
}
