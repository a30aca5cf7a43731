//! Ordered trees with atomic commits. This layer knows files and sled, and nothing of jobs.
//!
//! A [`Commit`] changes memory and appends to the [`journal`]. A [`checkpoint`] turns what is in
//! memory into runs in the [`data`] files, and lists them in sled's [`index`]. It keeps the journal as one of those
//! files, or deletes it. `docs/internals/format.md` has the byte layouts and the invariants.

mod arena;
mod body;
mod checkpoint;
mod commit;
mod data;
mod database;
mod directory;
mod entry;
mod extent;
mod fetch;
mod files;
mod format1;
mod fs;
pub(crate) mod fuzz;
mod head;
mod health;
mod ids;
mod index;
mod journal;
mod lock;
mod manifest;
mod position;
mod recovery;
mod runs;
mod salvage;
mod sealed;
mod snapshot;
mod space;
mod state;
mod stored;
mod syncer;

pub(crate) use self::body::MAX_INLINE_BYTES;
pub(crate) use self::commit::{Commit, Detached, Reservation};
pub(crate) use self::data::files::PinnedBody;
pub(crate) use self::database::Database;
pub(crate) use self::entry::{CounterValues, Destination, Key, KindName, Lane, Schema, Space, TreeId, Value};
pub(crate) use self::fetch::Fetched;
pub(crate) use self::format1::upgrade::needs_upgrade;
pub(crate) use self::fs::staging::Staging;
#[cfg(test)]
pub(crate) use self::head::MAX_HEAD_BYTES;
pub(crate) use self::head::{Head, Stamp};
pub(crate) use self::lock::backoff::LockBackoff;
pub(crate) use self::lock::guard::{Companion, Locked, StoreGuard};
pub(crate) use self::runs::trees::Trees;
pub(crate) use self::salvage::reader::{Salvage, Salvaged};
pub(crate) use self::sealed::LostRun;
pub(crate) use self::snapshot::TreesSnapshot;
pub(crate) use self::state::Storage;
