use std::ops::{Deref, DerefMut};

use super::data::files::FilePin;
use super::data::run_cache::RunCache;
use super::entry::{Key, TreeId, Value};
use super::head::Head;
use super::runs::trees::Trees;
use super::state::Storage;
use super::stored::Stored;
use crate::model::Result;

/// Enough for one run from each layer of a large tree, which is what a scan needs.
const CACHE_BYTES: usize = 20 << 20;

/// The trees at one moment, readable at leisure while the store goes on. It keeps the data that it
/// needs from being deleted.
pub(crate) struct TreesSnapshot {
    trees: Trees,
    _pins: Vec<FilePin>,
}

impl TreesSnapshot {
    pub fn of(storage: &Storage) -> Self {
        // With empty caches, so that it reads what is really on the disk.
        let files = &storage.trees.cache.files;
        let cache = RunCache::new(files.clone(), CACHE_BYTES, CACHE_BYTES);
        Self { trees: storage.trees.copy_with(cache), _pins: files.pin_all() }
    }

    /// Moves an entry in this copy alone. `to` gives its new tree, key and head.
    pub fn move_entry(
        &mut self,
        tree: TreeId,
        key: Key,
        to: impl FnOnce(&Trees, &[u8]) -> Result<(TreeId, Key, Head)>,
    ) -> Result<()> {
        let Value { head, body } = self.trees.remove(tree, key)?;
        let (tree, key, head) = to(&self.trees, &head)?;
        self.trees.insert(tree, key, Stored::new(&head, body.as_ref()));
        Ok(())
    }
}

impl Deref for TreesSnapshot {
    type Target = Trees;

    fn deref(&self) -> &Trees {
        &self.trees
    }
}

impl DerefMut for TreesSnapshot {
    fn deref_mut(&mut self) -> &mut Trees {
        &mut self.trees
    }
}
