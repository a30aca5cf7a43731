//! The store's directory, and the system calls on it.

mod anchor;
pub(super) mod disk;
pub(super) mod file;
pub(super) mod names;
pub(super) mod os;
pub(super) mod ownership;
mod permissions;
mod quota;
pub(super) mod scratch;
pub(super) mod sectors;
pub(super) mod staging;
