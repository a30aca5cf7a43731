//! The jobs of a call's inputs, in the order of those. It is on disk, as rows of ids, so that memory stays flat.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use tempfile::SpooledTempFile;

use crate::model::{Error, JobId, Result};

const MAX_MEMORY_BYTES: usize = 64 << 10;

pub(super) struct OrderWriter {
    file: BufWriter<SpooledTempFile>,
    directory: PathBuf,
    row: Range<u64>,
    pub len: u64,
}

pub(super) struct Order {
    file: BufReader<SpooledTempFile>,
    directory: PathBuf,
    row: Range<u64>,
    pub left: u64,
}

fn failed(directory: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::io("keep the order of the inputs in", directory, cause)
}

impl OrderWriter {
    pub fn new(directory: &Path) -> Self {
        let file = BufWriter::new(tempfile::spooled_tempfile_in(MAX_MEMORY_BYTES, directory));
        Self { file, directory: directory.to_owned(), row: 0..0, len: 0 }
    }

    pub fn push(&mut self, JobId(id): JobId) -> Result<()> {
        if id != self.row.end {
            self.end_row().map_err(failed(&self.directory))?;
            self.row.start = id;
        }
        (self.row.end, self.len) = (id + 1, self.len + 1);
        Ok(())
    }

    fn end_row(&mut self) -> io::Result<()> {
        self.file.write_all([self.row.start, self.row.end].map(u64::to_le_bytes).as_flattened())
    }

    pub fn finish(mut self) -> Result<Order> {
        let ended = self.end_row().and_then(|()| Ok(self.file.into_inner()?));
        let file =
            ended.and_then(|mut file| file.rewind().map(|()| file)).map_err(failed(&self.directory))?;
        Ok(Order { file: BufReader::new(file), directory: self.directory, row: 0..0, left: self.len })
    }
}

impl Order {
    /// The next id, and the ids that follow it in a row. There must be one [left](Self::left).
    pub fn next(&mut self) -> Result<(JobId, Range<u64>)> {
        self.left -= 1;
        loop {
            if let Some(id) = self.row.next() {
                return Ok((JobId(id), self.row.clone()));
            }
            let mut row = [[0; 8]; 2];
            self.file
                .read_exact(row.as_flattened_mut())
                .inspect_err(|_| self.left = 0)
                .map_err(failed(&self.directory))?;
            self.row = u64::from_le_bytes(row[0])..u64::from_le_bytes(row[1]);
        }
    }
}
