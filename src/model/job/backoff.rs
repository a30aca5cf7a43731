use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::private_serde;

/// How long a job waits after a failed attempt. The default is exponential, from one second to
/// one hour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Backoff {
    pub(crate) first: Duration,
    /// `None` for a fixed wait.
    pub(crate) cap: Option<Duration>,
}

impl Backoff {
    /// Exactly `delay` each time.
    pub const fn fixed(delay: Duration) -> Self {
        Self { first: delay, cap: None }
    }

    /// `first`, doubled after each attempt up to `cap`. Each wait is shortened by up to a
    /// quarter at random, so that jobs that failed together do not return together.
    pub const fn exponential(first: Duration, cap: Duration) -> Self {
        Self { first, cap: Some(cap) }
    }

    /// The first wait.
    pub const fn get_first(&self) -> Duration {
        self.first
    }

    /// The longest wait, or `None` if it is [fixed](Self::fixed).
    pub const fn get_cap(&self) -> Option<Duration> {
        self.cap
    }

    /// The wait after attempt number `attempt`, counted from 1.
    pub(crate) fn delay(self, attempt: u32) -> Duration {
        let full = self.full_delay(attempt);
        if self.cap.is_none() {
            return full;
        }
        // Whole microseconds, so that the due time fits a `SystemTime` on Windows too.
        let jitter = (full / 4).mul_f64(fastrand::f64());
        full - Duration::new(jitter.as_secs(), jitter.subsec_micros() * 1000)
    }

    /// Without the jitter.
    pub(crate) fn full_delay(self, attempt: u32) -> Duration {
        let Some(cap) = self.cap else { return self.first };
        let doublings = attempt.saturating_sub(1).min(u64::BITS);
        (0..doublings).fold(self.first, |delay, _| delay.saturating_mul(2)).min(cap)
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::exponential(Duration::from_secs(1), Duration::from_secs(3600))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Backoff", deny_unknown_fields)]
struct BackoffJson {
    first: Duration,
    cap: Option<Duration>,
}

private_serde!(Backoff: BackoffJson);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_cap_with_jitter() {
        for (attempt, seconds) in [(1, 1.0), (2, 2.0), (5, 16.0), (13, 3600.0), (u32::MAX, 3600.0)] {
            let delay = Backoff::default().delay(attempt).as_secs_f64();
            assert!((0.75 * seconds..=seconds).contains(&delay), "attempt {attempt}: {delay}");
        }
        assert!(Backoff::exponential(Duration::MAX, Duration::MAX).delay(9) > Duration::MAX / 2);
    }
}
