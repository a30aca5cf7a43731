//! Entry points for fuzzing the storage parsers. Each also checks that what parses is written
//! back as it was read.

use std::convert::Infallible;

use super::block::{Blob, Block, BlockNo, Salt};
use super::data::run_body::RunBody;
use super::index::catalog::Catalog;
use super::journal::op::Op;
use super::journal::reader::Frames;
use super::position::JournalNo;
use super::runs::run::Run;

/// Reads `bytes` as a journal file, and as one frame's content so that no checksum is in the way.
pub fn journal(bytes: &[u8]) {
    let mut frames = Frames::ignoring_header(bytes, Salt(0), JournalNo::FIRST);
    while frames.next().is_some() || frames.skip_damage() {}
    let mut written = Vec::new();
    Op::read_all(bytes).map_while(|op| op).for_each(|op| op.write(&mut written));
    assert!(bytes.starts_with(&written));
}

/// Reads `bytes` as a block, a run and a catalog.
pub fn run(bytes: &[u8]) {
    if let Some(block) = Block::decode(bytes) {
        let mut written = Vec::new();
        block.encode(&mut written);
        assert!(bytes.starts_with(&written));
    }
    if let Some(body) = RunBody::parse(bytes) {
        let mut run = Run::describe(BlockNo::FIRST, &body);
        for slot in (0..body.len()).step_by(2) {
            assert_eq!(run.seek(&body, body.key(slot)), Some(slot));
            run.mark_removed(&body, slot);
        }
        assert!(run.live() == 0 || run.agrees_with(&body));
    }
    let blob = Blob { first: BlockNo(2), len: bytes.len() as u64 };
    let _ = Catalog::load(blob, |_| Ok::<_, Infallible>(bytes.into()));
}
