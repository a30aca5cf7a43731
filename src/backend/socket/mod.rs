//! Sharing a store between processes, through the Unix socket of the one that owns it.
//!
//! A [`client`] is the backend of a process that shares a store. Its [`route`] keeps a [`link`] to
//! whoever is the [`owner`], which may be the process itself, and a ledger of what to tell the
//! next. The owner's [`server`] holds a [`conversation`] on each connection, and its [`host`] keeps
//! the sessions. The [`protocol`] lists what can be said, a [`message`] is how it travels, and a [`presence`] tells
//! that a process is alive.

mod address;
mod attachment;
mod caller;
mod capacity;
pub(super) mod client;
mod connection;
mod conversation;
mod exchange;
mod finder;
mod frame;
pub(crate) mod fuzz;
mod greeting;
mod host;
mod link;
mod message;
pub(super) mod owner;
mod presence;
mod protocol;
mod route;
mod server;
mod timed;
