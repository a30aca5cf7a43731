//! Reading around the sectors that a disk has lost.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

const SECTOR_BYTES: u64 = 4 << 10;
const WINDOW_BYTES: usize = 1 << 20;

/// Up to `len` bytes from `start`, with zeros for what cannot be read, and the last error met.
pub(in crate::storage) fn read(
    mut file: impl Read + Seek,
    start: u64,
    len: u64,
) -> (Vec<u8>, Option<io::Error>) {
    let (mut bytes, mut error) = (Vec::new(), None);
    let end = match file.seek(SeekFrom::End(0)) {
        Ok(file_len) => file_len.min(start.saturating_add(len)),
        Err(cause) => return (bytes, Some(cause)),
    };
    bytes.reserve(end.saturating_sub(start) as usize);
    let mut at = start;
    while at < end {
        let read =
            file.seek(SeekFrom::Start(at)).and_then(|_| (&mut file).take(end - at).read_to_end(&mut bytes));
        let Err(cause) = read else { break };
        at = (start + bytes.len() as u64 + 1).next_multiple_of(SECTOR_BYTES).min(end);
        bytes.resize((at - start) as usize, 0);
        error = Some(cause);
    }
    (bytes, error)
}

/// Shows each place where `magic` stands, with the `max_len` bytes from there or as many as are left.
/// It carries on past what cannot be read, and returns the last such error.
pub(in crate::storage) fn find(
    file: &File,
    magic: [u8; 4],
    max_len: usize,
    mut show: impl FnMut(u64, &[u8]),
) -> Option<io::Error> {
    let mut last_error = None;
    for start in (0..).step_by(WINDOW_BYTES) {
        let (window, error) = read(file, start, (WINDOW_BYTES + max_len) as u64);
        last_error = error.or(last_error);
        for at in memchr::memmem::find_iter(&window, &magic).take_while(|&at| at < WINDOW_BYTES) {
            show(start + at as u64, &window[at..]);
        }
        if window.len() <= WINDOW_BYTES {
            break;
        }
    }
    last_error
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    /// Like the kernel, it cuts a read short at a bad sector, and fails the one that starts there.
    struct SecondSectorIsBad(Cursor<Vec<u8>>);

    impl Read for SecondSectorIsBad {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            match self.0.position() {
                at @ ..SECTOR_BYTES => (&mut self.0).take(SECTOR_BYTES - at).read(buffer),
                at if at < 2 * SECTOR_BYTES => Err(io::Error::other("bad sector")),
                _ => self.0.read(buffer),
            }
        }
    }

    impl Seek for SecondSectorIsBad {
        fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
            self.0.seek(to)
        }
    }

    #[test]
    fn a_bad_sector_costs_only_itself() {
        let (bytes, error) = read(SecondSectorIsBad(Cursor::new(vec![1; 10_000])), 96, u64::MAX);
        assert_eq!(bytes, [vec![1; 4000], vec![0; 4096], vec![1; 1808]].concat());
        assert!(error.is_some());
    }
}
