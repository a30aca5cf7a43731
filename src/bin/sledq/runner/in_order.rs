//! `--keep-order`: commands that have ended wait here for their turn to print. Their outcomes are stored only
//! after that, so that a resumed run leaves no gap in the output.

use std::collections::{BTreeMap, BTreeSet};

use crossbeam_channel::Sender;
use sledq::JobId;

use super::events::Event;
use super::threads::{Report, spawn};
use crate::exit::Result;

pub struct InOrder {
    waiting: BTreeMap<(i64, JobId), Report>,
    /// The numbers of commands that failed, and keep their turns for their next attempts.
    retried: BTreeSet<i64>,
    /// A thread prints, so that a slow reader holds up no time limit.
    printer: Sender<Report>,
}

impl InOrder {
    pub fn new(events: Sender<Event>) -> Result<Self> {
        let (printer, reports) = crossbeam_channel::unbounded::<Report>();
        spawn(move || {
            for mut report in reports {
                report.capture.pass_on_all();
                Event::Printed(report).send(&events);
            }
        })?;
        Ok(Self { waiting: BTreeMap::new(), retried: BTreeSet::new(), printer })
    }

    pub fn add(&mut self, number: i64, report: Report) {
        self.waiting.insert((number, report.id), report);
    }

    pub fn keep_turn(&mut self, number: i64) {
        self.retried.insert(number);
    }

    /// The queue hands out the lowest number first, so once it has given `number`, no turn up to that is owed.
    pub fn forget_turns_through(&mut self, number: i64) {
        self.retried.retain(|&retried| retried > number);
    }

    /// Prints those that come before every command that is running or about to.
    pub fn print_due(&mut self, lowest_running: Option<i64>) {
        let awaited =
            lowest_running.into_iter().chain(self.retried.first().copied()).min().unwrap_or(i64::MAX);
        while let Some(first) = self.waiting.first_entry().filter(|first| first.key().0 <= awaited) {
            // The thread lives as long as this sender.
            let _ = self.printer.send(first.remove());
        }
    }
}
