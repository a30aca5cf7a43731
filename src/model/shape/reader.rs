//! Where a read stands: in the bytes, and in the shape that wrote them.

use bincode::BorrowDecode;
use bincode::error::DecodeError;

use super::error::{Depth, Result, ValueError};
use super::graph::{Graph, Kind, Node, Slot};

pub(super) type Names = &'static [&'static str];

pub(super) static UNKNOWN: Node = Node::leaf(Kind::Unknown);

/// How far the reading type may differ from the one that wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leeway {
    /// As far as JSON allows.
    LikeJson,
    /// The same, except that the type must say what it expects, as bincode demands.
    Typed,
    /// Only in the names of its fields.
    Renamed,
    None,
}

pub(super) struct Input<'a> {
    pub rest: &'a [u8],
    pub graph: Option<&'a Graph>,
    /// Structs that looked the same or renamed, and then did not fit by position. A visitor cannot
    /// be rewound, so the whole value is read again, and these by name.
    pub not_renamed: Vec<&'a Node>,
}

impl<'a> Input<'a> {
    /// Strings and bytes are borrowed, so that a wrong length allocates nothing.
    #[inline]
    pub fn next<T: BorrowDecode<'a, ()>>(&mut self) -> Result<T> {
        match bincode::borrow_decode_from_slice(self.rest, bincode::config::standard()) {
            Ok((value, used)) => {
                self.rest = &self.rest[used..];
                Ok(value)
            }
            Err(error) => Err(undecodable(error)),
        }
    }

    #[inline]
    pub fn node_of(&self, slot: Option<&Slot>) -> &'a Node {
        self.graph.zip(slot).map_or(&UNKNOWN, |(graph, slot)| &graph[slot.node])
    }

    #[cold]
    pub fn rule_out_renaming(&mut self, node: &'a Node) {
        self.not_renamed.push(node);
    }
}

#[cold]
fn undecodable(error: DecodeError) -> ValueError {
    match error {
        DecodeError::UnexpectedEnd { .. } => ValueError::new("its bytes end too soon"),
        error => ValueError::new(error),
    }
}

/// Reads one value, which a `node` wrote.
pub(super) struct Reader<'i, 'a> {
    pub input: &'i mut Input<'a>,
    pub node: &'a Node,
    pub place: Place,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub depth: Depth,
    pub leeway: Leeway,
    /// The key of a map, which JSON would have made a string.
    pub is_key: bool,
}

impl<'a> Reader<'_, 'a> {
    #[inline]
    pub fn is(&self, kind: Kind) -> bool {
        self.node.kind == kind || self.node.kind == Kind::Unknown
    }

    #[inline]
    pub fn deeper(mut self) -> Result<Self> {
        self.place.depth = self.place.depth.deeper()?;
        Ok(self)
    }

    /// For the value in one of this node's slots.
    #[inline]
    pub fn child(&mut self, index: usize) -> Reader<'_, 'a> {
        let node = self.input.node_of(self.node.slots.get(index));
        Reader { input: self.input, node, place: Place { is_key: false, ..self.place } }
    }

    /// Whether the struct's fields may be read by position: they are as many, and none has moved.
    #[inline]
    pub fn compare_fields(&self, names: Names) -> Option<FieldNames> {
        let slots = &self.node.slots;
        if slots.len() != names.len()
            || self.input.not_renamed.iter().any(|node| std::ptr::eq(*node, self.node))
        {
            return None;
        }
        let mut changed = slots.iter().zip(names).filter(|(slot, name)| !slot.is_named(name)).peekable();
        if changed.peek().is_none() {
            return Some(FieldNames::Same);
        }
        (self.place.leeway != Leeway::None && changed.all(|(slot, _)| !names.contains(&&*slot.name)))
            .then_some(FieldNames::Renamed(names))
    }
}

/// How the fields of a struct that is read by position are named now.
#[derive(Clone, Copy)]
pub(super) enum FieldNames {
    Same,
    Renamed(Names),
}
