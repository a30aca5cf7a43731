//! One step of the index from a whole state to the next.

use super::keys::{self, COUNTERS_TREE, Checkpoint, META_TREE};
use crate::model::{Reader, Writer};
use crate::storage::entry::Schema;
use crate::storage::runs::flush::IndexChanges;
use crate::storage::runs::run::RunKey;

pub(super) struct Transaction {
    pub checkpoint: Checkpoint,
    pub writes: Vec<Write>,
}

pub(super) struct Write {
    /// A place in [`tree_names`].
    pub tree: usize,
    pub key: Vec<u8>,
    /// `None` removes the entry.
    pub value: Option<Vec<u8>>,
}

/// The schema's trees in its order, then ours. `meta` is last.
pub(super) fn tree_names(schema: Schema) -> impl Iterator<Item = &'static str> {
    schema.iter().map(|kind| kind.name).chain([COUNTERS_TREE, META_TREE])
}

impl Transaction {
    /// `None` if a change is to a tree that the schema lacks.
    pub fn of(schema: Schema, changes: &IndexChanges, checkpoint: Checkpoint) -> Option<Self> {
        let run_write = |key: RunKey, value| {
            let tree = schema.iter().position(|kind| kind.kind == key.tree.kind)?;
            Some(Write { tree, key: keys::run_key(&schema[tree], key), value })
        };
        let runs =
            changes.runs.iter().map(|(tree, run)| run_write(run.key(*tree), Some(keys::run_value(run))));
        let dropped = changes.dropped.iter().map(|&key| run_write(key, None));
        let counters = changes.counters.iter().map(|(space, values)| {
            let (key, value) = (space.0.to_be_bytes().into(), keys::counters_value(values));
            Some(Write { tree: schema.len(), key, value })
        });
        Some(Self { checkpoint, writes: runs.chain(dropped).chain(counters).collect::<Option<_>>()? })
    }

    pub fn write(&self, schema: Schema, out: &mut Vec<u8>) {
        let names = Vec::from_iter(tree_names(schema));
        self.checkpoint.write(out);
        for Write { tree, key, value } in &self.writes {
            out.short(names[*tree].as_bytes());
            out.short(key);
            // No entry has an empty value.
            out.long(value.as_deref().unwrap_or_default());
        }
    }

    pub fn read(schema: Schema, input: &mut Reader) -> Option<Self> {
        let (checkpoint, mut writes) = (Checkpoint::read(input)?, Vec::new());
        while !input.is_empty() {
            let (name, key, value) = (input.text()?, input.short()?.to_vec(), input.long()?);
            let tree = tree_names(schema).position(|known| known == name)?;
            writes.push(Write { tree, key, value: (!value.is_empty()).then(|| value.to_vec()) });
        }
        Some(Self { checkpoint, writes })
    }
}
