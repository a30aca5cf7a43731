//! The backend on a PostgreSQL server: a session with its background threads.

mod background;
pub(crate) mod client;
mod events;
