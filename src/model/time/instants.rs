//! The two kinds of time: the wall clock, which may jump, and monotonic ticks, which never do.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Nanoseconds since 1970 on the wall clock. It saturates in the years 1677 and 2262.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Timestamp(#[serde(with = "crate::model::private_serde")] pub i64);

impl Timestamp {
    pub const MAX: Self = Self(i64::MAX);

    /// On the system's clock. By way of [`SystemTime`] it would take three times as many instructions.
    #[cfg(unix)]
    #[inline]
    #[allow(unsafe_code, clippy::useless_conversion, reason = "the fields are narrower on some systems")]
    pub fn now() -> Self {
        let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
        // SAFETY: the pointer is valid for the write, and zeros are a valid time.
        let time = unsafe {
            libc::clock_gettime(libc::CLOCK_REALTIME, time.as_mut_ptr());
            time.assume_init()
        };
        Self(i64::from(time.tv_sec).saturating_mul(1_000_000_000).saturating_add(time.tv_nsec.into()))
    }

    #[cfg(not(unix))]
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(nanos(duration)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(nanos(duration)))
    }

    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.max(earlier).0.abs_diff(earlier.0))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(UNIX_EPOCH) {
            Ok(after) => Self(0).plus(after),
            Err(before) => Self(0).minus(before.duration()),
        }
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        UNIX_EPOCH + time.since(Timestamp(0)) - Timestamp(0).since(time)
    }
}

/// Nanoseconds on a monotonic clock. It means nothing outside this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tick(u64);

impl Tick {
    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }

    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// Saturates at 584 years.
pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// The lesser of those that are there.
#[inline]
pub(crate) fn lesser<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        (a, b) => a.or(b),
    }
}
