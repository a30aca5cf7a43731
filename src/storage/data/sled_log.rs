//! Checks sled's log before sled sees it.
//!
//! sled takes the first bad message for a torn tail, and zeroes everything after it. One flipped
//! byte would cost all later data and leave nothing to repair. So we walk the part that sled is
//! about to replay, read-only, and refuse to open a log that breaks before its synced end.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use sled::{MAX_MSG_HEADER_LEN, SEG_HEADER_LEN, Serialize};

use crate::model::{Error, Reader, Result};
use crate::storage::fs::disk::{self, required_file_error};

pub(in crate::storage) const SEGMENT_BYTES: u64 = 4 << 20;

/// The kind of the message that pads a segment to its end.
const CAP: u8 = 2;

/// Fails unless the log in the sled directory is sound up to `synced_end`.
pub(in crate::storage) fn check(directory: &Path, synced_end: u64) -> Result<()> {
    check_from(directory, snapshot_position(directory)?, synced_end)
}

/// Like [`check`], from `start` and not only where sled would replay.
pub(in crate::storage) fn check_from(directory: &Path, start: u64, synced_end: u64) -> Result<()> {
    let path = directory.join("db");
    let damage = File::open(&path).and_then(|file| find_damage(file, start, synced_end));
    match damage.map_err(|cause| required_file_error(&path, cause))? {
        Some(detail) => Err(Error::corrupt(&path, detail)),
        None => Ok(()),
    }
}

/// Where replay starts: a snapshot's name is the log position that it covers.
fn snapshot_position(directory: &Path) -> Result<u64> {
    let names = disk::list(directory)?;
    let positions = names.iter().filter_map(|name| u64::from_str_radix(name.strip_prefix("snap.")?, 16).ok());
    Ok(positions.max().unwrap_or(0))
}

fn find_damage(mut file: File, start: u64, synced_end: u64) -> io::Result<Option<String>> {
    let mut buffer = Vec::new();
    let mut offsets = BTreeMap::new();
    for offset in (0..file.metadata()?.len()).step_by(SEGMENT_BYTES as usize) {
        read_at(&mut file, offset, SEG_HEADER_LEN as u64, &mut buffer)?;
        match segment_position(&buffer) {
            Some(position) => drop(offsets.insert(position, offset)),
            // sled zeroes the header of a segment that it frees.
            None if buffer.iter().all(|&byte| byte == 0) => {}
            None => return Ok(Some(format!("the segment header at byte {offset} is wrong"))),
        }
    }

    // Earlier segments may have been emptied and reused, but the last one never is.
    let last = segment_start(synced_end.saturating_sub(1));
    if offsets.range(last..).next().is_none() {
        return Ok(Some("it ends before its last checkpoint".to_owned()));
    }
    for (&position, &offset) in offsets.range(segment_start(start).min(last)..=last) {
        let len = (synced_end - position).min(SEGMENT_BYTES);
        read_at(&mut file, offset, len, &mut buffer)?;
        if let Err(at) = walk_segment(&buffer, len as usize, position / SEGMENT_BYTES) {
            return Ok(Some(format!("the log message at byte {} is wrong or missing", offset + at as u64)));
        }
    }
    Ok(None)
}

fn segment_start(position: u64) -> u64 {
    position - position % SEGMENT_BYTES
}

fn read_at(file: &mut File, offset: u64, len: u64, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.clear();
    buffer.reserve(len as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(len).read_to_end(buffer).map(drop)
}

fn segment_position(header: &[u8]) -> Option<u64> {
    let mut input = Reader::new(header);
    let sound = header.len() == SEG_HEADER_LEN && !input.u32()? == crc32fast::hash(input.rest());
    sound.then_some(input.u64()? ^ i64::MAX as u64)
}

/// Walks the messages in the first `len` bytes of a segment. The error is a bad one's offset.
fn walk_segment(segment: &[u8], len: usize, number: u64) -> Result<(), usize> {
    let last_start = SEGMENT_BYTES as usize - MAX_MSG_HEADER_LEN;
    let mut at = SEG_HEADER_LEN;
    while at < len && at <= last_start {
        match segment.get(at..).and_then(|rest| read_message(rest, number)).ok_or(at)? {
            (CAP, _) => break,
            (_, message_len) => at += message_len,
        }
    }
    Ok(())
}

/// The kind and length of a sound message.
fn read_message(bytes: &[u8], segment_number: u64) -> Option<(u8, usize)> {
    // sled's integer parser indexes without checking, so it gets a padded copy.
    let mut header = [0; 64];
    let available = bytes.len().min(header.len());
    header[..available].copy_from_slice(&bytes[..available]);

    let mut input = Reader::new(&header);
    let (checksum, kind) = (input.u32()?, input.u8()?);
    let mut rest = input.rest();
    let mut integer = || u64::deserialize(&mut rest).ok();
    let (body_len, segment, _page) = (integer()?, integer()?, integer()?);
    let header_len = header.len() - rest.len();
    let body = bytes.get(header_len..)?.get(..usize::try_from(body_len).ok()?)?;

    let mut hasher = crc32fast::Hasher::new();
    hasher.update(body);
    hasher.update(&header[4..header_len]);
    let sound = !hasher.finalize() == checksum && kind != 0 && segment == segment_number;
    sound.then_some((kind, header_len + body.len()))
}
