//! Reading input as people save it.

mod lines;
mod utf16;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::Path;

pub use self::lines::{Lines, Next, Separator};
use self::utf16::Utf16;
use crate::exit::{CommandError, Result};

const BUFFER_BYTES: usize = 64 << 10;

/// A file or standard input.
pub struct Source {
    file: File,
    name: String,
    /// Where reading starts, if it can start again.
    start: Option<u64>,
}

impl Source {
    /// Standard input if there is no path, or it is `-`.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let (name, file) = match path.filter(|path| *path != "-") {
            Some(path) => (format!("{path:?}"), File::open(path)),
            None => ("standard input".to_owned(), io::stdin().as_fd().try_clone_to_owned().map(File::from)),
        };
        let inspect = |mut file: File| {
            let kind = file.metadata()?.file_type();
            if kind.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            }
            Ok((kind.is_file().then(|| file.stream_position()).transpose()?, file))
        };
        let (start, file) = file.and_then(inspect).map_err(|cause| unreadable(&name, &cause))?;
        Ok(Self { file, name, start })
    }

    /// Whether it is a file, which can be checked first and read again.
    pub fn is_repeatable(&self) -> bool {
        self.start.is_some()
    }

    /// The input from its start, with UTF-16 turned into UTF-8. It waits for the first byte.
    pub fn read(&self) -> Result<Box<dyn BufRead + '_>> {
        let open = || -> io::Result<Box<dyn BufRead>> {
            let mut file = &self.file;
            if let Some(start) = self.start {
                file.seek(SeekFrom::Start(start))?;
            }
            let mut bytes = BufReader::with_capacity(BUFFER_BYTES, file);
            // UTF-8 never holds these bytes, and UTF-16's byte-order mark starts with one.
            Ok(match bytes.fill_buf()?.first() {
                None => Box::new(io::empty()),
                Some(0xFF) => Box::new(Utf16::new(bytes, u16::from_le_bytes)),
                Some(0xFE) => Box::new(Utf16::new(bytes, u16::from_be_bytes)),
                Some(_) => Box::new(bytes),
            })
        };
        open().map_err(|cause| unreadable(&self.name, &cause))
    }
}

fn unreadable(name: &str, cause: &io::Error) -> CommandError {
    CommandError::new(format!("cannot read {name}: {cause}; name a readable file"))
}
