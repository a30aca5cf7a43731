//! What a test can watch, or make fail, of a store's work on the disk.

use std::io;
use std::path::Path;

/// A kind of work on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum DiskStep {
    Read,
    Create,
    Allocate,
    Write,
    Truncate,
    Sync,
    SyncDirectory,
    Rename,
    /// The path is the new name.
    Link,
    Remove,
}

impl DiskStep {
    pub(crate) fn action(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Create | Self::Link => "create",
            Self::Allocate => "extend",
            Self::Write => "write",
            Self::Truncate => "truncate",
            Self::Sync | Self::SyncDirectory => "sync",
            Self::Rename => "rename",
            Self::Remove => "remove",
        }
    }
}

/// Is told of each step before it happens.
pub trait DiskObserver: Send + Sync {
    /// An error takes the place of the step.
    fn before(&self, step: DiskStep, path: &Path) -> io::Result<()>;
}
