//! Queueing what a directory holds.
//!
//! A directory may hold millions of names, so they go in batches and not with its ack. A kill
//! can therefore have it read twice, and unique keys make the second reading harmless.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use sledq::{Hold, JobOptions};

use crate::{Paths, digest};

const BATCH_ENTRIES: usize = 1024;

pub struct Walker {
    pub root: PathBuf,
    /// Left out if it is under the root, as it changes while we hash.
    pub state: PathBuf,
    pub directories: Paths,
    pub files: Paths,
}

impl Walker {
    /// Queues the root, unless an earlier run did.
    pub fn seed(&self) -> sledq::Result<()> {
        push_once(&self.directories, &[OsString::new()])
    }

    /// The outer error is the store's and ends the run. The inner one concerns this directory only.
    pub fn read(&self, directory: &Path) -> sledq::Result<io::Result<()>> {
        let path = self.root.join(directory);
        if path == self.state {
            return Ok(Ok(()));
        }
        let mut entries = match fs::read_dir(path) {
            Ok(entries) => entries.peekable(),
            Err(error) => return Ok(Err(error)),
        };
        let mut outcome = Ok(());
        while entries.peek().is_some() {
            let (mut directories, mut files) = (Vec::new(), Vec::new());
            for entry in entries.by_ref().take(BATCH_ENTRIES) {
                match entry.and_then(|entry| Ok((entry.file_type()?, directory.join(entry.file_name())))) {
                    Ok((kind, path)) if kind.is_dir() => directories.push(path.into()),
                    Ok((kind, path)) if kind.is_file() => files.push(path.into()),
                    // Links, pipes, sockets and devices.
                    Ok(_) => {}
                    Err(error) => outcome = Err(error),
                }
            }
            push_once(&self.directories, &directories)?;
            push_once(&self.files, &files)?;
        }
        Ok(outcome)
    }
}

fn push_once(queue: &Paths, paths: &[OsString]) -> sledq::Result<()> {
    // A key is text of limited length, and a path is neither.
    let keyed = paths.iter().map(|path| (digest::to_hex(&digest::of_bytes(path.as_encoded_bytes())), path));
    queue.push_unique_batch(keyed, JobOptions::new().hold_key(Hold::Forever)).map(drop)
}
