//! One change within a commit.
//!
//! Most commits stay within one space, so a change names only its kind of tree, and the space is a state of the frame.

use crate::model::{Reader, Writer};
use crate::storage::body::BodyRef;
use crate::storage::entry::{COUNTERS_PER_SPACE, EntryRef, Key, Lane, MAX_HEAD_BYTES, Space, TreeId};
use crate::storage::extent::Extent;

// Formats 1 and 2 wrote these three, with whole trees and keys.
const WIDE_PUT: u8 = 1;
const WIDE_REMOVE: u8 = 2;
const WIDE_MOVE: u8 = 3;

const CLEAR: u8 = 4;
const DROP_SPACE: u8 = 5;
const COUNT: u8 = 6;
const SWITCH_SPACE: u8 = 7;
const PUT: u8 = 8;
const REMOVE: u8 = 9;
const MOVE: u8 = 10;
const MOVE_AND_APPEND: u8 = 11;
/// Plus the counter.
const COUNT_ONE: u8 = 16;
const LAST_COUNT_ONE: u8 = COUNT_ONE + COUNTERS_PER_SPACE as u8 - 1;

// A key starts with a byte that has the length of its id, and these flags.
const ID_BYTES: u8 = 0x0F;
const HAS_RANK: u8 = 0x10;
const HAS_LANE: u8 = 0x20;

/// The space at the start of a frame. It is that of a store's first queue.
pub(super) const FIRST_SPACE: Space = Space(1);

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
    /// The entry gets a new place in its space and a new head, and keeps its body with `tail` added.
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
    /// `current` is the frame's space. Each caller knows its variant, so inlining leaves only that arm.
    #[inline(always)]
    pub(super) fn write(self, out: &mut Vec<u8>, current: &mut Space) {
        let mut begin = |tag, space: Space| {
            if std::mem::replace(current, space) != space {
                switch_space(out, space);
            }
            out.push(tag);
        };
        match self {
            Self::Put { tree, key, head, body } => {
                begin(PUT, tree.space);
                write_place(out, tree, key);
                out.short(head);
                body.write(out);
            }
            Self::Remove { tree, key } => {
                begin(REMOVE, tree.space);
                write_place(out, tree, key);
            }
            Self::Move { from, from_key, to, key, head, tail } => {
                assert!(from.space == to.space, "an entry moves within its space");
                let appends = !tail.bytes.is_empty();
                begin(if appends { MOVE_AND_APPEND } else { MOVE }, from.space);
                write_place(out, from, from_key);
                write_place(out, to, key);
                out.short(head);
                if appends {
                    tail.write(out);
                }
            }
            Self::Clear { tree } => {
                out.u8(CLEAR);
                tree.write(out);
            }
            Self::DropSpace { space } => {
                out.u8(DROP_SPACE);
                out.u32(space.0);
            }
            Self::Count { space, counter, amount: 1 } => begin(COUNT_ONE + counter, space),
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
        let (mut input, mut space) = (Reader::new(frame), FIRST_SPACE);
        std::iter::from_fn(move || {
            (!input.is_empty()).then(|| Self::read(read_tag(&mut input, &mut space)?, &mut input, space))
        })
    }

    /// Shows the entries that a frame puts. It gives `None` if `show` does, or if a change makes no sense.
    #[inline]
    pub fn for_each_put(
        frame: &'a [u8],
        mut show: impl FnMut(TreeId, EntryRef<'a>) -> Option<()>,
    ) -> Option<()> {
        let (mut input, mut space) = (Reader::new(frame), FIRST_SPACE);
        while !input.is_empty() {
            // These two are nearly all that a journal which is kept holds.
            match read_tag(&mut input, &mut space)? {
                PUT => {
                    let (tree, key) = read_place(&mut input, space)?;
                    show(
                        tree,
                        EntryRef { key, head: read_head(&mut input)?, body: BodyRef::read(&mut input)? },
                    )?
                }
                COUNT_ONE..=LAST_COUNT_ONE => {}
                tag => {
                    if let Self::Put { tree, key, head, body } = Self::read(tag, &mut input, space)? {
                        show(tree, EntryRef { key, head, body })?
                    }
                }
            }
        }
        Some(())
    }

    #[inline(never)]
    fn read(tag: u8, input: &mut Reader<'a>, space: Space) -> Option<Self> {
        let place = |input: &mut Reader| match tag {
            WIDE_PUT | WIDE_REMOVE | WIDE_MOVE => Some((TreeId::read(input)?, Key::read(input)?)),
            _ => read_place(input, space),
        };
        Some(match tag {
            PUT | WIDE_PUT => {
                let (tree, key) = place(input)?;
                Self::Put { tree, key, head: read_head(input)?, body: BodyRef::read(input)? }
            }
            REMOVE | WIDE_REMOVE => place(input).map(|(tree, key)| Self::Remove { tree, key })?,
            MOVE | MOVE_AND_APPEND | WIDE_MOVE => {
                let ((from, from_key), (to, key), head) = (place(input)?, place(input)?, read_head(input)?);
                let tail = if tag == MOVE { BodyRef::EMPTY } else { BodyRef::read(input)? };
                (from.space == to.space).then_some(Self::Move { from, from_key, to, key, head, tail })?
            }
            CLEAR => Self::Clear { tree: TreeId::read(input)? },
            DROP_SPACE => Self::DropSpace { space: Space(input.u32()?) },
            COUNT_ONE..=LAST_COUNT_ONE => Self::Count { space, counter: tag - COUNT_ONE, amount: 1 },
            COUNT => Self::Count {
                space: Space(input.u32()?),
                counter: input.u8().filter(|&counter| usize::from(counter) < COUNTERS_PER_SPACE)?,
                amount: input.i64()?,
            },
            _ => return None,
        })
    }
}

#[inline(never)]
fn switch_space(out: &mut Vec<u8>, space: Space) {
    out.u8(SWITCH_SPACE);
    out.u32(space.0);
}

/// The tree's kind and the key, without the parts of that which are zero.
#[inline(always)]
fn write_place(out: &mut Vec<u8>, tree: TreeId, Key { lane, rank, id }: Key) {
    let unused_bytes = id.leading_zeros() as u8 / 8;
    let flags = if rank == 0 { 0 } else { HAS_RANK } | if lane.0 == 0 { 0 } else { HAS_LANE };
    // Writing the whole id and cutting it is quicker than a copy of unknown length.
    let mut bytes = [0; 10];
    (bytes[0], bytes[1]) = (tree.kind, flags | (8 - unused_bytes));
    bytes[2..].copy_from_slice(&id.to_le_bytes());
    out.bytes(&bytes);
    out.truncate(out.len() - usize::from(unused_bytes));
    if rank != 0 {
        out.i64(rank);
    }
    if lane.0 != 0 {
        out.u32(lane.0);
    }
}

/// The tag of the next change, which may follow a switch to another space.
#[inline(always)]
fn read_tag(input: &mut Reader, space: &mut Space) -> Option<u8> {
    let tag = input.u8()?;
    if tag != SWITCH_SPACE {
        return Some(tag);
    }
    *space = Space(input.u32()?);
    input.u8()
}

#[inline(always)]
fn read_place(input: &mut Reader, space: Space) -> Option<(TreeId, Key)> {
    let [kind, form] = input.array()?;
    let id = input.bytes((form & ID_BYTES).into()).filter(|id| id.len() <= 8 && form < 2 * HAS_LANE)?;
    let id = id.iter().rfold(0, |id, &byte| id << 8 | u64::from(byte));
    let rank = if form & HAS_RANK == 0 { 0 } else { input.i64()? };
    let lane = Lane(if form & HAS_LANE == 0 { 0 } else { input.u32()? });
    Some((TreeId::checked(space, kind)?, Key { lane, rank, id }))
}

#[inline(always)]
fn read_head<'a>(input: &mut Reader<'a>) -> Option<&'a [u8]> {
    input.short().filter(|head| head.len() <= MAX_HEAD_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_come_back_whatever_their_spaces_and_keys() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut number = || rng.u64(..).unbounded_shr(rng.u32(0..80));
        let ops = Vec::from_iter((0..500).flat_map(|_| {
            let space = Space(number() as u32);
            let (tree, to) = (TreeId { space, kind: 1 }, TreeId { space, kind: 31 | TreeId::HASHED });
            let mut key = || Key { lane: Lane(number() as u32), rank: number() as i64, id: number() };
            let (head, body) = (&b"head"[..], BodyRef::inline(b"body"));
            [
                Op::Put { tree, key: key(), head, body },
                Op::Move { from: tree, from_key: key(), to, key: key(), head, tail: body },
                Op::Move { from: to, from_key: key(), to: tree, key: key(), head, tail: BodyRef::EMPTY },
                Op::Count { space: FIRST_SPACE, counter: 15, amount: 1 },
                Op::Count { space, counter: 0, amount: -1 },
                Op::Remove { tree, key: key() },
            ]
        }));
        let (mut frame, mut space) = (Vec::new(), FIRST_SPACE);
        ops.iter().for_each(|op| op.write(&mut frame, &mut space));
        assert_eq!(Op::read_all(&frame).collect::<Option<Vec<_>>>(), Some(ops));
    }
}
