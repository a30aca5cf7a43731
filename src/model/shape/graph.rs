//! A shape as a graph with a node for each type, so that a recursive type is a cycle.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize, Serializer};

const MAX_NODES: usize = 1 << 14;

/// The fields or variants that a reading type knows, aliases included.
pub(super) type Names = &'static [&'static str];

/// The names and primitive types of the values that a type has written so far.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Graph")]
pub struct Shape {
    pub(super) graph: Graph,
    serial: ShapeSerial,
}

/// Tells the shapes of this process apart without comparing them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ShapeSerial(u64);

impl ShapeSerial {
    /// Spreads shapes over that many places.
    pub fn place_among(self, places: usize) -> usize {
        (self.0 % places as u64) as usize
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Graph(Vec<Node>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct NodeId(u16);

impl NodeId {
    /// Stands for a part that no value has shown yet, such as the inside of a `None`.
    pub const UNKNOWN: Self = Self(0);
    pub const ROOT: Self = Self(1);
}

/// Its field names are part of the format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Node {
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slots: Vec<Slot>,
}

/// A newtype has the kind of what it wraps, as in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Unknown,
    /// The content of a variant that has none.
    Empty,
    Unit,
    Bool,
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    U128,
    F32,
    F64,
    Char,
    Str,
    Bytes,
    /// Sixteen bytes that are text in JSON.
    Uuid,
    Option,
    Seq,
    /// A slot for the keys, and one for the values.
    Map,
    Tuple,
    Struct,
    /// A slot for each variant that was seen, in order of their tags.
    Enum,
}

/// An element, a field or a variant.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Slot {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub name: Cow<'static, str>,
    /// The number that bincode writes for a variant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<u32>,
    pub node: NodeId,
}

impl Slot {
    #[inline]
    pub fn is_named(&self, name: &str) -> bool {
        std::ptr::eq(&*self.name, name) || self.name == name
    }
}

impl Node {
    pub const fn leaf(kind: Kind) -> Self {
        Self { kind, slots: Vec::new() }
    }

    /// The variant's place among the slots, or else where it belongs.
    #[inline]
    pub fn find_variant(&self, tag: u32) -> Result<usize, usize> {
        match self.slots.get(tag as usize) {
            Some(slot) if slot.tag == Some(tag) => Ok(tag as usize),
            _ => self.slots.binary_search_by_key(&Some(tag), |slot| slot.tag),
        }
    }

    fn has_fitting_slots(&self) -> bool {
        match self.kind {
            Kind::Option | Kind::Seq => self.slots.len() == 1,
            Kind::Map => self.slots.len() == 2,
            Kind::Tuple | Kind::Struct => true,
            Kind::Enum => self.slots.is_sorted_by(|a, b| a.tag < b.tag),
            _ => self.slots.is_empty(),
        }
    }
}

impl Graph {
    /// With a root that is still unknown.
    pub fn new() -> Self {
        Self(vec![Node::leaf(Kind::Unknown); 2])
    }

    /// Adds a node of unknown kind, unless the graph is at its limit.
    pub fn add(&mut self) -> Option<NodeId> {
        (self.0.len() < MAX_NODES).then(|| {
            self.0.push(Node::leaf(Kind::Unknown));
            NodeId(self.0.len() as u16 - 1)
        })
    }
}

impl Index<NodeId> for Graph {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.0[usize::from(id.0)]
    }
}

impl IndexMut<NodeId> for Graph {
    #[inline]
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.0[usize::from(id.0)]
    }
}

impl Shape {
    pub(super) fn new(graph: Graph) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self { graph, serial: ShapeSerial(MADE.fetch_add(1, Relaxed)) }
    }

    /// Stands in for a shape that is missing. No value can be read by it.
    pub(crate) fn unreadable() -> Self {
        Self::new(Graph(vec![Node::leaf(Kind::Unknown), Node::leaf(Kind::Enum)]))
    }

    #[inline]
    pub(crate) fn serial(&self) -> ShapeSerial {
        self.serial
    }

    /// Whether a struct or an enum is in it.
    pub(crate) fn has_names(&self) -> bool {
        self.graph.0.iter().any(|node| matches!(node.kind, Kind::Struct | Kind::Enum))
    }

    /// Whether its values are a length and then that many bytes, as a string is.
    pub(crate) fn is_like_text(&self) -> bool {
        let root = &self.graph[NodeId::ROOT];
        match root.kind {
            Kind::Seq => self.graph[root.slots[0].node].kind == Kind::U8,
            kind => matches!(kind, Kind::Str | Kind::Bytes),
        }
    }
}

impl Serialize for Shape {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        self.graph.serialize(out)
    }
}

/// It may come from an export that someone edited.
impl TryFrom<Graph> for Shape {
    type Error = &'static str;

    fn try_from(graph: Graph) -> Result<Self, Self::Error> {
        let nodes = &graph.0;
        let is_sound = |node: &Node| {
            node.has_fitting_slots() && node.slots.iter().all(|slot| usize::from(slot.node.0) < nodes.len())
        };
        if (2..=MAX_NODES).contains(&nodes.len())
            && nodes[0].kind == Kind::Unknown
            && nodes.iter().all(is_sound)
        {
            Ok(Self::new(graph))
        } else {
            Err("the nodes of a shape do not fit together")
        }
    }
}
