use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Timestamp;

/// Each bucket ends at twice the one before. The last with an end reaches past 18 hours.
const FIRST_BOUND_NANOS: u64 = 125_000;
const BUCKETS: usize = 31;

/// How many times something took, and how long in all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timing {
    /// How many times were measured.
    pub count: u64,
    /// Their sum.
    pub total: Duration,
}

impl Timing {
    /// `None` if nothing was measured.
    pub fn mean(&self) -> Option<Duration> {
        let nanos = self.total.as_nanos().checked_div(self.count.into())?;
        Some(Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX)))
    }

    /// What it has gained since it was `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self { count: self.count - earlier.count, total: self.total - earlier.total }
    }

    pub(crate) fn add(&mut self, other: Self) {
        (self.count, self.total) =
            (self.count.saturating_add(other.count), self.total.saturating_add(other.total));
    }
}

/// Times, counted in buckets that double from 125 µs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    total: TotalNanos,
}

/// Each job adds to one, which costs a fraction of adding to a `Duration`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Duration", into = "Duration")]
struct TotalNanos(u128);

impl From<Duration> for TotalNanos {
    fn from(total: Duration) -> Self {
        Self(total.as_nanos())
    }
}

impl From<TotalNanos> for Duration {
    fn from(total: TotalNanos) -> Self {
        Self::from_nanos_u128(total.0.min(Self::MAX.as_nanos()))
    }
}

impl Histogram {
    /// Their number and their sum.
    pub fn timing(&self) -> Timing {
        Timing { count: self.counts.iter().copied().fold(0, u64::saturating_add), total: self.total.into() }
    }

    /// The longest time that each bucket takes, and how many it has. The last goes up to `Duration::MAX`.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> + '_ {
        let bound = |index| {
            if index + 1 == BUCKETS {
                Duration::MAX
            } else {
                Duration::from_nanos(FIRST_BOUND_NANOS << index)
            }
        };
        (0..BUCKETS).map(bound).zip(self.counts)
    }

    /// A time that at least this fraction did not exceed: the end of a bucket, so up to twice the true one.
    /// Beyond the last bound, about 18 hours, it is `Duration::MAX`. `None` if it is empty.
    pub fn quantile(&self, fraction: f64) -> Option<Duration> {
        let (wanted, mut seen) = ((self.timing().count as f64 * fraction.clamp(0.0, 1.0)).max(1.0), 0.0);
        self.buckets().find_map(|(bound, count)| {
            seen += count as f64;
            (seen >= wanted).then_some(bound)
        })
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, from: Timestamp, to: Timestamp) {
        let nanos = to.max(from).0.abs_diff(from.0);
        let first_bounds = nanos.saturating_sub(1) / FIRST_BOUND_NANOS;
        self.counts[((u64::BITS - first_bounds.leading_zeros()) as usize).min(BUCKETS - 1)] += 1;
        self.total.0 += u128::from(nanos);
    }

    fn add(&mut self, other: &Self) {
        self.counts
            .iter_mut()
            .zip(other.counts)
            .for_each(|(count, more)| *count = count.saturating_add(more));
        self.total.0 += other.total.0;
    }
}

/// How long a queue's jobs have taken since it was made, from [`PersistentQueue::latency`](crate::PersistentQueue::latency).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Latency {
    /// From becoming ready to each pop or claim. Time in [`State::Waiting`](crate::State::Waiting) does not count.
    pub waiting: Histogram,
    /// From each claim to its ack, its error or the loss of its lease.
    pub running: Histogram,
}

impl Latency {
    pub(crate) fn add(&mut self, other: &Self) {
        self.waiting.add(&other.waiting);
        self.running.add(&other.running);
    }
}
