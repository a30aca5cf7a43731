//! A second copy of the index, as the list of its transactions.
//!
//! sled writes over its own emptied segments with no sync in between, so a power cut can leave it
//! with neither its old state nor its new one. This file is only appended to.

use std::path::PathBuf;

use super::keys::Checkpoint;
use super::transaction::Transaction;
use crate::model::{Error, Reader, Result};
use crate::storage::entry::Schema;
use crate::storage::fs::disk::Disk;
use crate::storage::fs::file::DiskFile;
use crate::storage::fs::names::{INDEX, INDEX_BACKUP, NEW_INDEX_BACKUP};
use crate::storage::position::JournalNo;

/// A frame's length and checksum.
const HEADER_BYTES: usize = 8;

pub(super) struct Backup {
    disk: Disk,
    schema: Schema,
    path: PathBuf,
    /// Where the next frame goes. What lies beyond is from a checkpoint that was cut short.
    len: u64,
}

impl Backup {
    fn named(disk: &Disk, schema: Schema, name: &str) -> Self {
        Self { disk: disk.clone(), schema, path: disk.root().join(INDEX).join(name), len: 0 }
    }

    /// Replaces the backup, all at once, by the transactions that `fill` adds.
    pub fn replace(
        disk: &Disk,
        schema: Schema,
        fill: impl FnOnce(&mut dyn FnMut(&Transaction) -> Result<()>) -> Result<()>,
    ) -> Result<Self> {
        let mut new = Self::named(disk, schema, NEW_INDEX_BACKUP);
        let written = disk.create(new.path.clone()).and_then(|file| {
            fill(&mut |transaction| new.write_frame(&file, transaction))?;
            file.truncate(new.len)?;
            file.sync()
        });
        if let Err(error) = written {
            return disk.remove(&new.path).and(Err(error));
        }
        let this = Self { len: new.len, ..Self::named(disk, schema, INDEX_BACKUP) };
        disk.rename(&new.path, &this.path)?;
        disk.sync_directory(&disk.root().join(INDEX)).map(|()| this)
    }

    /// Shows its transactions up to the first that reaches `goal`, and returns that one's checkpoint.
    pub fn read(
        disk: &Disk,
        schema: Schema,
        goal: JournalNo,
        mut show: impl FnMut(&mut Reader) -> Result<()>,
    ) -> Result<(Self, Checkpoint)> {
        let mut this = Self::named(disk, schema, INDEX_BACKUP);
        let file = disk.open_read_only(this.path.clone())?;
        let damaged = || Error::corrupt(file.path(), "it ends before the last checkpoint");
        let (file_len, mut header, mut content) = (file.len()?, [0; HEADER_BYTES], Vec::new());
        loop {
            file.read_at(this.len, &mut header)?;
            let mut fields = Reader::new(&header);
            let (len, stored) = fields.u32().zip(fields.u32()).ok_or_else(damaged)?;
            let start = this.len + HEADER_BYTES as u64;
            if start + u64::from(len) > file_len {
                return Err(damaged());
            }
            content.resize(len as usize, 0);
            file.read_at(start, &mut content)?;
            let checkpoint = Checkpoint::read(&mut Reader::new(&content));
            let checkpoint =
                checkpoint.filter(|_| checksum(this.len, &content) == stored).ok_or_else(damaged)?;
            show(&mut Reader::new(&content))?;
            this.len = start + u64::from(len);
            if checkpoint.first_journal >= goal {
                return Ok((this, checkpoint));
            }
        }
    }

    /// See [`Index::last_in_backup`](super::store::Index::last_in_backup).
    pub fn last(disk: &Disk, schema: Schema) -> JournalNo {
        let (mut last, mut len) = (JournalNo::FIRST, 0);
        // No frame reaches this goal, so it fails where the sound ones end.
        let _ = Self::read(disk, schema, JournalNo(u64::MAX), |frame| {
            len += (HEADER_BYTES + frame.rest().len()) as u64;
            last = Checkpoint::read(frame).map_or(last, |checkpoint| checkpoint.first_journal.max(last));
            Ok(())
        });
        let file_len =
            disk.open_read_only(Self::named(disk, schema, INDEX_BACKUP).path).and_then(|file| file.len());
        if file_len.is_ok_and(|file_len| file_len == len) { last } else { last.next() }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Returns once the transaction would survive a power cut.
    pub fn append(&mut self, transaction: &Transaction) -> Result<()> {
        let file = self.disk.open(self.path.clone())?;
        self.write_frame(&file, transaction)?;
        file.sync()
    }

    fn write_frame(&mut self, file: &DiskFile, transaction: &Transaction) -> Result<()> {
        let mut frame = vec![0; HEADER_BYTES];
        transaction.write(self.schema, &mut frame);
        let (header, content) = frame.split_at_mut(HEADER_BYTES);
        header[..4].copy_from_slice(&(content.len() as u32).to_le_bytes());
        header[4..].copy_from_slice(&checksum(self.len, content).to_le_bytes());
        file.write_at(self.len, &frame).map(|()| self.len += frame.len() as u64)
    }
}

/// It starts from the frame's offset, so a frame passes only in its own place.
fn checksum(offset: u64, content: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(offset as u32);
    hasher.update(content);
    hasher.finalize()
}
