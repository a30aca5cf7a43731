//! Reaching the server, and the forms in which values travel.

pub mod address;
pub mod call;
pub mod connections;
pub mod failure;
pub mod health;
pub mod rows;
pub mod schema;
mod tls;
