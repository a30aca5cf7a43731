//! How the `sledq` command reaches a store, whichever process owns it.
//!
//! ```text
//! Client --(this process owns the store)-----------------------------> Session --> Engine
//!        '-(another does)--> frames --> sledq.sock --> conversation --'
//! ```
//!
//! [`calls`] lists what can be asked and [`session`] answers it, so each command has one code path.

mod address;
mod calls;
mod client;
mod conversation;
mod fault;
mod frame;
mod remote;
mod server;
mod session;
mod values;

pub use self::conversation::fuzz_requests;
pub(crate) use self::server::Server;

/// What the command is built from.
pub mod command {
    pub use super::client::{Access, Client};
    pub use super::fault::{Answer, Fault, FaultKind};
    pub use super::values::{Blob, Claimed, Entry, Intake, JobCopy, Offer, Place, Purpose, Stored, Verdict};
    pub use crate::form::Formed;
    pub use crate::transfer::payload::Payload;
}
