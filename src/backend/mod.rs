//! The one seam between the typed handles and whatever keeps the jobs.
//!
//! ```text
//! handles --> dyn Backend --> Local --> engine
//!                  ^
//! the command --> Client --(this process owns the store)--> Session
//!                        '-(another does)--> sledq.sock ----'
//!
//! handles --> dyn Backend --> PostgresClient --> a server
//! ```

#[cfg(test)]
mod conformance;
#[cfg(feature = "async")]
pub(crate) mod errands;
pub(crate) mod interface;
mod local;
pub(crate) mod open;
#[cfg(feature = "postgres")]
mod postgres;
mod readiness;
#[cfg(feature = "async")]
mod shared_sync;
#[cfg_attr(not(unix), path = "socket/unsupported.rs")]
pub(crate) mod socket;
#[cfg_attr(not(all(unix, feature = "async", feature = "postgres")), allow(dead_code))]
pub(crate) mod time_limit;
mod undecodable;
#[cfg(feature = "async")]
pub(crate) mod undelivered;
pub(crate) mod waiting;
pub(crate) mod watches;
