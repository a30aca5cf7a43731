//! Finding a key among sorted ones that are not in the processor's cache. Hashes, lanes and ids
//! are all spread about evenly, so a guess from the two ends lands within a few places, where a
//! binary search would miss the cache at every step.

use crate::storage::entry::Key;

/// The first index below `len` whose key is not below `key`, or `len`. `first` and `last` are
/// about the keys at the two ends; they only steer the guess.
#[inline]
pub(in crate::storage) fn lower_bound(
    len: usize,
    (first, last): (Key, Key),
    key: Key,
    key_at: impl Fn(usize) -> Key,
) -> usize {
    let share = |part: fn(Key) -> f64| (part(key) - part(first)) / (part(last) - part(first));
    let share = if first.lane != last.lane {
        share(|key| key.lane.0.into())
    } else if first.rank != last.rank {
        share(|key| key.rank as f64)
    } else {
        share(|key| key.id as f64)
    };

    // The answer is in `low..=high`. Steps double away from the guess until they pass it, and
    // from then on halve, so a bad guess costs twice a binary search at worst.
    let (mut low, mut high) = (0, len);
    let (mut probe, mut step) = (((share * len as f64) as usize).min(len.saturating_sub(1)), 1);
    while low < high {
        if !(low..high).contains(&probe) {
            (probe, step) = (low + (high - low) / 2, len);
        }
        if key_at(probe) < key {
            (low, probe) = (probe + 1, probe + step);
        } else {
            (high, probe) = (probe, probe.wrapping_sub(step));
        }
        step = len.min(2 * step);
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::Lane;

    #[test]
    fn agrees_with_a_binary_search_however_the_keys_are_spread() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (lanes, shift, len) = (rng.u32(1..4), rng.u32(0..64), rng.usize(0..80));
            let mut random = || Key {
                lane: Lane(rng.u32(..lanes)),
                rank: rng.i64(..) >> rng.u32(shift..64),
                id: rng.u64(..9),
            };
            let mut keys: Vec<_> = (0..len).map(|_| random()).collect();
            keys.sort_unstable();
            let (ends, key) = ((random(), random()), random());
            assert_eq!(
                lower_bound(len, ends, key, |index| keys[index]),
                keys.partition_point(|other| *other < key)
            );
        }
    }
}
