//! Learning a type's shape from the values that it writes.
//!
//! Samples are the only way: a type that validates what it reads, such as a URL, cannot be traced
//! by feeding it made-up input.

use std::any::TypeId;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::graph::{Graph, Kind, NodeId, Shape, Slot};

/// By the type of the whole value. The last that was used comes first.
#[derive(Default)]
pub(crate) struct Learners(Vec<(LearnerKey, Box<Learner>)>);

type LearnerKey = (TypeId, Use);

/// Results are not read back, so what they show must not pass as tried for payloads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Payload,
    Result,
}

/// Whether a payload must be read back before it is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadBack {
    /// It shows nothing that an earlier one did not, and all of those came back exactly.
    Needless,
    /// It shows something new. If it comes back exactly, say so with [`Learners::trust`].
    Once,
    /// Some value of its type was converted as it was read, so each must be compared.
    Always,
}

impl Learners {
    /// For a value that was refused, whose form must not count against the next of its type.
    #[cold]
    pub fn forget<T: ?Sized>(&mut self) {
        *self.of::<T>(Use::Payload) = Learner::new();
    }

    /// For a value that was to be read back [once](ReadBack::Once), and came back exactly.
    #[cold]
    pub fn trust<T: ?Sized>(&mut self) {
        self.of::<T>(Use::Payload).read_back = ReadBack::Needless;
    }

    #[inline(always)]
    pub(super) fn of<T: ?Sized>(&mut self, used_as: Use) -> &mut Learner {
        let key = (typeid::of::<T>(), used_as);
        if self.0.first().is_none_or(|(first, _)| *first != key) {
            self.bring_to_front(key);
        }
        &mut self.0[0].1
    }

    #[inline(never)]
    fn bring_to_front(&mut self, key: LearnerKey) {
        let index = self.0.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
            self.0.push((key, Box::new(Learner::new())));
            self.0.len() - 1
        });
        self.0.swap(0, index);
    }
}

pub(super) struct Learner {
    pub graph: Graph,
    by_type: FxHashMap<TypeId, NodeId>,
    /// `None` if the graph has changed since.
    frozen: Option<Arc<Shape>>,
    /// One type has written two forms, as `serde_json::Value` does, so no shape describes it.
    is_irregular: bool,
    /// Still set after an error, which may have left a node half learned.
    is_mid_value: bool,
    /// For the next value, unless it shows something new.
    read_back: ReadBack,
}

impl Learner {
    fn new() -> Self {
        Self {
            graph: Graph::new(),
            by_type: FxHashMap::default(),
            frozen: None,
            is_irregular: false,
            is_mid_value: false,
            read_back: ReadBack::Needless,
        }
    }

    /// Returns a shape that describes what `write` wrote.
    #[inline(always)]
    pub fn watch<E>(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(Option<Arc<Shape>>, ReadBack), E> {
        if std::mem::replace(&mut self.is_mid_value, true) {
            self.start_over();
        }
        write(self)?;
        self.is_mid_value = false;
        Ok(match &self.frozen {
            _ if self.is_irregular => (None, ReadBack::Always),
            Some(shape) => (Some(shape.clone()), self.read_back),
            None => self.freeze(),
        })
    }

    #[cold]
    fn start_over(&mut self) {
        *self = Self { is_mid_value: true, ..Self::new() };
    }

    #[cold]
    fn freeze(&mut self) -> (Option<Arc<Shape>>, ReadBack) {
        let was_trusted = std::mem::replace(&mut self.read_back, ReadBack::Always) == ReadBack::Needless;
        self.frozen = Some(Arc::new(Shape::new(self.graph.clone())));
        (self.frozen.clone(), if was_trusted { ReadBack::Once } else { ReadBack::Always })
    }

    /// Notes that `node` writes a `kind` with that many slots.
    #[inline]
    pub fn meet(&mut self, node: NodeId, kind: Kind, slots: usize) {
        let known = &self.graph[node];
        if known.kind != kind || slots > 0 && known.slots.len() != slots {
            self.learn_kind(node, kind, slots);
        }
    }

    /// The node for a `T` in the slot at `index`.
    #[inline]
    pub fn slot<T: ?Sized>(&mut self, node: NodeId, index: usize, name: &'static str) -> NodeId {
        match self.graph[node].slots.get(index) {
            Some(slot) if slot.node != NodeId::UNKNOWN && (name.is_empty() || slot.is_named(name)) => {
                slot.node
            }
            _ => self.learn_slot(node, index, name, Some(typeid::of::<T>())),
        }
    }

    /// The node for a variant's content, which has a type of its own only in a newtype variant.
    #[inline]
    pub fn variant(&mut self, node: NodeId, tag: u32, name: &'static str, content: Option<TypeId>) -> NodeId {
        self.meet(node, Kind::Enum, 0);
        let known = &self.graph[node];
        match known.find_variant(tag) {
            Ok(index) if known.slots[index].is_named(name) => known.slots[index].node,
            Err(index) if !self.is_irregular => {
                self.graph[node].slots.insert(index, Slot { tag: Some(tag), ..Slot::default() });
                self.learn_slot(node, index, name, content)
            }
            _ => self.give_up(),
        }
    }

    /// Notes that a tuple or struct has ended after that many slots.
    #[inline]
    pub fn end(&mut self, node: NodeId, slots: usize) {
        if self.graph[node].slots.len() != slots {
            self.give_up();
        }
    }

    #[cold]
    fn learn_kind(&mut self, node: NodeId, kind: Kind, slots: usize) {
        if self.is_irregular || self.graph[node].kind != Kind::Unknown {
            self.give_up();
            return;
        }
        self.frozen = None;
        self.graph[node].kind = kind;
        self.graph[node].slots = vec![Slot::default(); slots];
    }

    #[cold]
    fn learn_slot(&mut self, node: NodeId, index: usize, name: &'static str, of: Option<TypeId>) -> NodeId {
        if self.is_irregular
            || self.graph[node].slots.get(index).is_none_or(|slot| slot.node != NodeId::UNKNOWN)
        {
            return self.give_up();
        }
        let Some(child) = of.and_then(|of| self.by_type.get(&of).copied()).or_else(|| self.graph.add())
        else {
            return self.give_up();
        };
        self.by_type.extend(of.map(|of| (of, child)));
        self.frozen = None;
        let slot = &mut self.graph[node].slots[index];
        (slot.name, slot.node) = (name.into(), child);
        child
    }

    fn give_up(&mut self) -> NodeId {
        self.is_irregular = true;
        NodeId::UNKNOWN
    }
}
