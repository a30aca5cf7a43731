//! Stores, threads and processes for the tests to use.

/// Asserts that a result is an error that matches the pattern.
macro_rules! assert_fails {
    ($result:expr, $pattern:pat $(if $guard:expr)?) => {
        match $result {
            Err($pattern) $(if $guard)? => {}
            other => panic!("expected {}, got {other:?}", stringify!($pattern $(if $guard)?)),
        }
    };
}

#[cfg(unix)]
#[path = "../../support/disk.rs"]
mod disk;
mod fixture;
mod process;
mod site;
#[cfg(feature = "async")]
mod tasks;
mod threads;

use std::time::Duration;

#[cfg(unix)]
pub use self::disk::*;
pub use self::fixture::*;
pub use self::process::*;
pub use self::site::*;
#[cfg(feature = "async")]
pub use self::tasks::*;
pub use self::threads::*;

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

pub const NO_TIME: Duration = Duration::ZERO;
pub const INSTANT: Duration = Duration::from_nanos(1);
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// Only a hang takes this long.
pub const WATCHDOG: Duration = MINUTE;

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}
