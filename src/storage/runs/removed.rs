//! Which entries of a run or a frozen memtable are gone, since neither can be changed.

use std::ops::Range;

use super::filter::{read_words, write_words};
use crate::model::{Reader, Writer};

const WORD_BITS: usize = u64::BITS as usize;

/// A bit for each slot. It is empty until the first removal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::storage) struct Removed(Box<[u64]>);

impl Removed {
    #[inline]
    pub fn contains(&self, slot: usize) -> bool {
        self.0.get(slot / WORD_BITS).is_some_and(|word| word >> (slot % WORD_BITS) & 1 == 1)
    }

    #[inline(always)]
    pub fn insert(&mut self, slot: usize, slots: usize) {
        assert!(!self.contains(slot), "an entry leaves its run only once");
        if self.0.is_empty() {
            self.allocate(slots);
        }
        self.0[slot / WORD_BITS] |= 1 << (slot % WORD_BITS);
    }

    #[cold]
    fn allocate(&mut self, slots: usize) {
        self.0 = vec![0; slots.div_ceil(WORD_BITS)].into();
    }

    /// Like [`insert`](Self::insert) for each of `row`.
    #[inline(always)]
    pub fn insert_row(&mut self, row: Range<usize>, slots: usize) {
        self.insert(row.start, slots);
        let mut slot = row.start + 1;
        while slot < row.end {
            let bits = (row.end - slot).min(WORD_BITS - slot % WORD_BITS);
            self.0[slot / WORD_BITS] |= u64::MAX >> (WORD_BITS - bits) << (slot % WORD_BITS);
            slot += bits;
        }
    }

    /// The first removed slot from `from` on.
    pub fn next_removed(&self, from: usize) -> Option<usize> {
        let mut words = self.0.iter().enumerate().skip(from / WORD_BITS);
        words.find_map(|(index, word)| {
            let word = word & u64::MAX << from.saturating_sub(index * WORD_BITS);
            (word != 0).then(|| index * WORD_BITS + word.trailing_zeros() as usize)
        })
    }

    /// The first slot in `from..slots` that is not removed.
    #[inline]
    pub fn next_live(&self, from: usize, slots: usize) -> Option<usize> {
        let mut slot = from;
        while let Some(word) = self.0.get(slot / WORD_BITS) {
            let skipped = (word >> (slot % WORD_BITS)).trailing_ones() as usize;
            slot += skipped;
            if skipped == 0 || !slot.is_multiple_of(WORD_BITS) {
                break;
            }
        }
        (slot < slots).then_some(slot)
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn write(&self, out: &mut impl Writer) {
        write_words(&self.0, out);
    }

    pub fn read(input: &mut Reader, slots: usize) -> Option<Self> {
        read_words(input)
            .filter(|words| words.is_empty() || words.len() == slots.div_ceil(WORD_BITS))
            .map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_removes_just_its_slots() {
        for (start, end) in (0..140).flat_map(|start| (start + 1..=140).map(move |end| (start, end))) {
            let mut removed = Removed::default();
            removed.insert_row(start..end, 140);
            assert!((0..192).all(|slot| removed.contains(slot) == (start..end).contains(&slot)));
            assert_eq!(
                [0, end - 1, end].map(|from| removed.next_removed(from)),
                [Some(start), Some(end - 1), None]
            );
        }
    }
}
