//! How a store is opened, and what each kind of store needs of its process.

pub(super) mod config;
pub(super) mod disk_cap;
pub(super) mod disk_step;
pub(super) mod fork;
pub(super) mod group_commit;
pub(super) mod private_directory;
