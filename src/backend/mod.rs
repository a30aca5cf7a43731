//! The one seam between the typed handles and whatever keeps the jobs.
//!
//! ```text
//! handles --> dyn Backend --> Local --> engine
//!                  ^
//! the command --> Client --(this process owns the store)--> Session
//!                        '-(another does)--> sledq.sock ----'
//! ```

#[cfg(unix)]
pub(crate) mod client;
#[cfg(test)]
mod conformance;
pub(crate) mod interface;
mod local;
pub(crate) mod owner;
#[cfg_attr(not(unix), path = "socket/unsupported.rs")]
pub(crate) mod socket;
