//! Interpolation search. Hashes are spread evenly, so the distance between two tells how many others lie between them.

/// Among more hashes than this, a first guess is worth refining.
const FEW_HASHES: usize = 512;
/// A search ends this close to its guess, unless the hashes are uneven.
const NEAR_A_GUESS: usize = 8;

/// How many of `len` sorted hashes are below `hash`. There is at least one.
#[inline(always)]
pub(super) fn hashes_below(hash: i64, len: usize, hash_at: impl Fn(usize) -> i64) -> usize {
    let step = |from: usize, found: i64| {
        let distance = ((i128::from(hash) - i128::from(found)) * len as i128) >> i64::BITS;
        from.saturating_add_signed(distance as isize).min(len - 1)
    };
    let mut guess = ((u128::from(hash.abs_diff(i64::MIN)) * len as u128) >> u64::BITS) as usize;
    if len > FEW_HASHES {
        guess = (0..2).fold(guess, |guess, _| step(guess, hash_at(guess)));
    }
    end_near(guess, len, |index| hash_at(index) < hash)
        .unwrap_or_else(|| hashes_below_within(hash, len, hash_at))
}

/// The same for hashes that fill only a part of the range, as those of one run do, or of a layer during its merge.
#[inline(never)]
pub(super) fn hashes_below_within(hash: i64, len: usize, hash_at: impl Fn(usize) -> i64) -> usize {
    let (first, last) = (hash_at(0), hash_at(len - 1));
    if hash <= first || hash > last {
        return if hash > last { len } else { 0 };
    }
    let per_hash = (len - 1) as f64 / last.abs_diff(first) as f64;
    let step = |from: usize, found: i64| {
        from.saturating_add_signed(((hash as f64 - found as f64) * per_hash) as isize).min(len - 1)
    };
    let guess = step(0, first);
    let is_below = |index: usize| hash_at(index) < hash;
    end_near(step(guess, hash_at(guess)), len, is_below).unwrap_or_else(|| bisect(len, is_below))
}

#[inline(always)]
fn end_near(guess: usize, len: usize, is_below: impl Fn(usize) -> bool) -> Option<usize> {
    if is_below(guess) {
        (guess + 1..guess + NEAR_A_GUESS).find(|&index| index == len || !is_below(index))
    } else {
        (guess.saturating_sub(NEAR_A_GUESS)..guess + 1).rfind(|&index| index == 0 || is_below(index - 1))
    }
}

#[cold]
fn bisect(len: usize, is_below: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if is_below(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_binary_search_however_the_hashes_are_spread() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (len, shift, offset) = ([1, 2, 9, 70, 700][rng.usize(..5)], rng.u32(..64), rng.i64(..));
            let mut draw = || (rng.i64(..) >> shift).wrapping_add(offset);
            let mut hashes = Vec::from_iter((0..len).map(|_| draw()));
            hashes.sort_unstable();
            for hash in [draw(), draw(), hashes[len / 2], hashes[len - 1], i64::MIN, i64::MAX] {
                let expected = hashes.partition_point(|&other| other < hash);
                assert_eq!(hashes_below(hash, len, |index| hashes[index]), expected);
                assert_eq!(hashes_below_within(hash, len, |index| hashes[index]), expected);
            }
        }
    }
}
