//! What the journals did to the sealed entries, worked out without having those entries.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::Salvaged;
use crate::storage::block::Salt;
use crate::storage::journal::{Ending, Frames, JournalNo, Op, Position};
use crate::storage::{COUNTERS_PER_SPACE, Key, Space, TreeId};

type Place = (TreeId, Key);

/// Where an entry has ended up, and what was added to its body.
#[derive(Clone)]
pub(super) struct Fate {
    place: Place,
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Fate {
    pub fn with_body(self, body: Arc<[u8]>) -> Salvaged {
        let body = if self.tail.is_empty() { body } else { [&body[..], &self.tail].concat().into() };
        Salvaged { tree: self.place.0, key: self.place.1, head: self.head, body }
    }
}

#[derive(Clone)]
enum Origin {
    /// Put by a journal, with this body.
    Journal(Arc<[u8]>),
    /// Moved from this place in a run.
    Sealed(Place),
}

pub(super) struct Overlay {
    /// The entries that the journals put or moved, by where they are now.
    touched: BTreeMap<Place, (Origin, Fate)>,
    /// Places in runs that the journals emptied, with where the entry is now if it still exists.
    vacated: HashMap<Place, Option<Place>>,
    cleared: HashSet<TreeId>,
    dropped: HashSet<Space>,
    pub counters: BTreeMap<Space, [u64; COUNTERS_PER_SPACE]>,
}

impl Overlay {
    pub fn new(counters: BTreeMap<Space, [u64; COUNTERS_PER_SPACE]>) -> Self {
        Self {
            touched: BTreeMap::new(),
            vacated: HashMap::new(),
            cleared: HashSet::new(),
            dropped: HashSet::new(),
            counters,
        }
    }

    /// Applies every sound frame of the journals from `first` on, also those after damage.
    pub fn replay(
        &mut self,
        journals: &[(JournalNo, Vec<u8>)],
        first: JournalNo,
        salt: Option<Salt>,
        synced: Option<Position>,
        problems: &mut Vec<String>,
    ) {
        // The journal that must exist: the first, and each that follows an end mark.
        let mut required = Some(first);
        for (number, bytes) in journals.iter().filter(|(number, _)| *number >= first) {
            let Some(salt) = salt else { break };
            if let Some(missing) = required.filter(|required| required < number) {
                problems.push(format!("journal {} is missing, with its commits", missing.0));
            }
            let mut frames = Frames::ignoring_header(bytes, salt, *number);
            loop {
                for frame in frames.by_ref() {
                    Op::read_all(frame).map_while(|op| op).for_each(|op| self.apply(op));
                }
                let from = frames.position().offset;
                if frames.ending() == Ending::Marked || !frames.skip_damage() {
                    break;
                }
                problems.push(format!(
                    "the commits in bytes {from} to {} of journal {} are damaged",
                    frames.position().offset,
                    number.0
                ));
            }
            required = (frames.ending() == Ending::Marked).then(|| number.next());
            if required.is_none() && synced.is_some_and(|synced| frames.position() < synced) {
                problems.push(format!(
                    "the commits after byte {} of journal {} are gone",
                    frames.position().offset,
                    number.0
                ));
            }
        }
        if let Some(missing) = required {
            problems.push(format!("journal {} is missing, with its commits", missing.0));
        }
    }

    fn apply(&mut self, op: Op) {
        match op {
            Op::Put { tree, key, head, body } => {
                let fate = Fate { place: (tree, key), head: head.to_vec(), tail: Vec::new() };
                self.touched.insert(fate.place, (Origin::Journal(body.into()), fate));
            }
            Op::Remove { tree, key } => drop(self.lift((tree, key))),
            Op::Move { from, from_key, to, key, head, tail } => {
                let (origin, earlier_tail) = self.lift((from, from_key));
                if let Origin::Sealed(place) = origin {
                    self.vacated.insert(place, Some((to, key)));
                }
                let fate =
                    Fate { place: (to, key), head: head.to_vec(), tail: [&earlier_tail, tail].concat() };
                self.touched.insert(fate.place, (origin, fate));
            }
            Op::Clear { tree } => {
                self.cleared.insert(tree);
                self.lift_all(|candidate| candidate == tree);
            }
            Op::DropSpace { space } => {
                self.dropped.insert(space);
                self.lift_all(|tree| tree.space == space);
            }
            Op::Count { space, counter, amount } => {
                let value = &mut self.counters.entry(space).or_default()[usize::from(counter)];
                *value = value.saturating_add(amount);
            }
        }
    }

    fn lift(&mut self, place: Place) -> (Origin, Vec<u8>) {
        let (origin, tail) = match self.touched.remove(&place) {
            Some((origin, fate)) => (origin, fate.tail),
            None => (Origin::Sealed(place), Vec::new()),
        };
        if let Origin::Sealed(sealed) = origin {
            self.vacated.insert(sealed, None);
        }
        (origin, tail)
    }

    fn lift_all(&mut self, doomed: impl Fn(TreeId) -> bool) {
        let places: Vec<_> = self.touched.keys().filter(|(tree, _)| doomed(*tree)).copied().collect();
        places.into_iter().for_each(|place| drop(self.lift(place)));
    }

    /// The entries that lie whole in the journals.
    pub fn written(&self) -> impl Iterator<Item = Salvaged> {
        self.touched.values().filter_map(|(origin, fate)| match origin {
            Origin::Journal(body) => Some(fate.clone().with_body(body.clone())),
            Origin::Sealed(_) => None,
        })
    }

    /// What became of a sealed entry, or `None` if it was removed.
    pub fn fate(&self, tree: TreeId, key: Key, head: &[u8]) -> Option<Fate> {
        match self.vacated.get(&(tree, key)) {
            Some(now) => self.touched.get(&(*now)?).map(|(_, fate)| fate.clone()),
            None if self.cleared.contains(&tree) || self.dropped.contains(&tree.space) => None,
            None => Some(Fate { place: (tree, key), head: head.to_vec(), tail: Vec::new() }),
        }
    }
}
