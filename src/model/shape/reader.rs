//! Where a read stands: in the bytes, and in the shape that wrote them.

use bincode::BorrowDecode;
use bincode::error::DecodeError;

use super::buffer::U16_FOLLOWS;
use super::error::{Depth, Result, ValueError};
use super::graph::{Graph, Kind, Names, Node, Slot};
use super::renames::Renames;

pub(super) static UNKNOWN: Node = Node::leaf(Kind::Unknown);

/// How far the reading type may differ from the one that wrote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leeway {
    /// As far as JSON allows.
    LikeJson,
    /// The same, except for a tuple that may have left out another element than its last. This is for
    /// results, which were not read back when they were stored.
    Unchecked,
    /// As for the type that has just written the value: it must say what it expects, and find all of a tuple.
    Typed,
    None,
}

pub(super) struct Input<'a> {
    pub rest: &'a [u8],
    pub graph: Option<&'a Graph>,
    /// `None` while the reading type is the one that wrote.
    pub changes: Option<Box<Changes<'a>>>,
}

#[derive(Default)]
pub(super) struct Changes<'a> {
    /// Structs whose names seemed the same, and that then did not fit by position. A visitor cannot
    /// be rewound, so the whole value is read again, and these by name.
    pub by_name: Vec<&'a Node>,
    pub renames: Renames<'a>,
    /// Whether any part was passed over, or read as another kind than it was written.
    pub has_converted: bool,
}

impl<'a> Input<'a> {
    pub fn changes(&mut self) -> &mut Changes<'a> {
        self.changes.get_or_insert_default()
    }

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

    /// Like [`next`](Self::next). Most numbers and lengths are one byte, for which that is a long way round.
    #[inline(always)]
    pub fn next_unsigned<T: BorrowDecode<'a, ()> + From<u16>>(&mut self) -> Result<T> {
        let (value, rest) = match self.rest {
            [byte @ ..U16_FOLLOWS, rest @ ..] => (u16::from(*byte), rest),
            [U16_FOLLOWS, low, high, rest @ ..] => (u16::from_le_bytes([*low, *high]), rest),
            _ => return self.next(),
        };
        self.rest = rest;
        Ok(value.into())
    }

    /// ASCII is told much faster than UTF-8 is checked.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn next_text(&mut self) -> Result<&'a str> {
        let start = self.rest;
        let len: usize = self.next_unsigned()?;
        if let Some(bytes) = self.rest.split_off(..len).filter(|bytes| bytes.is_ascii()) {
            // SAFETY: ASCII is UTF-8.
            return Ok(unsafe { str::from_utf8_unchecked(bytes) });
        }
        self.rest = start;
        self.next()
    }

    #[inline]
    pub fn node_of(&self, slot: Option<&Slot>) -> &'a Node {
        self.graph.zip(slot).map_or(&UNKNOWN, |(graph, slot)| &graph[slot.node])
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

    /// Whether the struct has these fields in this order, so that they can be read by position.
    #[inline]
    pub fn has_fields(&self, names: Names) -> bool {
        let is_same = |(slot, name): (&Slot, &&str)| {
            slot.is_named(name) || self.place.leeway != Leeway::None && differ_only_in_style(&slot.name, name)
        };
        self.node.slots.len() == names.len()
            && self.node.slots.iter().zip(names).all(is_same)
            && !self
                .input
                .changes
                .iter()
                .flat_map(|changes| &changes.by_name)
                .any(|node| std::ptr::eq(*node, self.node))
    }
}

/// As `fullName` and `full_name` do, which serde's `rename_all` makes of one field.
#[cold]
fn differ_only_in_style(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}
