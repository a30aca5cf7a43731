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
    let is_below = |index: usize| hash_at(index) < hash;
    let near = if is_below(guess) {
        (guess + 1..guess + NEAR_A_GUESS).find(|&index| index == len || !is_below(index))
    } else {
        (guess.saturating_sub(NEAR_A_GUESS)..guess + 1).rfind(|&index| index == 0 || is_below(index - 1))
    };
    near.unwrap_or_else(|| bisect(len, is_below))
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
