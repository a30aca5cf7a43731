//! The control socket, through which the `sledq` command reaches a store that another process owns.
//! [`calls`] lists what can be asked, and [`session`] answers it.

mod address;
pub(super) mod calls;
pub(crate) mod conversation;
pub(crate) mod fault;
mod frame;
pub(crate) mod payload_rules;
pub(super) mod remote;
pub(super) mod server;
pub(super) mod session;
mod session_flows;
pub(crate) mod values;
