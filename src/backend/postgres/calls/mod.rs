//! The store's calls, by subject. Each is one try: the waiting is in `client`.

mod changes;
pub mod claims;
pub mod commits;
mod definitions;
mod events;
pub mod export;
mod import;
mod migration;
mod pools;
mod reading;
mod schedules;
mod session;
mod tidying;
mod waiting;
