//! Work on a whole store: verify, backup, export, import, repair and migration.

pub(crate) mod backup;
pub(crate) mod export;
pub(crate) mod fuzz;
mod id_sets;
pub(crate) mod import;
mod item;
mod line;
pub(crate) mod migrate;
pub(crate) mod repair;
mod restore;
mod snapshot;
pub(crate) mod verify;

pub(crate) use crate::storage::needs_upgrade;
