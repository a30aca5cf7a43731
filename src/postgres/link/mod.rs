//! Reaching the server, and the forms in which values travel.

pub mod address;
pub mod call;
pub mod connections;
mod conninfo;
pub mod dialer;
pub mod failure;
pub mod health;
pub mod rows;
pub mod schema;
pub mod script;
mod tls;

/// How long opening and closing wait for an answer. No heartbeat tells them whether the server is only slow.
pub const TIME_ALONE: std::time::Duration = std::time::Duration::from_secs(15);
