use std::ops::{Deref, DerefMut};

use super::entry::{Head, Key, TreeId, Value};
use super::runs::trees::Trees;
use super::state::Storage;
use crate::model::Result;

/// The trees at one moment, readable at leisure while the store goes on. It keeps the data that it
/// needs from being deleted.
pub(crate) struct TreesSnapshot(Trees);

impl TreesSnapshot {
    pub fn of(storage: &Storage) -> Self {
        Self(storage.trees.snapshot())
    }

    /// Moves an entry in this copy alone. `to` gives its new tree, key and head.
    pub fn move_entry(
        &mut self,
        tree: TreeId,
        key: Key,
        to: impl FnOnce(&Trees, &[u8]) -> Result<(TreeId, Key, Head)>,
    ) -> Result<()> {
        let Value { head, body } = self.0.remove(tree, key)?;
        let (tree, key, head) = to(&self.0, &head)?;
        self.0.insert(tree, key, Value { head, body });
        Ok(())
    }
}

impl Deref for TreesSnapshot {
    type Target = Trees;

    fn deref(&self) -> &Trees {
        &self.0
    }
}

impl DerefMut for TreesSnapshot {
    fn deref_mut(&mut self) -> &mut Trees {
        &mut self.0
    }
}
