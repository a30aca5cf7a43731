//! What is asked for, and what comes of it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub const MAX_BOUND: u64 = 100_000_000;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    pub primes_below: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub primes: u64,
}

/// Slow on purpose.
pub fn count_primes(numbers: Range<u64>) -> u64 {
    numbers.filter(|&number| number > 1 && (2..=number.isqrt()).all(|divisor| number % divisor != 0)).count()
        as u64
}
