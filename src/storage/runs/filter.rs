//! A Bloom filter, which lets a lookup skip a run without reading it.

use crate::model::{Reader, Writer};

/// Each member sets bits in one word, so a test touches one cache line. The filter with no words
/// matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::storage) struct Filter(Box<[u64]>);

/// About one false match in 200. Each unique push asks a filter in every layer.
const HASHES_PER_WORD: usize = 4;
/// About one false match in 30. A lookup by id is rare, and these filters are most of a large index.
const IDS_PER_WORD: usize = 8;
const BITS_PER_MEMBER: u32 = 5;

impl Filter {
    pub fn of_hashes(hashes: impl ExactSizeIterator<Item = u64>) -> Self {
        Self::of(hashes, HASHES_PER_WORD)
    }

    pub fn of_ids(ids: impl ExactSizeIterator<Item = u64>) -> Self {
        Self::of(ids, IDS_PER_WORD)
    }

    fn of(members: impl ExactSizeIterator<Item = u64>, per_word: usize) -> Self {
        let mut filter = Self(vec![0; members.len().div_ceil(per_word)].into());
        for member in members {
            let (word, bits) = filter.locate(member);
            filter.0[word] |= bits;
        }
        filter
    }

    pub fn may_hold(&self, member: u64) -> bool {
        let (word, bits) = self.locate(member);
        self.0.get(word).is_none_or(|word| word & bits == bits)
    }

    /// The mixing is part of the stored format.
    fn locate(&self, member: u64) -> (usize, u64) {
        const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
        let fold = |value: u64| {
            let product = u128::from(value) * u128::from(ODD);
            (product >> 64) as u64 ^ product as u64
        };
        let hash = fold(fold(member));
        let word = ((hash >> 32) * self.0.len() as u64) >> 32;
        let bits = (0..BITS_PER_MEMBER).fold(0, |bits, index| bits | 1 << (hash >> (6 * index) & 63));
        (word as usize, bits)
    }

    pub fn write(&self, out: &mut impl Writer) {
        write_words(&self.0, out);
    }

    pub fn read(input: &mut Reader) -> Option<Self> {
        read_words(input).map(Self)
    }
}

pub(in crate::storage) fn write_words(words: &[u64], out: &mut impl Writer) {
    out.u16(words.len() as u16);
    words.iter().for_each(|&word| out.u64(word));
}

pub(in crate::storage) fn read_words(input: &mut Reader) -> Option<Box<[u64]>> {
    (0..input.u16()?).map(|_| input.u64()).collect()
}

#[cfg(test)]
mod tests {
    use super::Filter;

    #[test]
    fn holds_its_members_and_few_others() {
        let filter = Filter::of_hashes((0..1000_u32).map(|n| u64::from(n) * 7));
        assert!((0..1000).all(|n| filter.may_hold(n * 7)));
        let false_matches = (0..100_000).filter(|n| filter.may_hold(n * 7 + 1)).count();
        assert!(false_matches < 1000, "{false_matches} false matches");
    }
}
