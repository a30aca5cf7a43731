//! Learning a type's shape from the values that it writes.
//!
//! Samples are the only way: a type that validates what it reads, such as a URL, cannot be traced
//! by feeding it made-up input.

use std::any::TypeId;
use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::graph::{Graph, Kind, NodeId, Shape, Slot};

thread_local! {
    /// By the type of the whole value. The last that was used comes first.
    static LEARNERS: RefCell<Vec<(LearnerKey, Box<Learner>)>> = const { RefCell::new(Vec::new()) };
}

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
    /// It shows something new. If it comes back exactly, say so with [`trust`].
    Once,
    /// Some value of its type was converted as it was read, so each must be compared.
    Always,
}

/// For a value that was refused, whose form must not count against the next of its type.
#[cold]
pub(crate) fn forget<T: ?Sized>() {
    change_learner::<T>(|learner| *learner = Learner::new());
}

#[cold]
pub(crate) fn trust<T: ?Sized>(shape: &Shape) {
    change_learner::<T>(|learner| {
        if learner.frozen.as_ref().is_some_and(|frozen| frozen.serial() == shape.serial()) {
            learner.read_back = ReadBack::Needless;
        }
    });
}

fn change_learner<T: ?Sized>(change: impl FnOnce(&mut Learner)) {
    // Where they are out of reach, nothing was learned either.
    _ = LEARNERS.try_with(|learners| {
        learners.try_borrow_mut().map(|mut all| change(find(&mut all, (typeid::of::<T>(), Use::Payload))))
    });
}

#[inline(always)]
fn find(learners: &mut Vec<(LearnerKey, Box<Learner>)>, key: LearnerKey) -> &mut Learner {
    if learners.first().is_none_or(|(first, _)| *first != key) {
        bring_to_front(learners, key);
    }
    &mut learners[0].1
}

#[inline(never)]
fn bring_to_front(learners: &mut Vec<(LearnerKey, Box<Learner>)>, key: LearnerKey) {
    let index = learners.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
        learners.push((key, Box::new(Learner::new())));
        learners.len() - 1
    });
    learners.swap(0, index);
}

pub(super) struct Learner {
    pub graph: Graph,
    by_type: FxHashMap<TypeId, NodeId>,
    /// `None` if the graph has changed since.
    frozen: Option<Arc<Shape>>,
    /// One type has written two forms, as `serde_json::Value` does, so no shape describes it.
    is_irregular: bool,
    /// Still set after an error or a panic, which may have left a node half learned.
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

    /// Lends `write` this thread's learner for `T`. Returns a shape that describes what it wrote.
    #[inline(always)]
    pub fn observe<T: ?Sized, E>(
        used_as: Use,
        mut write: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(Option<Arc<Shape>>, ReadBack), E> {
        let kept = LEARNERS.try_with(|learners| {
            Some(find(&mut *learners.try_borrow_mut().ok()?, (typeid::of::<T>(), used_as)).watch(
                #[inline(always)]
                |learner| write(learner),
            ))
        });
        // They are out of reach in the destructor of a thread-local, and within another value.
        kept.ok().flatten().unwrap_or_else(|| Self::watch_once(&mut write))
    }

    #[cold]
    fn watch_once<E>(
        write: &mut dyn FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(Option<Arc<Shape>>, ReadBack), E> {
        Self::new().watch(write)
    }

    #[inline(always)]
    fn watch<E>(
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
