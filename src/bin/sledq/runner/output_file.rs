//! Standard output, where that is a regular file.
//!
//! Printing and storing an outcome are two steps, and a kill can come between them. So a job first stores where in the
//! file its output will lie, as a [`Span`], and the next run reads back how much of that arrived.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{OFlags, fcntl_getfl};
use serde::{Deserialize, Serialize};

pub struct OutputFile {
    file: File,
    inode: u64,
    /// It was opened by `>>`.
    appends: bool,
    bytes_at_start: u64,
}

/// Where a command's output lies in the file. The field names are a stored format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    inode: u64,
    offset: u64,
    #[serde(flatten)]
    content: Fingerprint,
}

/// Of the bytes that are written to it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub bytes: u64,
    crc32: u32,
}

/// How much of a [`Span`] is in the file.
pub enum Arrived {
    All(Fingerprint),
    /// The file ends within it, after these bytes.
    Start(Fingerprint),
    Nothing,
}

impl OutputFile {
    pub fn of_stdout() -> Option<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned().ok()?);
        let (metadata, flags) =
            (file.metadata().ok().filter(|metadata| metadata.is_file())?, fcntl_getfl(&file).ok()?);
        Some(Self {
            file,
            inode: metadata.ino(),
            appends: flags.contains(OFlags::APPEND),
            bytes_at_start: metadata.len(),
        })
    }

    pub fn appends(&self) -> bool {
        self.appends
    }

    pub fn was_empty(&self) -> bool {
        self.bytes_at_start == 0
    }

    /// What it held when this run began.
    pub fn read_start(&self) -> io::Result<impl Read + use<>> {
        Ok(self.read_from(0)?.take(self.bytes_at_start))
    }

    /// For output that is printed next, and whose first `already_there` bytes are the end of the file.
    pub fn next_span(&self, content: Fingerprint, already_there: u64) -> io::Result<Span> {
        let end = if self.appends { self.file.metadata()?.len() } else { (&self.file).stream_position()? };
        Ok(Span { inode: self.inode, offset: end.saturating_sub(already_there), content })
    }

    /// What cannot be read back counts as missing, since output had better be repeated than lost.
    pub fn find(&self, span: Span) -> Arrived {
        let read = || {
            let (mut found, end) = (Fingerprint::default(), self.file.metadata()?.len());
            io::copy(&mut self.read_from(span.offset)?.take(span.content.bytes), &mut found)?;
            Ok::<_, io::Error>((found, span.offset + found.bytes == end))
        };
        match (span.inode == self.inode).then(read) {
            Some(Ok((found, _))) if found == span.content => Arrived::All(found),
            Some(Ok((found, true))) => Arrived::Start(found),
            _ => Arrived::Nothing,
        }
    }

    /// Standard output itself is open only for writing.
    fn read_from(&self, offset: u64) -> io::Result<File> {
        let mut file = File::open("/proc/self/fd/1")?;
        file.seek(SeekFrom::Start(offset)).map(|_| file)
    }
}

impl Write for Fingerprint {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut crc32 = crc32fast::Hasher::new_with_initial(self.crc32);
        crc32.update(bytes);
        *self = Self { bytes: self.bytes + bytes.len() as u64, crc32: crc32.finalize() };
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
