//! The one seam between the typed handles and whatever keeps the jobs.
//!
//! ```text
//! handles --> Backend::Local ---------------------------------------> engine
//!             Backend::Socket --(this process owns the store)-----------^
//!                             '-(another does)--> sledq.sock -----------'
//!             Backend::Postgres --> a server
//! ```

#[cfg(feature = "async")]
pub(crate) mod blocking_calls;
#[cfg(test)]
mod conformance;
mod flavor;
mod local;
pub(crate) mod open;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod readiness;
#[cfg(feature = "async")]
mod shared_sync;
mod shorthands;
#[cfg_attr(not(unix), path = "socket/unsupported.rs")]
pub(crate) mod socket;
#[cfg(feature = "async")]
pub(crate) mod timeouts;
mod undecodable;
#[cfg(feature = "async")]
pub(crate) mod undelivered;

pub(crate) use self::flavor::Backend;
