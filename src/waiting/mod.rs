//! Waiting for something without holding a thread of the store's owner: what is awaited, the one loop that repeats a
//! call until it comes, and how long a caller can wait for another process.

#[cfg_attr(not(all(unix, feature = "async", feature = "postgres")), allow(dead_code))]
mod time_limit;
mod wait_loop;
mod watches;

#[cfg(feature = "async")]
pub(crate) use self::time_limit::GRACE;
pub(crate) use self::time_limit::TimeLimit;
pub(crate) use self::wait_loop::waker_from;
pub(crate) use self::watches::{Awaiter, Listener, Probe, Watches};
