//! The index's trees in sled: reading all of them, and changing them by a transaction.

use std::convert::Infallible;
use std::path::Path;

use sled::Transactional;
use sled::transaction::{ConflictableTransactionError, TransactionError};

use super::db::{Db, SEGMENT_BYTES};
use super::keys::{self, CHECKPOINT_KEY, Checkpoint, Digest, META_TREE};
use super::transaction::{Transaction, Write, tree_names};
use super::usage::Usage;
use crate::model::{Error, Result};
use crate::storage::entry::{CounterValues, Schema, Space, TreeId};
use crate::storage::fs::disk::Disk;
use crate::storage::fs::names::{INDEX, INDEX_BACKUP};
use crate::storage::runs::run::Run;

/// How many entries go into one transaction of a whole copy.
const WRITES_PER_PART: usize = 1024;

/// Trees that were found whole.
pub(super) struct IndexTrees {
    db: Db,
    schema: Schema,
    digest: Digest,
    pub usage: Usage,
}

/// All that an index lists.
#[derive(Default)]
pub(in crate::storage) struct Contents {
    pub runs: Vec<(TreeId, Run)>,
    pub counters: Vec<(Space, CounterValues)>,
}

impl IndexTrees {
    /// Makes empty ones, in place of whatever sled has left there.
    pub fn create(disk: &Disk, schema: Schema) -> Result<Self> {
        let path = disk.root().join(INDEX);
        if disk.exists(&path) {
            for name in disk.list(&path)?.iter().filter(|name| *name != INDEX_BACKUP) {
                disk.remove(&path.join(name))?;
            }
            disk.sync_directory(&path)?;
        }
        let db = Db::open(disk, &path, SEGMENT_BYTES)?;
        Ok(Self { db, schema, digest: Digest::default(), usage: Usage::default() })
    }

    /// Opens them and checks them against their digest.
    pub fn open(
        disk: &Disk,
        schema: Schema,
        mut contents: Option<&mut Contents>,
    ) -> Result<(Self, Checkpoint)> {
        let path = disk.root().join(INDEX);
        disk.list(&path)?;
        let db = Db::open(disk, &path, SEGMENT_BYTES)?;
        let (mut digest, mut usage) = (Digest::default(), Usage::default());
        let damaged = || Error::corrupt(&path, "its entries do not add up to a checkpoint");
        for_each_entry(&db, schema, |tree, name, key, value| {
            digest.add(name, key, value);
            usage.entry_bytes += (key.len() + value.len()) as u64;
            if let Some(kind) = schema.get(tree) {
                let (tree, run) = keys::parse_run(kind, key, value).ok_or_else(damaged)?;
                usage.add(&run);
                if let Some(contents) = &mut contents {
                    contents.runs.push((tree, run));
                }
            } else if let Some(contents) = &mut contents {
                contents.counters.push(keys::parse_counters(key, value).ok_or_else(damaged)?);
            }
            Ok(())
        })?;
        let stored = db.read(|db| db.open_tree(META_TREE)?.get(CHECKPOINT_KEY))?;
        match stored.and_then(|value| keys::parse_meta(&value)) {
            Some((checkpoint, expected)) if expected == digest => {
                Ok((Self { db, schema, digest, usage }, checkpoint))
            }
            _ => Err(damaged()),
        }
    }

    pub fn path(&self) -> &Path {
        self.db.path()
    }

    /// Applies all of it or none. Doing it twice does no harm.
    pub fn apply(&mut self, Transaction { checkpoint, writes }: &Transaction) -> Result<()> {
        let names = Vec::from_iter(tree_names(self.schema));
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
        (self.digest, self.usage) = self.db.write(|db| {
            let trees = names.iter().map(|name| db.open_tree(name)).collect::<sled::Result<Vec<_>>>()?;
            let outcome = trees[..].transaction(|trees| {
                let (mut digest, mut usage) = (self.digest, self.usage.clone());
                for write in writes {
                    let old = match &write.value {
                        Some(value) => trees[write.tree].insert(&write.key[..], &value[..])?,
                        None => trees[write.tree].remove(&write.key[..])?,
                    };
                    account(&mut digest, &mut usage, write, old.as_deref());
                }
                trees[names.len() - 1].insert(CHECKPOINT_KEY, keys::meta_value(*checkpoint, digest))?;
                Ok::<_, ConflictableTransactionError<Infallible>>((digest, usage))
            });
            outcome.map_err(|TransactionError::Storage(error)| error)
        })?;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.db.sync()
    }

    /// Shows transactions that would make them from nothing. Only the last reaches `checkpoint`.
    pub fn copy(
        &self,
        checkpoint: Checkpoint,
        show: &mut dyn FnMut(&Transaction) -> Result<()>,
    ) -> Result<()> {
        let mut part = Transaction { checkpoint: checkpoint.unfinished(), writes: Vec::new() };
        for_each_entry(&self.db, self.schema, |tree, _, key, value| {
            part.writes.push(Write { tree, key: key.to_vec(), value: Some(value.to_vec()) });
            if part.writes.len() == WRITES_PER_PART {
                show(&part)?;
                part.writes.clear();
            }
            Ok(())
        })?;
        show(&Transaction { checkpoint, ..part })
    }
}

/// Shows each entry outside `meta`, with its tree's place and name.
fn for_each_entry(
    db: &Db,
    schema: Schema,
    mut show: impl FnMut(usize, &str, &[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    db.read(|db| {
        for (tree, name) in tree_names(schema).enumerate().filter(|(_, name)| *name != META_TREE) {
            for entry in &db.open_tree(name)? {
                let (key, value) = entry?;
                if let Err(error) = show(tree, name, &key, &value) {
                    return Ok(Err(error));
                }
            }
        }
        Ok(Ok(()))
    })?
}
