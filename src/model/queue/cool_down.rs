use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Error, Result, private_serde};

/// How long a group rests after each of its jobs, as a multiple of the time that the job took. So a slow server is asked
/// less often. Give it to [`Limits::cool_down`](crate::Limits::cool_down).
///
/// ```
/// use sledq::CoolDown;
/// use std::time::Duration;
///
/// let polite = CoolDown::times(5.0).between(Duration::from_secs(1), Duration::from_secs(30));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct CoolDown {
    times: f64,
    min: Duration,
    max: Duration,
}

impl CoolDown {
    /// `factor` is finite, and 0 or more.
    pub fn times(factor: f64) -> Self {
        Self { times: factor, min: Duration::ZERO, max: Duration::MAX }
    }

    /// Each rest lasts at least `min` and at most `max`. By default there are no such bounds.
    pub fn between(self, min: Duration, max: Duration) -> Self {
        Self { min, max, ..self }
    }

    /// What [`times`](Self::times) set.
    pub fn get_times(&self) -> f64 {
        self.times
    }

    /// What [`between`](Self::between) set, or else zero and `Duration::MAX`.
    pub fn get_between(&self) -> (Duration, Duration) {
        (self.min, self.max)
    }

    /// After a job that took this long.
    pub(crate) fn rest(&self, took: Duration) -> Duration {
        let rest = Duration::try_from_secs_f64(took.as_secs_f64() * self.times).unwrap_or(Duration::MAX);
        rest.max(self.min).min(self.max)
    }

    pub(super) fn check(&self) -> Result<()> {
        if !(self.times.is_finite() && self.times >= 0.0) {
            Err(Error::invalid(format!(
                "a cool-down cannot be {} times a job; give a number from 0",
                self.times
            )))
        } else if self.min > self.max {
            Err(Error::invalid("a cool-down's least time is longer than its greatest; swap them"))
        } else {
            Ok(())
        }
    }
}

impl PartialEq for CoolDown {
    fn eq(&self, other: &Self) -> bool {
        (self.times.to_bits(), self.min, self.max) == (other.times.to_bits(), other.min, other.max)
    }
}

impl Eq for CoolDown {}

#[derive(Serialize, Deserialize)]
#[serde(remote = "CoolDown", deny_unknown_fields)]
struct CoolDownJson {
    times: f64,
    min: Duration,
    max: Duration,
}

private_serde!(CoolDown: CoolDownJson);
