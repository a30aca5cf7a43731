//! The bytes of the index's entries. Keys are big-endian, so that they sort as their values do.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use crate::model::{Reader, Writer};
use crate::storage::entry::{CounterValues, Key, KindName, Lane, Space, TreeId};
use crate::storage::position::{JournalNo, Salt};
use crate::storage::runs::run::{Run, RunKey};

pub(super) const COUNTERS_TREE: &str = "counters";
pub(super) const META_TREE: &str = "meta";
pub(super) const CHECKPOINT_KEY: &str = "checkpoint";

/// Flipping it makes a signed number sort as an unsigned one.
const SIGN_BIT: u64 = 1 << 63;

/// `space / lane / rank / id / run`, without the lane in a tree that has none.
pub(super) fn run_key(kind: &KindName, RunKey { tree, start, extent }: RunKey) -> Vec<u8> {
    let mut key = tree.space.0.to_be_bytes().to_vec();
    if kind.has_lanes {
        key.extend(start.lane.0.to_be_bytes());
    }
    key.extend(
        [start.rank as u64 ^ SIGN_BIT, start.id, extent.run_number().0]
            .into_iter()
            .flat_map(u64::to_be_bytes),
    );
    key
}

pub(super) fn run_value(run: &Run) -> Vec<u8> {
    let mut value = Vec::new();
    run.write(&mut value);
    value
}

pub(in crate::storage) fn parse_run(kind: &KindName, key: &[u8], value: &[u8]) -> Option<(TreeId, Run)> {
    let mut key = Reader::new(key);
    let space = Space(u32::from_be_bytes(key.array()?));
    let lane = Lane(if kind.has_lanes { u32::from_be_bytes(key.array()?) } else { 0 });
    let (rank, id) = ((u64::from_be_bytes(key.array()?) ^ SIGN_BIT) as i64, u64::from_be_bytes(key.array()?));
    Some((TreeId { space, kind: kind.kind }, Run::read(Key { lane, rank, id }, &mut Reader::new(value))?))
}

/// Zeros at the end are left out, so that there is room for more counters. `None` if all are zero.
pub(super) fn counters_value(values: &CounterValues) -> Option<Vec<u8>> {
    let last = values.iter().rposition(|&value| value != 0)?;
    Some(values[..=last].iter().flat_map(|value| value.to_le_bytes()).collect())
}

pub(super) fn parse_counters(key: &[u8], value: &[u8]) -> Option<(Space, CounterValues)> {
    let mut input = Reader::new(value);
    let values = std::array::from_fn(|_| input.u64().unwrap_or(0));
    Some((Space(u32::from_be_bytes(key.try_into().ok()?)), values))
}

/// A sum over all entries, so that it can follow each change. sled meets damage by going back to an
/// earlier state or dropping a part, in silence, and this is how that shows.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Digest(u64);

impl Digest {
    pub fn add(&mut self, tree: &str, key: &[u8], value: &[u8]) {
        self.0 = self.0.wrapping_add(hash(tree, key, value));
    }

    pub fn remove(&mut self, tree: &str, key: &[u8], value: &[u8]) {
        self.0 = self.0.wrapping_sub(hash(tree, key, value));
    }
}

fn hash(tree: &str, key: &[u8], value: &[u8]) -> u64 {
    let mut hasher = SipHasher13::new();
    [tree.as_bytes(), &[0], key, value].into_iter().for_each(|part| hasher.write(part));
    hasher.finish()
}

/// Which moment of which store an index describes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::storage) struct Checkpoint {
    pub salt: Salt,
    /// The journal that continues from it, which is also the checkpoint's number.
    pub first_journal: JournalNo,
    pub id_ceiling: u64,
}

impl Checkpoint {
    /// For an index that is only part of the way to this checkpoint. It is behind every manifest.
    pub fn unfinished(self) -> Self {
        Self { first_journal: JournalNo(0), ..self }
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        [self.salt.0, self.first_journal.0, self.id_ceiling].into_iter().for_each(|field| out.u64(field));
    }

    pub(super) fn read(input: &mut Reader) -> Option<Self> {
        Some(Self {
            salt: Salt(input.u64()?),
            first_journal: JournalNo(input.u64()?),
            id_ceiling: input.u64()?,
        })
    }
}

pub(super) fn meta_value(checkpoint: Checkpoint, digest: Digest) -> Vec<u8> {
    let mut value = Vec::new();
    checkpoint.write(&mut value);
    value.u64(digest.0);
    value
}

pub(super) fn parse_meta(value: &[u8]) -> Option<(Checkpoint, Digest)> {
    let mut input = Reader::new(value);
    Some((Checkpoint::read(&mut input)?, Digest(input.u64()?)))
}
