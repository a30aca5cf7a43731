//! Interpolation search. Hashes are spread evenly, so the distance between two tells how many others lie between them.

/// A search ends this close to its guess, unless the hashes are uneven.
const NEAR_A_GUESS: usize = 3;

/// How many of `len` sorted hashes are below `hash`. There is at least one.
#[inline(always)]
pub(super) fn hashes_below(hash: i64, len: usize, hash_at: impl Fn(usize) -> i64) -> usize {
    let step = |from: usize, found: i64| {
        let distance = ((i128::from(hash) - i128::from(found)) * len as i128) >> i64::BITS;
        from.saturating_add_signed(distance as isize).min(len - 1)
    };
    let guess = (0..2).fold(step(0, i64::MIN), |guess, _| step(guess, hash_at(guess)));
    let (mut low, mut high) = (guess.saturating_sub(NEAR_A_GUESS), (guess + NEAR_A_GUESS).min(len));
    if low > 0 && hash_at(low) >= hash || high < len && hash_at(high) < hash {
        (low, high) = (0, len);
    }
    while low < high {
        let middle = low.midpoint(high);
        if hash_at(middle) < hash { low = middle + 1 } else { high = middle }
    }
    low
}
