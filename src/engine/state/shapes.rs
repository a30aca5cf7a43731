//! A queue's table of shapes. This is memory only; `policy::shapes` keeps it in step with the trees.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{
    Encoding, Error, Graft, QueueSettings, Result, Shape, ShapeEntry, ShapeNo, ShapeRole, ShapeSerial,
};

/// For each role.
const MAX_SHAPES: usize = 1024;
/// Each thread that pushes brings shapes with serials of its own, and threads may come and go.
const MAX_REMEMBERED: usize = 4096;

#[derive(Clone, Default)]
pub(crate) struct Shapes {
    entries: BTreeMap<ShapeNo, ShapeEntry>,
    /// The payloads' entry that was stored last, which most jobs have.
    newest: Option<(ShapeNo, Encoding)>,
    /// The entries that are known to cover the shapes of this process.
    covering: FxHashMap<(ShapeSerial, ShapeRole), ShapeNo>,
    /// The last to be added to those. Most queues have no other.
    last_covered: Option<((ShapeSerial, ShapeRole), ShapeNo)>,
}

impl Shapes {
    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (ShapeNo, &ShapeEntry)> {
        self.entries.iter().map(|(number, entry)| (*number, entry))
    }

    /// The entries that new values may get, newest first.
    pub fn in_use(&self, role: ShapeRole) -> impl Iterator<Item = (ShapeNo, &Encoding)> {
        let in_use = self.iter().rev().filter(move |(_, entry)| entry.role == role && !entry.retired);
        in_use.map(|(number, entry)| (number, &entry.encoding))
    }

    /// After the migration of an empty queue, that is a retired one.
    pub fn newest_pushed(&self) -> Option<(ShapeNo, &Arc<Shape>)> {
        let is_retired = self.in_use(ShapeRole::Pushed).next().is_none();
        let mut pushed = self
            .iter()
            .rev()
            .filter(|(_, entry)| entry.role == ShapeRole::Pushed && entry.retired == is_retired);
        pushed.find_map(|(number, entry)| Some((number, entry.encoding.shape()?)))
    }

    pub fn contains(&self, number: ShapeNo) -> bool {
        !number.needs_entry() || self.entries.contains_key(&number)
    }

    /// Whether a migration still has to rewrite what has this number.
    pub fn is_retired(&self, number: ShapeNo) -> bool {
        self.entries.get(&number).is_none_or(|entry| entry.retired)
    }

    #[inline(always)]
    pub fn encoding(&self, number: ShapeNo, settings: &QueueSettings) -> Encoding {
        if number.is_plain() {
            return settings.migrating_from.unwrap_or(settings.codec).without_shape();
        }
        if let Some((_, encoding)) = self.newest.as_ref().filter(|(newest, _)| *newest == number) {
            return encoding.clone();
        }
        self.older_encoding(number)
    }

    #[inline(never)]
    fn older_encoding(&self, number: ShapeNo) -> Encoding {
        let missing = || match number {
            ShapeNo::JSON => Encoding::Json,
            _ => Encoding::Bincode(Some(Arc::new(Shape::unreadable()))),
        };
        self.entries.get(&number).map_or_else(missing, |entry| entry.encoding.clone())
    }

    /// The number for a new value, if that is known without comparing shapes.
    #[inline(always)]
    pub fn number(&self, role: ShapeRole, encoding: &Encoding, settings: &QueueSettings) -> Option<ShapeNo> {
        match encoding.shape() {
            Some(shape) => match self.last_covered {
                Some((last, number)) if last == (shape.serial(), role) => Some(number),
                _ => self.covering.get(&(shape.serial(), role)).copied(),
            },
            // During a migration the plain number marks what is still to be rewritten.
            None => (encoding.codec() == settings.codec && settings.migrating_from.is_none())
                .then_some(ShapeNo::PLAIN),
        }
    }

    /// The number for values with this encoding, and the entry to store under it first if one must grow or be added.
    pub fn plan(&self, role: ShapeRole, encoding: &Encoding) -> Result<(ShapeNo, Option<ShapeEntry>)> {
        let add = || {
            self.free_number()
                .filter(|_| self.in_use(role).count() < MAX_SHAPES)
                .map(|number| (number, Some(encoding.clone())))
        };
        let (number, encoding) = self.find(role, encoding).or_else(add).ok_or_else(|| Error::invalid(format!(
            "the queue has stored {MAX_SHAPES} versions of its types, which is the limit; bring its jobs to one with `Store::migrate`"
        )))?;
        Ok((number, encoding.map(|encoding| ShapeEntry { role, retired: false, encoding })))
    }

    /// An entry that fits, and what it must grow into first.
    fn find(&self, role: ShapeRole, encoding: &Encoding) -> Option<(ShapeNo, Option<Encoding>)> {
        let mut grown = None;
        for (number, stored) in self.in_use(role).filter(|(_, stored)| stored.codec() == encoding.codec()) {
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

    /// The entries that go at the end of a migration. The highest number stays taken, so that the next is higher,
    /// and so does the only shape that tells what the queue is for.
    pub fn obsolete(&self) -> Vec<ShapeNo> {
        let newest = self.newest_pushed().map(|(number, _)| number);
        let retired =
            self.iter().rev().skip(1).filter(|(number, entry)| entry.retired && Some(*number) != newest);
        retired.map(|(number, _)| number).collect()
    }

    pub fn remember(&mut self, role: ShapeRole, shape: &Shape, number: ShapeNo) {
        if self.covering.len() == MAX_REMEMBERED {
            self.covering.clear();
        }
        self.covering.insert((shape.serial(), role), number);
        self.last_covered = Some(((shape.serial(), role), number));
    }

    /// Numbers rise for as long as they can, so that a job which a repair brings back meets no
    /// other shape under its own.
    pub fn free_number(&self) -> Option<ShapeNo> {
        let highest = self.entries.last_key_value().map_or(0, |(number, _)| number.0);
        (highest..=u16::MAX).chain(1..highest).map(ShapeNo).find(|&number| !self.contains(number))
    }

    pub fn insert(&mut self, number: ShapeNo, entry: ShapeEntry) {
        if entry.retired {
            self.covering.clear();
            self.last_covered = None;
        }
        if entry.role == ShapeRole::Pushed
            || self.newest.as_ref().is_some_and(|(newest, _)| *newest == number)
        {
            self.newest = Some((number, entry.encoding.clone()));
        }
        self.entries.insert(number, entry);
    }

    pub fn remove(&mut self, number: ShapeNo) {
        self.newest.take_if(|(newest, _)| *newest == number);
        self.entries.remove(&number);
    }
}
