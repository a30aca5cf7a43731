//! One change within a commit.

use crate::model::{Reader, Writer};
use crate::storage::body::BodyRef;
use crate::storage::entry::{COUNTERS_PER_SPACE, Key, MAX_HEAD_BYTES, Space, TreeId};
use crate::storage::extent::Extent;

const PUT: u8 = 1;
const REMOVE: u8 = 2;
const MOVE: u8 = 3;
const CLEAR: u8 = 4;
const DROP_SPACE: u8 = 5;
const COUNT: u8 = 6;

/// Changes name entries by key, never by run, so flushing and merging need no journaling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::storage) enum Op<'a> {
    Put {
        tree: TreeId,
        key: Key,
        head: &'a [u8],
        body: BodyRef<'a>,
    },
    Remove {
        tree: TreeId,
        key: Key,
    },
    /// The entry gets a new place and head, and keeps its body with `tail` added.
    Move {
        from: TreeId,
        from_key: Key,
        to: TreeId,
        key: Key,
        head: &'a [u8],
        tail: BodyRef<'a>,
    },
    Clear {
        tree: TreeId,
    },
    DropSpace {
        space: Space,
    },
    Count {
        space: Space,
        counter: u8,
        amount: i64,
    },
}

impl<'a> Op<'a> {
    /// Each caller knows its variant, so inlining leaves only that arm.
    #[inline(always)]
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Put { tree, key, head, body } => {
                out.u8(PUT);
                tree.write(out);
                key.write(out);
                out.short(head);
                body.write(out);
            }
            Self::Remove { tree, key } => {
                out.u8(REMOVE);
                tree.write(out);
                key.write(out);
            }
            Self::Move { from, from_key, to, key, head, tail } => {
                out.u8(MOVE);
                from.write(out);
                from_key.write(out);
                to.write(out);
                key.write(out);
                out.short(head);
                tail.write(out);
            }
            Self::Clear { tree } => {
                out.u8(CLEAR);
                tree.write(out);
            }
            Self::DropSpace { space } => {
                out.u8(DROP_SPACE);
                out.u32(space.0);
            }
            Self::Count { space, counter, amount } => {
                out.u8(COUNT);
                out.u32(space.0);
                out.u8(counter);
                out.i64(amount);
            }
        }
    }

    /// The blobs that it adds.
    pub fn blobs(self) -> impl Iterator<Item = Extent> {
        match self {
            Self::Put { body, .. } | Self::Move { tail: body, .. } => body.blobs(),
            _ => BodyRef::EMPTY.blobs(),
        }
    }

    /// The changes in a frame. A `None` is one that makes no sense, and the caller stops there.
    pub fn read_all(frame: &'a [u8]) -> impl Iterator<Item = Option<Self>> {
        let mut input = Reader::new(frame);
        std::iter::from_fn(move || (!input.is_empty()).then(|| Self::read(&mut input)))
    }

    fn read(input: &mut Reader<'a>) -> Option<Self> {
        let head = |input: &mut Reader<'a>| input.short().filter(|head| head.len() <= MAX_HEAD_BYTES);
        Some(match input.u8()? {
            PUT => Self::Put {
                tree: TreeId::read(input)?,
                key: Key::read(input)?,
                head: head(input)?,
                body: BodyRef::read(input)?,
            },
            REMOVE => Self::Remove { tree: TreeId::read(input)?, key: Key::read(input)? },
            MOVE => Self::Move {
                from: TreeId::read(input)?,
                from_key: Key::read(input)?,
                to: TreeId::read(input)?,
                key: Key::read(input)?,
                head: head(input)?,
                tail: BodyRef::read(input)?,
            },
            CLEAR => Self::Clear { tree: TreeId::read(input)? },
            DROP_SPACE => Self::DropSpace { space: Space(input.u32()?) },
            COUNT => Self::Count {
                space: Space(input.u32()?),
                counter: input.u8().filter(|&counter| usize::from(counter) < COUNTERS_PER_SPACE)?,
                amount: input.i64()?,
            },
            _ => return None,
        })
    }
}
