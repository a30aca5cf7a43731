//! Work on a whole store: verify, backup, export, import, repair and migration.

pub(crate) mod backup;
pub(crate) mod export;
mod flow_item;
pub(crate) mod fuzz;
mod id_sets;
pub(crate) mod import;
mod item;
mod line;
mod losses;
pub(crate) mod migrate;
pub(crate) mod repair;
mod restore;
mod restore_flows;
mod snapshot;
pub(crate) mod verify;
mod verify_flows;

#[cfg(feature = "postgres")]
pub(crate) use self::{
    flow_item::FlowItem,
    item::Item,
    snapshot::{Piece, Show},
};
pub(crate) use crate::storage::needs_upgrade;
