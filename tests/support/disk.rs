//! What a directory takes of its disk.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// As `du` counts it. A file that goes meanwhile is left out.
pub fn allocated_bytes(dir: &Path) -> u64 {
    let files = walkdir::WalkDir::new(dir).into_iter().filter_map(|entry| entry.ok()?.metadata().ok());
    files.map(|file| file.blocks() * 512).sum()
}
