//! The backend on a PostgreSQL server.
//!
//! The state machine is in the functions of `sql/`. A call is one statement and its own transaction, so
//! it costs one round trip, and no lock outlasts it. This side encodes, waits, and retries.
//!
//! ```text
//! client --> commits, claims, pools, ... --> remote --> connections --> server
//! background (heartbeat, upkeep, LISTEN) ------^
//! ```

mod address;
mod background;
mod call;
mod changes;
mod claims;
pub(crate) mod client;
mod combiner;
mod commits;
mod connections;
mod definitions;
mod export;
mod failure;
mod import;
mod migration;
mod pools;
mod reading;
mod remote;
mod rows;
mod schedules;
mod schema;
mod session;
mod tls;
mod waking;
