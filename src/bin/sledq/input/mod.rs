//! Reading input as people save it.

mod decode;
/// An import reads its lines by the same rules.
#[path = "../../../model/lines.rs"]
pub mod lines;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::path::Path;

use self::decode::Decoded;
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

    /// The input from its start, as UTF-8. It waits for the first byte, so that a command at the
    /// end of a pipe does not take the store from one that is still to write to that pipe.
    pub fn read(&self) -> Result<impl BufRead + '_> {
        let mut file = &self.file;
        let rewound = self.start.map(|start| file.seek(SeekFrom::Start(start))).transpose();
        let mut bytes = BufReader::with_capacity(BUFFER_BYTES, file);
        let is_empty = rewound.and_then(|_| Ok(bytes.fill_buf()?.is_empty()));
        // A terminal reports its end only once.
        let limit = if is_empty.map_err(|cause| unreadable(&self.name, &cause))? { 0 } else { u64::MAX };
        Ok(Decoded::new(bytes.take(limit)))
    }
}

fn unreadable(name: &str, cause: &io::Error) -> CommandError {
    CommandError::new(format!("cannot read {name}: {cause}; name a readable file"))
}
