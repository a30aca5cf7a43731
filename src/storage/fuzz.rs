//! Entry points for fuzzing the storage parsers. Each also checks that what parses is written
//! back as it was read.

use std::cell::Cell;

use super::data::run_body::{RunBody, Slots};
use super::entry::{EntryRef, KindName};
use super::extent::{Extent, FileNo};
use super::format1;
use super::index::keys::parse_run;
use super::journal::frame::{Frame, PREFIX_BYTES};
use super::journal::op::Op;
use super::journal::reader::Frames;
use super::position::{FrameSeed, JournalNo, Salt};
use super::runs::run::Run;

/// Reads `bytes` as a journal file, and as one frame's content so that no checksum is in the way.
pub fn journal(bytes: &[u8]) {
    let mut frames = Frames::ignoring_header(bytes, Salt(0), JournalNo::FIRST);
    while frames.next().is_some() || frames.skip_damage() {}
    let (ops, mut frame) = (Vec::from_iter(Op::read_all(bytes).map_while(|op| op)), Frame::new());
    let mut puts = Vec::new();
    Op::for_each_put(bytes, |tree, EntryRef { key, head, body }| {
        puts.push(Op::Put { tree, key, head, body })
    });
    assert!(ops.iter().filter(|op| matches!(op, Op::Put { .. })).eq(&puts));
    ops.iter().for_each(|op| frame.push(*op));
    let written = &frame.finish(FrameSeed(0), 0)[PREFIX_BYTES..];
    assert_eq!(Op::read_all(written).count(), ops.len());
    // An empty list of parts comes back as an empty tail.
    let is_same = |(read, op): (Option<Op>, &Op)| {
        read == Some(*op) || matches!(op, Op::Move { tail, .. } if tail.bytes.is_empty())
    };
    assert!(Op::read_all(written).zip(&ops).all(is_same));
}

/// Reads `bytes` as a run and as an entry of the index, and as the blocks of format 1.
pub fn run(bytes: &[u8]) {
    let kind = KindName { kind: 1, name: "", has_lanes: true };
    if let Some(body) = RunBody::parse(bytes.into()) {
        let mut run = Run::describe(Extent::of(FileNo(1), 0, bytes), &body);
        for slot in (0..body.len()).step_by(2) {
            assert_eq!(run.seek(&body, body.key(slot), &Cell::new(bytes.len() % 5)), Some(slot));
            run.mark_removed(&body, slot);
        }
        assert!(run.live() == 0 || run.agrees_with(&body));
    }
    if let Some((_, run)) = parse_run(&kind, bytes, bytes) {
        let mut written = Vec::new();
        run.write(&mut written);
        assert!(bytes.starts_with(&written));
    }
    format1::runs::fuzz(bytes);
    format1::catalog::fuzz(bytes);
}
