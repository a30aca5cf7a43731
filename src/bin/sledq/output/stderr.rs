//! Standard error, whose reader cannot keep a command from ending once that was interrupted.

use std::io::{self, StderrLock, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// How long a write waits for the reader after an interrupt.
const PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
/// A write was dropped, and the reader has taken nothing since.
static IS_STALLED: AtomicBool = AtomicBool::new(false);

/// From now on, what the reader does not take in time is dropped.
pub fn stop_waiting_for_reader() {
    WAS_INTERRUPTED.store(true, Relaxed);
}

pub struct Stderr(StderrLock<'static>);

impl Stderr {
    pub fn lock() -> Self {
        Self(io::stderr().lock())
    }

    fn await_room(&self) -> io::Result<bool> {
        loop {
            let is_last_try = WAS_INTERRUPTED.load(Relaxed);
            let limit = if IS_STALLED.load(Relaxed) { Timespec::default() } else { PATIENCE };
            let has_room =
                retry_on_intr(|| poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], Some(&limit)))? > 0;
            if has_room || is_last_try {
                IS_STALLED.store(!has_room, Relaxed);
                return Ok(has_room);
            }
        }
    }
}

impl Write for Stderr {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A pipe that has room takes this much without blocking.
        if self.await_room()? {
            self.0.write(&bytes[..bytes.len().min(libc::PIPE_BUF)])
        } else {
            Ok(bytes.len())
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
