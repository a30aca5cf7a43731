//! What the journals did to the sealed entries, worked out without having those entries.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::storage::body::Body;
use crate::storage::entry::{CounterValues, Key, Space, TreeId};
use crate::storage::journal::op::Op;
use crate::storage::journal::reader::{Frames, JournalEnd};
use crate::storage::position::{JournalNo, Position, Salt};

type Address = (TreeId, Key);

/// Where an entry has ended up, and what was added to its body.
#[derive(Clone)]
pub(in crate::storage) struct Replayed {
    pub address: Address,
    pub head: Vec<u8>,
    pub tail: Body,
    /// It has only been stamped, so `head` goes behind the one in its run.
    extends_sealed_head: bool,
}

impl Replayed {
    fn new(address: Address, head: &[u8]) -> Self {
        Self { address, head: head.to_vec(), tail: Body::default(), extends_sealed_head: false }
    }
}

#[derive(Clone)]
enum Origin {
    /// Put by a journal, with this body.
    Journal(Body),
    /// Moved from this address in a run.
    Sealed(Address),
}

pub(in crate::storage) struct Overlay {
    /// The entries that the journals put or moved, by where they are now.
    touched: BTreeMap<Address, (Origin, Replayed)>,
    /// Addresses in runs that the journals emptied, with where the entry is now if it still exists.
    vacated: HashMap<Address, Option<Address>>,
    cleared: HashSet<TreeId>,
    dropped: HashSet<Space>,
    pub counters: BTreeMap<Space, CounterValues>,
}

impl Overlay {
    pub fn new(counters: BTreeMap<Space, CounterValues>) -> Self {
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
                let from = frames.offset();
                if frames.end() == JournalEnd::Marked || !frames.skip_damage() {
                    break;
                }
                problems.push(format!(
                    "the commits in bytes {from} to {} of journal {} are damaged",
                    frames.offset(),
                    number.0
                ));
            }
            required = (frames.end() == JournalEnd::Marked).then(|| number.next());
            if required.is_none()
                && synced
                    .is_some_and(|synced| Position { journal: *number, offset: frames.offset() } < synced)
            {
                problems.push(format!(
                    "the commits after byte {} of journal {} are gone",
                    frames.offset(),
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
                self.touched
                    .insert((tree, key), (Origin::Journal(body.to_body()), Replayed::new((tree, key), head)));
            }
            Op::Row { from, first, len, to } => {
                for key in std::iter::successors(Some(first), |key| Some(key.successor())).take(len) {
                    match to {
                        Some(to) => {
                            to.stamp.write(&mut self.relocate((from, key), (to.tree(from), to.key(key))).head)
                        }
                        None => drop(self.detach((from, key))),
                    }
                }
            }
            Op::Move { from, from_key, to, key, head, tail } => {
                let moved = self.relocate((from, from_key), (to, key));
                *moved = Replayed { tail: moved.tail.join(tail), ..Replayed::new((to, key), head) };
            }
            Op::Clear { tree } => {
                self.cleared.insert(tree);
                self.detach_all(|candidate| candidate == tree);
            }
            Op::DropSpace { space } => {
                self.dropped.insert(space);
                self.detach_all(|tree| tree.space == space);
            }
            Op::Count { space, counter, amount } => {
                let value = &mut self.counters.entry(space).or_default()[usize::from(counter)];
                *value = value.saturating_add_signed(amount);
            }
        }
    }

    fn relocate(&mut self, from: Address, to: Address) -> &mut Replayed {
        // If the entry is at its goal already, the commit that took it away from there is lost.
        let is_back = self.touched.contains_key(&to) && !self.touched.contains_key(&from);
        let (origin, replayed) = self.detach(if is_back { to } else { from });
        if let Origin::Sealed(address) = origin {
            self.vacated.insert(address, Some(to));
        }
        &mut self.touched.entry(to).insert_entry((origin, Replayed { address: to, ..replayed })).into_mut().1
    }

    fn detach(&mut self, address: Address) -> (Origin, Replayed) {
        let sealed = || {
            (Origin::Sealed(address), Replayed { extends_sealed_head: true, ..Replayed::new(address, &[]) })
        };
        let (origin, replayed) = self.touched.remove(&address).unwrap_or_else(sealed);
        if let Origin::Sealed(sealed) = origin {
            self.vacated.insert(sealed, None);
        }
        (origin, replayed)
    }

    fn detach_all(&mut self, doomed: impl Fn(TreeId) -> bool) {
        let addresses: Vec<_> = self.touched.keys().filter(|(tree, _)| doomed(*tree)).copied().collect();
        addresses.into_iter().for_each(|address| drop(self.detach(address)));
    }

    /// The entries that lie whole in the journals.
    pub fn written(&self) -> impl Iterator<Item = (Replayed, Body)> {
        self.touched.values().filter_map(|(origin, replayed)| match origin {
            Origin::Journal(body) => Some((replayed.clone(), body.clone())),
            Origin::Sealed(_) => None,
        })
    }

    /// What became of a sealed entry, or `None` if it was removed.
    pub fn replayed(&self, tree: TreeId, key: Key, head: &[u8]) -> Option<Replayed> {
        match self.vacated.get(&(tree, key)) {
            Some(now) => {
                let (_, moved) = self.touched.get(&(*now)?)?;
                let sealed_head = if moved.extends_sealed_head { head } else { &[] };
                Some(Replayed { head: [sealed_head, &moved.head].concat(), ..moved.clone() })
            }
            None if self.cleared.contains(&tree) || self.dropped.contains(&tree.space) => None,
            None => Some(Replayed::new((tree, key), head)),
        }
    }
}
