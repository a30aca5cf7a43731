//! The backend on a PostgreSQL server.
//!
//! The state machine is in the functions of `sql/`. A call is one statement and its own transaction, so
//! it costs one round trip, and no lock outlasts it. This side encodes, waits, and retries.
//!
//! ```text
//! client, background --> calls --> remote --> link --> server
//!                                     `-----> state
//! ```

mod background;
mod calls;
pub(crate) mod client;
mod link;
mod remote;
mod state;
