//! Counting a call's inputs, and telling the caller.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use crate::model::Progress;

const INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Tally {
    total: AtomicU64,
    done: AtomicU64,
}

impl Tally {
    pub fn expecting(inputs: usize) -> Self {
        Self { total: AtomicU64::new(inputs as u64), done: AtomicU64::new(0) }
    }

    pub fn note_read(&self, inputs: u64) {
        if inputs > self.total.load(Relaxed) {
            self.total.store(inputs, Relaxed);
        }
    }

    pub fn note_done(&self) {
        self.done.fetch_add(1, Relaxed);
    }

    /// Calls `report` again and again, until `running` disconnects.
    pub fn watch(&self, running: &Receiver<()>, report: &mut dyn FnMut(Progress)) {
        while running.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let (done, total) = (self.done.load(Relaxed), self.total.load(Relaxed));
            report(Progress { done: done.min(total), total });
        }
    }
}
