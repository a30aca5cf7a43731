//! The store's directory, and the system calls that change it.

pub(super) mod disk;
pub(super) mod names;
pub(super) mod os;
pub(super) mod ownership;
pub(super) mod staging;
pub(super) mod sync_behind;
