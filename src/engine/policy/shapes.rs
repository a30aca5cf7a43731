//! Shapes in the trees, and which entry a new value gets.

use std::collections::hash_map::{Entry, HashMap};

use crate::engine::state::layout::{TreeKind, decode_json, encode_json, numbered};
use crate::engine::state::shapes::Shapes;
use crate::model::{Encoding, Error, QueueId, Result, ShapeEntry, ShapeNo, ShapeRole, SharedBytes};
use crate::storage::{Commit, Reservation, TreeId, Trees};

/// The entries that an open has read, by their JSON. Queues of one type so share its shape.
pub(crate) type LoadedShapes = HashMap<SharedBytes, ShapeEntry>;

/// Reads a queue's stored shapes.
pub(crate) fn load_shapes(trees: &mut Trees, queue: QueueId, loaded: &mut LoadedShapes) -> Result<Shapes> {
    let mut shapes = Shapes::default();
    trees.for_each(queue.tree(TreeKind::Shapes), |trees, key, value| {
        let entry = match loaded.entry(trees.load(&value.body)?) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => decode_json(trees, new.key()).map(|entry| new.insert(entry))?,
        };
        shapes.insert(ShapeNo(key.rank as u16), entry.clone());
        Ok::<_, Error>(())
    })?;
    Ok(shapes)
}

/// One queue's shapes, open for change.
pub(crate) struct ShapesEdit<'a, 's> {
    pub commit: &'a mut Commit<'s>,
    pub queue: QueueId,
    pub shapes: &'a mut Shapes,
}

impl ShapesEdit<'_, '_> {
    /// The entry that describes values with this encoding, which is grown or added if need be.
    pub fn admit(&mut self, role: ShapeRole, encoding: &Encoding) -> Result<ShapeNo> {
        let (number, entry) = self.shapes.plan(role, encoding)?;
        entry.map_or(Ok(()), |entry| self.store(number, entry))?;
        encoding.shape().into_iter().for_each(|shape| self.shapes.remember(role, shape, number));
        Ok(number)
    }

    /// Stores an entry as it is given, in place of any with that number.
    pub fn store(&mut self, number: ShapeNo, entry: ShapeEntry) -> Result<()> {
        let body = encode_json(&entry)?;
        // From the reserve if need be, since a pop that cannot decode its job must be able to keep it.
        self.commit.make_room(Reservation::to_drain(body.len()))?;
        if self.shapes.contains(number) {
            self.commit.remove(self.tree(), numbered(number.0))?;
        }
        self.commit.put(self.tree(), numbered(number.0), &[], &body);
        self.shapes.insert(number, entry);
        Ok(())
    }

    /// For the start of a migration.
    pub fn retire_all(&mut self) -> Result<()> {
        for (number, entry) in self.read_all()? {
            self.store(number, ShapeEntry { retired: true, ..entry })?;
        }
        Ok(())
    }

    /// For the end of a migration.
    pub fn remove_retired(&mut self) -> Result<()> {
        self.read_all()?;
        for number in self.shapes.obsolete() {
            self.commit.remove(self.tree(), numbered(number.0))?;
            self.shapes.remove(number);
        }
        Ok(())
    }

    /// Also makes sure that each can be replaced without the disk, and that there is room for it.
    fn read_all(&mut self) -> Result<Vec<(ShapeNo, ShapeEntry)>> {
        let (tree, entries) =
            (self.tree(), Vec::from_iter(self.shapes.iter().map(|(number, entry)| (number, entry.clone()))));
        self.commit.reader().prefetch_first(tree, entries.len())?;
        self.commit.make_room(Reservation::to_drain(2 * self.commit.trees().bytes(tree) as usize))?;
        Ok(entries)
    }

    fn tree(&self) -> TreeId {
        self.queue.tree(TreeKind::Shapes)
    }
}
