//! Joining two shapes that agree wherever both know something.
//!
//! Each thread and each run of a program sees other variants of one type. Joining their shapes
//! leaves a queue with one for each version of the type.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Graph, Kind, NodeId, Shape, Slot};

/// How a shape relates to the values of another.
pub(crate) enum Graft {
    /// It describes them already.
    Covers,
    /// This larger shape describes the values of both.
    Grown(Shape),
    Conflicts,
}

impl Shape {
    pub(crate) fn graft(&self, other: &Self) -> Graft {
        let (ours, theirs) = (&self.graph[NodeId::ROOT], &other.graph[NodeId::ROOT]);
        if (ours.kind, ours.kind == Kind::Enum || ours.slots.len() == theirs.slots.len())
            != (theirs.kind, true)
        {
            return Graft::Conflicts;
        }
        let mut grafting = Grafting {
            ours: self.graph.clone(),
            theirs: &other.graph,
            images: FxHashMap::default(),
            joined: FxHashSet::default(),
            pairs: vec![(NodeId::ROOT, NodeId::ROOT)],
            gaps: VecDeque::new(),
            has_grown: false,
        };
        match grafting.run() {
            None => Graft::Conflicts,
            Some(()) if grafting.has_grown => Graft::Grown(Self::new(grafting.ours)),
            Some(()) => Graft::Covers,
        }
    }
}

/// It only fills what is unknown in `ours`, which so goes on describing all that it did.
struct Grafting<'a> {
    ours: Graph,
    theirs: &'a Graph,
    /// For a node of theirs, the first of ours that it was joined with.
    images: FxHashMap<NodeId, NodeId>,
    joined: FxHashSet<(NodeId, NodeId)>,
    /// Nodes of ours and theirs that are still to be joined.
    pairs: Vec<(NodeId, NodeId)>,
    /// These wait until the rest is joined, so that a type which we know elsewhere is not copied.
    gaps: VecDeque<Gap>,
    has_grown: bool,
}

/// A slot of their node that ours knows nothing about.
struct Gap {
    ours: NodeId,
    theirs: NodeId,
    their_slot: usize,
}

/// Each method gives `None` on a conflict.
impl Grafting<'_> {
    fn run(&mut self) -> Option<()> {
        loop {
            if let Some((ours, theirs)) = self.pairs.pop() {
                self.join(ours, theirs)?;
            } else if let Some(gap) = self.gaps.pop_front() {
                self.fill(&gap)?;
            } else {
                return Some(());
            }
        }
    }

    fn join(&mut self, ours: NodeId, theirs: NodeId) -> Option<()> {
        if !self.joined.insert((ours, theirs)) {
            return Some(());
        }
        self.images.entry(theirs).or_insert(ours);
        let (our_node, their_node) = (&mut self.ours[ours], &self.theirs[theirs]);
        if our_node.kind == Kind::Unknown {
            our_node.clone_from(their_node);
            our_node.slots.iter_mut().for_each(|slot| slot.node = NodeId::UNKNOWN);
        }
        let is_enum = our_node.kind == Kind::Enum;
        (our_node.kind == their_node.kind && (is_enum || our_node.slots.len() == their_node.slots.len()))
            .then_some(())?;
        for (their_slot, slot) in their_node.slots.iter().enumerate() {
            let our_node = self.slot_like(ours, slot, their_slot)?.node;
            match (our_node, slot.node) {
                (_, NodeId::UNKNOWN) => {}
                (NodeId::UNKNOWN, _) => self.gaps.push_back(Gap { ours, theirs, their_slot }),
                pair => self.pairs.push(pair),
            }
        }
        Some(())
    }

    fn fill(&mut self, gap: &Gap) -> Option<()> {
        let slot = &self.theirs[gap.theirs].slots[gap.their_slot];
        let mut node = self.slot_like(gap.ours, slot, gap.their_slot)?.node;
        if node == NodeId::UNKNOWN {
            node = self.images.get(&slot.node).copied().or_else(|| self.ours.add())?;
            self.slot_like(gap.ours, slot, gap.their_slot)?.node = node;
            self.has_grown = true;
        }
        self.pairs.push((node, slot.node));
        Some(())
    }

    /// Our slot for theirs at `index`. A variant that we lack is added.
    fn slot_like(&mut self, ours: NodeId, theirs: &Slot, index: usize) -> Option<&mut Slot> {
        let node = &mut self.ours[ours];
        let index = match theirs.tag.filter(|_| node.kind == Kind::Enum).map(|tag| node.find_variant(tag)) {
            None => index,
            Some(Ok(found)) => found,
            // The variant has moved, so these are two versions of the type.
            Some(Err(_)) if node.slots.iter().any(|slot| slot.name == theirs.name) => return None,
            Some(Err(free)) => {
                node.slots.insert(free, Slot { node: NodeId::UNKNOWN, ..theirs.clone() });
                free
            }
        };
        node.slots.get_mut(index).filter(|slot| slot.name == theirs.name)
    }
}
