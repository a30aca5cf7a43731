//! Sharing a store between processes, through the Unix socket of the one that owns it.
//!
//! A [`client`] is the backend of a process that shares a store. Its [`route`] keeps a [`link`] to
//! whoever is the [`owner`], which may be the process itself, and a [`ledger`] of what to tell the
//! next. The owner's [`server`] holds a [`conversation`] on each connection, and its [`host`] keeps
//! the sessions. [`calls`] lists what can be asked, [`wire`] how it travels, and a [`presence`] tells
//! that a process is alive.

mod address;
mod attachment;
mod caller;
mod calls;
mod capacity;
pub(super) mod client;
mod connection;
pub(crate) mod conversation;
mod finder;
mod frame;
mod greeting;
mod host;
mod ledger;
mod link;
pub(super) mod owner;
mod presence;
mod route;
mod server;
mod timed;
mod view;
mod wire;
