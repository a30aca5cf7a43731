//! Reading the whole index, and changing it by one transaction for each checkpoint.

use std::convert::Infallible;

use sled::Transactional;
use sled::transaction::{ConflictableTransactionError, TransactionError};

use super::db::{Db, SEGMENT_BYTES};
use super::keys::{self, CHECKPOINT_KEY, COUNTERS_TREE, Checkpoint, Digest, META_TREE};
use super::usage::Usage;
use crate::model::{Error, Result};
use crate::storage::entry::{CounterValues, Schema, Space, TreeId};
use crate::storage::fs::disk::Disk;
use crate::storage::fs::names::INDEX;
use crate::storage::runs::flush::IndexChanges;
use crate::storage::runs::run::{Run, RunKey};

/// An open index that was found whole.
pub(in crate::storage) struct Index {
    pub(super) db: Db,
    pub(super) schema: Schema,
    digest: Digest,
    pub usage: Usage,
}

/// An entry of the index.
pub(in crate::storage) enum Listed {
    Run(TreeId, Run),
    Counters(Space, CounterValues),
}

/// A change to one of the trees that [`tree_names`] lists.
struct Write {
    tree: usize,
    key: Vec<u8>,
    value: Option<Vec<u8>>,
}

/// The schema's trees in its order, then ours.
pub(super) fn tree_names(schema: Schema) -> impl Iterator<Item = &'static str> {
    schema.iter().map(|kind| kind.name).chain([COUNTERS_TREE, META_TREE])
}

impl Index {
    /// Makes an empty index, in place of whatever an unfinished checkpoint left there.
    pub fn create(disk: &Disk, schema: Schema) -> Result<Self> {
        let path = disk.root().join(INDEX);
        disk.remove(&path)?;
        let db = Db::open(disk, &path, SEGMENT_BYTES)?;
        db.write(|db| tree_names(schema).try_for_each(|name| db.open_tree(name).map(drop)))?;
        disk.sync_root()?;
        Ok(Self { db, schema, digest: Digest::default(), usage: Usage::default() })
    }

    /// Opens the index and shows all of it. What was shown counts only if this succeeds.
    pub fn open(disk: &Disk, schema: Schema, mut show: impl FnMut(Listed)) -> Result<(Self, Checkpoint)> {
        let path = disk.root().join(INDEX);
        disk.list(&path)?;
        let db = Db::open(disk, &path, SEGMENT_BYTES)?;
        let (mut digest, mut usage) = (Digest::default(), Usage::default());
        let stored = db.read(|db| {
            for (tree, name) in tree_names(schema).enumerate().filter(|(_, name)| *name != META_TREE) {
                for entry in &db.open_tree(name)? {
                    let (key, value) = entry?;
                    let Some(listed) = parse(schema, tree, &key, &value) else { return Ok(None) };
                    digest.add(name, &key, &value);
                    usage.entry_bytes += (key.len() + value.len()) as u64;
                    if let Listed::Run(_, run) = &listed {
                        usage.add(run);
                    }
                    show(listed);
                }
            }
            Ok(db.open_tree(META_TREE)?.get(CHECKPOINT_KEY)?.and_then(|value| Checkpoint::decode(&value)))
        })?;
        match stored {
            Some((checkpoint, expected)) if expected == digest => {
                Ok((Self { db, schema, digest, usage }, checkpoint))
            }
            _ => Err(Error::corrupt(&path, "its entries do not add up to a checkpoint")),
        }
    }

    /// Applies all the changes or none, and syncs. Doing it twice does no harm.
    pub fn commit(&mut self, changes: &IndexChanges, checkpoint: Checkpoint) -> Result<()> {
        let (names, writes) = (Vec::from_iter(tree_names(self.schema)), self.writes(changes)?);
        let account = |digest: &mut Digest, usage: &mut Usage, write: &Write, old: Option<&[u8]>| {
            let run =
                |value| self.schema.get(write.tree).and_then(|kind| keys::parse_run(kind, &write.key, value));
            if let Some(old) = old {
                digest.remove(names[write.tree], &write.key, old);
                usage.entry_bytes -= (write.key.len() + old.len()) as u64;
                run(old).iter().for_each(|(_, run)| usage.remove(run));
            }
            if let Some(new) = &write.value {
                digest.add(names[write.tree], &write.key, new);
                usage.entry_bytes += (write.key.len() + new.len()) as u64;
                run(new).iter().for_each(|(_, run)| usage.add(run));
            }
        };
        let committed = self.db.write(|db| {
            let trees = names.iter().map(|name| db.open_tree(name)).collect::<sled::Result<Vec<_>>>()?;
            let outcome = trees[..].transaction(|trees| {
                let (mut digest, mut usage) = (self.digest, self.usage.clone());
                for write in &writes {
                    let old = match &write.value {
                        Some(value) => trees[write.tree].insert(&write.key[..], &value[..])?,
                        None => trees[write.tree].remove(&write.key[..])?,
                    };
                    account(&mut digest, &mut usage, write, old.as_deref());
                }
                trees[names.len() - 1].insert(CHECKPOINT_KEY, checkpoint.encode(digest))?;
                Ok::<_, ConflictableTransactionError<Infallible>>((digest, usage))
            });
            outcome.map_err(|TransactionError::Storage(error)| error)
        })?;
        (self.digest, self.usage) = committed;
        Ok(())
    }

    fn writes(&self, changes: &IndexChanges) -> Result<Vec<Write>> {
        let run_write = |key: RunKey, value| {
            let tree = self.schema.iter().position(|kind| kind.kind == key.tree.kind);
            let tree = tree.ok_or_else(|| {
                Error::corrupt(self.db.path(), format!("no tree has the kind {}", key.tree.kind))
            })?;
            Ok(Write { tree, key: keys::run_key(&self.schema[tree], key), value })
        };
        let runs =
            changes.runs.iter().map(|(tree, run)| run_write(run.key(*tree), Some(keys::run_value(run))));
        let dropped = changes.dropped.iter().map(|&key| run_write(key, None));
        let counters = changes.counters.iter().map(|(space, values)| {
            Ok(Write {
                tree: self.schema.len(),
                key: space.0.to_be_bytes().into(),
                value: keys::counters_value(values),
            })
        });
        runs.chain(dropped).chain(counters).collect()
    }
}

fn parse(schema: Schema, tree: usize, key: &[u8], value: &[u8]) -> Option<Listed> {
    match schema.get(tree) {
        Some(kind) => keys::parse_run(kind, key, value).map(|(tree, run)| Listed::Run(tree, run)),
        None => keys::parse_counters(key, value).map(|(space, values)| Listed::Counters(space, values)),
    }
}
