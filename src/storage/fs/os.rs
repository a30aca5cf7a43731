//! The calls that differ between operating systems.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;

use crate::model::SharedBytes;

#[cfg(unix)]
pub(in crate::storage) fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(unix)]
pub(in crate::storage) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

/// Like [`read_at`] into a new buffer, which is not filled with zeros first.
#[cfg(unix)]
pub(in crate::storage) fn read_new(file: &File, offset: u64, len: usize) -> io::Result<SharedBytes> {
    SharedBytes::read(len, |room| {
        let offset = offset + (len - room.len()) as u64;
        match rustix::io::pread(file, room, offset) {
            Ok(([], _)) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok((read, _)) => Ok(read),
            Err(rustix::io::Errno::INTR) => Ok(&mut []),
            Err(errno) => Err(errno.into()),
        }
    })
}

#[cfg(windows)]
pub(in crate::storage) fn read_new(file: &File, offset: u64, len: usize) -> io::Result<SharedBytes> {
    let mut bytes = vec![0; len];
    read_at(file, offset, &mut bytes).map(|()| bytes.into())
}

#[cfg(windows)]
pub(in crate::storage) fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    let write =
        |done: usize| std::os::windows::fs::FileExt::seek_write(file, &bytes[done..], offset + done as u64);
    until_done(bytes.len(), io::ErrorKind::WriteZero, write)
}

#[cfg(windows)]
pub(in crate::storage) fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    let len = bytes.len();
    let read = |done: usize| {
        std::os::windows::fs::FileExt::seek_read(file, &mut bytes[done..], offset + done as u64)
    };
    until_done(len, io::ErrorKind::UnexpectedEof, read)
}

#[cfg(windows)]
fn until_done(
    len: usize,
    stuck: io::ErrorKind,
    mut transfer: impl FnMut(usize) -> io::Result<usize>,
) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        done += Some(transfer(done)?).filter(|&bytes| bytes > 0).ok_or(stuck)?;
    }
    Ok(())
}

/// How the zeros that extend a file come to be there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::storage) enum Fill {
    /// The file system marks the blocks as zero, if it can.
    Unwritten,
    Written,
}

/// Extends `file` over `range` with zeros that own their disk blocks.
pub(in crate::storage) fn allocate(file: &File, range: Range<u64>, fill: Fill) -> io::Result<()> {
    if fill == Fill::Unwritten && allocate_unwritten(file, &range)? {
        return Ok(());
    }
    let zeros = vec![0; 64 << 10];
    for offset in range.clone().step_by(zeros.len()) {
        let len = (range.end - offset).min(zeros.len() as u64) as usize;
        write_at(file, offset, &zeros[..len])?;
    }
    Ok(())
}

/// Returns false if the file system cannot do that.
#[cfg(target_os = "linux")]
pub(super) fn allocate_unwritten(file: &File, range: &Range<u64>) -> io::Result<bool> {
    loop {
        use rustix::{fs::FallocateFlags, io::Errno};
        match rustix::fs::fallocate(file, FallocateFlags::empty(), range.start, range.end - range.start) {
            Err(Errno::INTR) => {}
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => return Ok(false),
            result => return Ok(result.map(|()| true)?),
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn allocate_unwritten(_: &File, _: &Range<u64>) -> io::Result<bool> {
    Ok(false)
}

/// Whether a part of `file` has no disk blocks, where the system tells.
pub(in crate::storage) fn has_holes(file: &File) -> bool {
    file.metadata().is_ok_and(|file| allocated_bytes(&file) < file.len())
}

#[cfg(unix)]
pub(super) fn allocated_bytes(file: &std::fs::Metadata) -> u64 {
    const BLOCK_BYTES: u64 = 512;
    std::os::unix::fs::MetadataExt::blocks(file) * BLOCK_BYTES
}

#[cfg(not(unix))]
pub(super) fn allocated_bytes(file: &std::fs::Metadata) -> u64 {
    file.len()
}

/// Windows cannot sync a directory; NTFS journals its entries in order.
pub(in crate::storage) fn sync_directory(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// Free bytes on the file system that holds `path`, where the system tells.
#[cfg(unix)]
pub(in crate::storage) fn free_bytes(path: &Path) -> Option<u64> {
    let stats = rustix::fs::statvfs(path).ok().filter(|stats| stats.f_blocks > 0)?;
    Some(stats.f_bavail.saturating_mul(stats.f_frsize))
}

#[cfg(not(unix))]
pub(in crate::storage) fn free_bytes(_: &Path) -> Option<u64> {
    None
}

/// Whether the process was killed or is gone, where the system tells.
pub(in crate::storage) fn is_dying(pid: u32) -> bool {
    const SIGKILL_BIT: u64 = 1 << 8;
    let Ok(status) = std::fs::read_to_string(format!("/proc/{pid}/status")) else {
        return Path::new("/proc/self/status").exists();
    };
    status.lines().filter_map(|line| line.split_once(":\t")).any(|field| match field {
        ("State", state) => state.starts_with(['Z', 'X']),
        ("SigPnd" | "ShdPnd", mask) => {
            u64::from_str_radix(mask, 16).is_ok_and(|mask| mask & SIGKILL_BIT != 0)
        }
        _ => false,
    })
}

/// Gives freed memory back to the system. glibc keeps it otherwise, in the arena of each thread that used it.
#[allow(unsafe_code)]
pub(in crate::storage) fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no precondition, and takes the allocator's locks itself.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// A shared, writable window on the start of a file. It may reach past the file's end.
#[cfg(target_os = "linux")]
pub(in crate::storage) struct Mapping(memmap2::MmapRaw);

#[cfg(target_os = "linux")]
impl Mapping {
    /// `None` unless the file system overwrites allocated blocks in place: one that copies on
    /// write could run out of room inside a store instruction, which is a SIGBUS. XFS does
    /// that for blocks that `cp` has shared with a copy, which can happen at any moment.
    pub fn new(file: &File, len: u64) -> Option<Self> {
        const EXT4: u32 = 0xEF53;
        const TMPFS: u32 = 0x0102_1994;
        let kind = rustix::fs::fstatfs(file).ok()?.f_type as u32;
        if ![EXT4, TMPFS].contains(&kind) {
            return None;
        }
        memmap2::MmapOptions::new().len(len.try_into().ok()?).map_raw(file).ok().map(Self)
    }

    /// Takes a range out of this process's memory. What was written there stays in the page cache.
    #[allow(unsafe_code)]
    pub fn release(&mut self, range: Range<u64>) {
        if range.end <= self.0.len() as u64 {
            let (start, len) = (range.start as usize, (range.end - range.start) as usize);
            // SAFETY: the mapping is shared, so its content does not change. It is only a hint.
            _ = unsafe { self.0.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, len) };
        }
    }

    /// Copies `bytes` in, or returns false if they lie outside the window. The caller has
    /// allocated that part of the file.
    #[inline]
    #[allow(unsafe_code)]
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> bool {
        if offset.saturating_add(bytes.len() as u64) > self.0.len() as u64 {
            return false;
        }
        // SAFETY: the range lies inside the mapping, and no reference into the mapping is ever
        // made, so it can neither overlap `bytes` nor be read while it changes.
        unsafe {
            let target = self.0.as_mut_ptr().add(offset as usize);
            target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        true
    }
}

#[cfg(not(target_os = "linux"))]
pub(in crate::storage) enum Mapping {}

#[cfg(not(target_os = "linux"))]
impl Mapping {
    pub fn new(_: &File, _: u64) -> Option<Self> {
        None
    }

    pub fn release(&mut self, _: Range<u64>) {
        match *self {}
    }

    pub fn write(&mut self, _: u64, _: &[u8]) -> bool {
        match *self {}
    }
}
