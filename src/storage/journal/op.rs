//! One change within a commit.
//!
//! Most commits stay within one space, so a change names only its kind of tree, and the space is a state of the frame.

use super::frame_buffer::FrameBuffer;
use crate::model::{Reader, Writer};
use crate::storage::body::BodyRef;
use crate::storage::entry::{COUNTERS_PER_SPACE, Destination, EntryRef, Key, Lane, Space, TreeId};
use crate::storage::extent::Extent;
use crate::storage::head::{HeadRef, MAX_HEAD_BYTES, SHORT_BYTES, Stamp};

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
const REMOVE_ROW: u8 = 12;
const STAMP_ROW: u8 = 13;
/// The same, and the stamp's time is the new rank.
const STAMP_AND_RANK_ROW: u8 = 14;
/// Plus the counter.
const COUNT_ONE: u8 = 16;
const LAST_COUNT_ONE: u8 = COUNT_ONE + COUNTERS_PER_SPACE as u8 - 1;

// A key starts with a byte that has the length of its id, and these flags.
const ID_BYTES: u8 = 0x0F;
const HAS_RANK: u8 = 0x10;
const HAS_LANE: u8 = 0x20;

/// The most entries that one change moves.
pub(in crate::storage) const MAX_ROW: usize = u8::MAX as usize;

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
    /// See [`Commit::move_row`](crate::storage::Commit::move_row). Without a destination, the entries are removed.
    Row {
        from: TreeId,
        first: Key,
        len: usize,
        to: Option<Destination>,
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
    pub(super) fn write(self, out: &mut FrameBuffer, current: &mut Space) {
        match self {
            Self::Put { tree, key, head, body } => {
                write_put(out, current, tree, key, HeadRef::Slice(head), body);
            }
            Self::Row { from, first, len, to } => write_row(out, current, from, first, len, to),
            Self::Move { from, from_key, to, key, head, tail } => {
                assert!(from.space == to.space, "an entry moves within its space");
                let appends = !tail.bytes.is_empty();
                enter_space(out, current, from.space);
                write_place(out, [if appends { MOVE_AND_APPEND } else { MOVE }], from, from_key);
                write_place(out, [], to, key);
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
            Self::Count { space, counter, amount: 1 } => {
                enter_space(out, current, space);
                out.u8(COUNT_ONE + counter);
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
        let (mut input, mut space) = (Reader::new(frame), FIRST_SPACE);
        std::iter::from_fn(move || {
            (!input.is_empty()).then(|| Self::read(read_tag(&mut input, &mut space)?, &mut input, space))
        })
    }

    /// Shows the entries that a frame puts. It gives `None` if a change makes no sense.
    #[inline(always)]
    pub fn for_each_put(frame: &'a [u8], mut show: impl FnMut(TreeId, EntryRef<'a>)) -> Option<()> {
        let (mut input, mut space) = (Reader::new(frame), FIRST_SPACE);
        while !input.is_empty() {
            // These two are nearly all that a journal which is kept holds.
            match read_tag(&mut input, &mut space)? {
                PUT => {
                    let (tree, key) = read_place(&mut input, space)?;
                    show(
                        tree,
                        EntryRef { key, head: read_head(&mut input)?, body: BodyRef::read(&mut input)? },
                    )
                }
                COUNT_ONE..=LAST_COUNT_ONE => {}
                tag => {
                    // A copy, so that `input` itself can stay in registers.
                    let mut rest = Reader::new(input.rest());
                    if let Self::Put { tree, key, head, body } = Self::read(tag, &mut rest, space)? {
                        show(tree, EntryRef { key, head, body })
                    }
                    input = rest;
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
            REMOVE | WIDE_REMOVE => {
                place(input).map(|(from, first)| Self::Row { from, first, len: 1, to: None })?
            }
            REMOVE_ROW | STAMP_ROW | STAMP_AND_RANK_ROW => {
                let (len, (from, first)) = (input.u8().filter(|&len| len > 0)?, place(input)?);
                first.id.checked_add(len.into())?;
                let to = if tag == REMOVE_ROW { None } else { Some(read_destination(tag, input, from)?) };
                Self::Row { from, first, len: len.into(), to }
            }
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

/// Returns where the head starts.
#[inline(always)]
pub(super) fn write_put(
    out: &mut FrameBuffer,
    current: &mut Space,
    tree: TreeId,
    key: Key,
    head: HeadRef,
    body: BodyRef,
) -> usize {
    enter_space(out, current, tree.space);
    write_place(out, [PUT], tree, key);
    let start = out.len() + size_of::<u16>();
    match head {
        HeadRef::Short(bytes, len) => out.append::<{ 6 + SHORT_BYTES }>(|window| {
            let end = 2 + len;
            window[..2].copy_from_slice(&(len as u16).to_le_bytes());
            window[2..2 + SHORT_BYTES].copy_from_slice(bytes);
            window[end..end + 4].copy_from_slice(&body.stored_len().to_le_bytes());
            end + 4
        }),
        HeadRef::Slice(bytes) => {
            out.short(bytes);
            out.u32(body.stored_len());
        }
    }
    out.bytes(body.bytes);
    start
}

#[inline(always)]
pub(super) fn write_row(
    out: &mut FrameBuffer,
    current: &mut Space,
    from: TreeId,
    first: Key,
    len: usize,
    to: Option<Destination>,
) {
    assert!((1..=MAX_ROW).contains(&len), "a row's length must fit its byte");
    enter_space(out, current, from.space);
    match to {
        None if len == 1 => write_place(out, [REMOVE], from, first),
        None => write_place(out, [REMOVE_ROW, len as u8], from, first),
        Some(Destination { kind, is_ranked_by_time, stamp }) => {
            write_place(
                out,
                [if is_ranked_by_time { STAMP_AND_RANK_ROW } else { STAMP_ROW }, len as u8],
                from,
                first,
            );
            out.u8(kind);
            stamp.write(out);
        }
    }
}

fn read_destination(tag: u8, input: &mut Reader, from: TreeId) -> Option<Destination> {
    let to = TreeId::checked(from.space, input.u8()?).filter(|to| to.index() != from.index())?;
    Some(Destination {
        kind: to.kind,
        is_ranked_by_time: tag == STAMP_AND_RANK_ROW,
        stamp: Stamp::read(input)?,
    })
}

#[inline(always)]
fn enter_space(out: &mut FrameBuffer, current: &mut Space, space: Space) {
    if *current != space {
        *current = space;
        switch_space(out, space);
    }
}

#[inline(never)]
fn switch_space(out: &mut FrameBuffer, space: Space) {
    out.u8(SWITCH_SPACE);
    out.u32(space.0);
}

/// After `lead`: the tree's kind and the key, without the parts of that which are zero.
#[inline(always)]
fn write_place<const N: usize>(
    out: &mut FrameBuffer,
    lead: [u8; N],
    tree: TreeId,
    Key { lane, rank, id }: Key,
) {
    out.append::<24>(
        #[inline(always)]
        |window| {
            // Writing the whole id and cutting it is quicker than a copy of unknown length.
            let id_bytes = (id | 1).ilog2() as usize / 8 + 1;
            let (mut form, mut end) = (id_bytes as u8, N + 2 + id_bytes);
            window[..N].copy_from_slice(&lead);
            window[N + 2..N + 10].copy_from_slice(&id.to_le_bytes());
            if rank != 0 {
                window[end..end + 8].copy_from_slice(&rank.to_le_bytes());
                (form, end) = (form | HAS_RANK, end + 8);
            }
            if lane.0 != 0 {
                window[end..end + 4].copy_from_slice(&lane.0.to_le_bytes());
                (form, end) = (form | HAS_LANE, end + 4);
            }
            (window[N], window[N + 1]) = (tree.kind, form);
            end
        },
    );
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
    let ahead = input.rest().first_chunk().copied();
    let id = input.bytes((form & ID_BYTES).into()).filter(|id| id.len() <= 8 && form < 2 * HAS_LANE)?;
    let id = match ahead {
        Some(word) => u64::from_le_bytes(word) & !u64::MAX.unbounded_shl(8 * id.len() as u32),
        None => id.iter().rfold(0, |id, &byte| id << 8 | u64::from(byte)),
    };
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
            let stamped = |is_ranked_by_time| Destination {
                kind: 3,
                is_ranked_by_time,
                stamp: Stamp { label: 9, time: -5 },
            };
            let (head, body) = (&b"head"[..], BodyRef::inline(b"body"));
            [
                Op::Put { tree, key: key(), head, body },
                Op::Move { from: tree, from_key: key(), to, key: key(), head, tail: body },
                Op::Move { from: to, from_key: key(), to: tree, key: key(), head, tail: BodyRef::EMPTY },
                Op::Count { space: FIRST_SPACE, counter: 15, amount: 1 },
                Op::Count { space, counter: 0, amount: -1 },
                Op::Row { from: tree, first: key(), len: 1, to: None },
                Op::Row { from: tree, first: key(), len: MAX_ROW, to: None },
                Op::Row { from: tree, first: key(), len: 1, to: Some(stamped(false)) },
                Op::Row { from: tree, first: key(), len: 7, to: Some(stamped(true)) },
            ]
        }));
        let (mut frame, mut space) = (FrameBuffer::default(), FIRST_SPACE);
        ops.iter().for_each(|op| op.write(&mut frame, &mut space));
        assert_eq!(Op::read_all(frame.written()).collect::<Option<Vec<_>>>(), Some(ops));
    }
}
