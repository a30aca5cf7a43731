//! Progress on standard error: one line that changes on a terminal, and elsewhere a new line now and then.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use super::note;

const LOG_INTERVAL: Duration = Duration::from_secs(2);

pub struct StatusLine {
    spinner: ProgressBar,
    logged: Instant,
}

impl StatusLine {
    pub fn new() -> Self {
        Self { spinner: ProgressBar::new_spinner(), logged: Instant::now() }
    }

    pub fn show(&mut self, status: String) {
        if self.spinner.is_hidden() && self.logged.elapsed() >= LOG_INTERVAL {
            self.logged = Instant::now();
            note(&status);
        }
        self.spinner.set_message(status);
    }

    /// Leaves the last status as a line.
    pub fn finish(self) {
        let status = self.spinner.message();
        self.spinner.finish_and_clear();
        note(status);
    }
}
