//! Merging two sorted sequences.

pub(super) fn interleave<K: Ord, V>(
    a: impl Iterator<Item = (K, V)>,
    b: impl Iterator<Item = (K, V)>,
) -> impl Iterator<Item = (K, V)> {
    let (mut a, mut b) = (a.peekable(), b.peekable());
    std::iter::from_fn(move || match (a.peek(), b.peek()) {
        (Some(from_a), Some(from_b)) if from_b.0 < from_a.0 => b.next(),
        (Some(_), _) => a.next(),
        (None, _) => b.next(),
    })
}
