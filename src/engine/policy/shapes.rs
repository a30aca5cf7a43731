//! Shapes in the trees, and which entry a new value gets.

use std::sync::Arc;

use crate::engine::state::layout::{TreeKind, decode_json, encode_json, numbered};
use crate::engine::state::shapes::Shapes;
use crate::model::{Encoding, Error, Graft, QueueId, Result, ShapeEntry, ShapeNo, ShapeRole};
use crate::storage::{Commit, Head, Room, TreeId, Trees};

/// For each role.
const MAX_SHAPES: usize = 1024;

/// Reads a queue's stored shapes.
pub(crate) fn load_shapes(trees: &mut Trees, queue: QueueId) -> Result<Shapes> {
    let mut shapes = Shapes::default();
    trees.for_each(queue.tree(TreeKind::Shapes), |trees, key, value| {
        decode_json(trees, &trees.load(&value.body)?)
            .map(|entry| shapes.insert(ShapeNo(key.rank as u16), entry))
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
        let number = match self.find(role, encoding) {
            Some((number, None)) => number,
            Some((number, Some(encoding))) => {
                self.store(number, ShapeEntry { role, retired: false, encoding }).map(|()| number)?
            }
            None => {
                let number =
                    self.shapes.free_number().filter(|_| self.shapes.in_use(role).count() < MAX_SHAPES);
                let number = number.ok_or_else(|| Error::invalid(format!(
                    "the queue has stored {MAX_SHAPES} versions of its types, which is the limit; bring its jobs to one with `Store::migrate`"
                )))?;
                self.store(number, ShapeEntry { role, retired: false, encoding: encoding.clone() })
                    .map(|()| number)?
            }
        };
        encoding.shape().into_iter().for_each(|shape| self.shapes.remember(role, shape, number));
        Ok(number)
    }

    /// An entry that fits, and what it must grow into first.
    fn find(&self, role: ShapeRole, encoding: &Encoding) -> Option<(ShapeNo, Option<Encoding>)> {
        let mut grown = None;
        for (number, stored) in
            self.shapes.in_use(role).filter(|(_, stored)| stored.codec() == encoding.codec())
        {
            match (stored.shape(), encoding.shape()) {
                (None, None) => return Some((number, None)),
                (Some(stored), Some(shape)) => match stored.graft(shape) {
                    Graft::Covers => return Some((number, None)),
                    Graft::Grown(shape) => {
                        grown = grown.or(Some((number, Some(Encoding::Bincode(Some(Arc::new(shape)))))))
                    }
                    Graft::Conflicts => {}
                },
                _ => {}
            }
        }
        grown
    }

    /// Stores an entry as it is given, in place of any with that number.
    pub fn store(&mut self, number: ShapeNo, entry: ShapeEntry) -> Result<()> {
        let body = encode_json(&entry)?;
        // From the reserve if need be, since a pop that cannot decode its job must be able to keep it.
        self.commit.make_room(Room::to_drain(body.len()))?;
        if self.shapes.contains(number) {
            self.commit.remove(self.tree(), numbered(number.0))?;
        }
        self.commit.put(self.tree(), numbered(number.0), Head::new(), body[..].into());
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

    /// For the end of a migration. The highest number stays taken, so that the next is higher, and
    /// so does the only shape that tells what the queue is for.
    pub fn remove_retired(&mut self) -> Result<()> {
        let newest = self.shapes.newest_pushed().map(|(number, _)| number);
        for (number, _) in self
            .read_all()?
            .into_iter()
            .rev()
            .skip(1)
            .filter(|(number, entry)| entry.retired && Some(*number) != newest)
        {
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
        self.commit.make_room(Room::to_drain(2 * self.commit.trees().bytes(tree) as usize))?;
        Ok(entries)
    }

    fn tree(&self) -> TreeId {
        self.queue.tree(TreeKind::Shapes)
    }
}
