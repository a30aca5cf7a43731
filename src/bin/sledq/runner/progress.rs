//! What a run has done so far, and the bar that shows it on a terminal.

use std::fmt::{self, Display};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use serde::Serialize;

use super::attempt::{Attempt, Outcome};
use super::capture::{LINE_IS_OPEN, PRINTING};
use super::plan::InputCount;
use super::threads::spawn;
use crate::exit::{CommandError, Result, Status};
use crate::output::{conclude, count, note, print};

/// It leaves the end of the line free, since an echoed `^C` that wraps would leave a stale bar behind.
const TEMPLATE: &str = "{bar:20.cyan/blue} {human_pos}/{human_len}  {rate}  {eta} left  {msg}";
const REDRAW: Duration = Duration::from_millis(250);

/// The field names are a public format.
#[derive(Default, Serialize)]
pub struct Tally {
    pub completed: u64,
    pub failed: u64,
    pub retried: u64,
    pub released: u64,
    /// Inputs that were in the queue already. Only `run` has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known: Option<u64>,
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} completed, {} failed, {} retried",
            count(self.completed, "job"),
            self.failed,
            self.retried
        )?;
        if self.released > 0 {
            write!(f, ", {} put back", self.released)?;
        }
        match self.known {
            Some(known @ 1..) => write!(f, "; {} known from before", count(known, "input")),
            _ => Ok(()),
        }
    }
}

pub struct Reporter {
    pub bar: ProgressBar,
    tally: Tally,
    /// A thread writes them, so that a slow reader holds up no time limit.
    notes: Sender<String>,
    /// It disconnects once that thread has ended.
    notes_are_written: Receiver<()>,
}

impl Reporter {
    /// The bar stays hidden unless standard error is a terminal.
    pub fn new(is_wanted: bool) -> Result<Self> {
        let bar = if is_wanted { ProgressBar::new(0) } else { ProgressBar::hidden() };
        if let Ok(style) = ProgressStyle::with_template(TEMPLATE)
            && !bar.is_hidden()
        {
            bar.set_style(style.with_key("rate", |state: &ProgressState, out: &mut dyn fmt::Write| {
                // The writer is a string.
                let _ = write!(out, "{:.1}/s", state.per_sec());
            }));
            bar.enable_steady_tick(REDRAW);
        }
        let ((notes, unwritten), (is_writing, notes_are_written), their_bar) =
            (crossbeam_channel::unbounded(), crossbeam_channel::bounded(0), bar.clone());
        spawn(move || {
            for message in unwritten {
                // The supervisor asks even a hidden bar, so that is not held while a pipe waits for its reader.
                if their_bar.is_hidden() { note(message) } else { their_bar.suspend(|| note(message)) }
            }
            drop(is_writing);
        })?;
        Ok(Self { bar, tally: Tally::default(), notes, notes_are_written })
    }

    pub fn record(
        &mut self,
        Attempt { id, number, max_attempts, .. }: &Attempt,
        outcome: &Outcome,
        jobs: u64,
    ) {
        let (total, trouble) = match outcome {
            Outcome::Completed => (&mut self.tally.completed, None),
            Outcome::Released => (&mut self.tally.released, None),
            Outcome::Retried { error, .. } => (&mut self.tally.retried, Some((error, "will be retried"))),
            Outcome::Failed { error } => (&mut self.tally.failed, Some((error, "failed"))),
        };
        *total += jobs;
        if let Some((error, fate)) = trouble.filter(|_| jobs > 0) {
            // The rest is the job's own standard error, which was just shown.
            let cause = error.lines().next().unwrap_or_default();
            self.note(format_args!("job {id} {fate} after attempt {number} of {max_attempts}: {cause}"));
        }
    }

    pub fn show(&self, unfinished: u64, running: usize, count: Option<&InputCount>) {
        let left = unfinished + count.map_or(0, |count| count.total.saturating_sub(count.fed.load(Relaxed)));
        // Inputs may be counted twice between their push and their note.
        let total =
            count.map_or(0, |count| count.total).max(self.tally.completed + self.tally.failed + unfinished);
        self.bar.set_length(total);
        self.bar.set_position(total.saturating_sub(left));
        self.bar.set_message(format!("{running} running, {} failed", self.tally.failed));
    }

    pub fn finish(self, was_interrupted: bool, failure: Option<CommandError>) -> Summary {
        drop(self.notes);
        let _ = self.notes_are_written.recv();
        self.bar.finish_and_clear();
        Summary { tally: self.tally, was_interrupted, failure, has_more: false }
    }

    pub fn note(&self, message: impl Display) {
        // The thread lives as long as this sender.
        let _ = self.notes.send(message.to_string());
    }
}

/// How a supervisor ended.
pub struct Summary {
    pub tally: Tally,
    pub was_interrupted: bool,
    /// The first thing that went wrong with the run itself.
    pub failure: Option<CommandError>,
    /// There is work that is not in the queue yet.
    pub has_more: bool,
}

impl Summary {
    /// Prints the tally, and gives the exit code. `advice` is for a queue that holds failed jobs.
    pub fn conclude(self, queue: &sledq::UntypedQueue, json: bool, advice: &str) -> Result {
        // A thread that the run gave up on may hold standard output for good.
        let json = json && PRINTING.load(Relaxed) == 0;
        match self.failure {
            Some(CommandError::ClosedPipe) => {
                let counts = queue.stats()?.counts;
                return Ok(if counts.failed + self.tally.failed > 0 {
                    Status::JobsFailed
                } else if counts.unfinished() > 0 || self.has_more {
                    Status::CutShort
                } else {
                    Status::Done
                });
            }
            Some(failure) => return Err(failure),
            None if json && LINE_IS_OPEN.load(Relaxed) => print("\n")?,
            None => {}
        }
        conclude(json, &self.tally, &self.tally)?;
        if self.was_interrupted {
            return Ok(Status::Interrupted);
        }
        // Those of earlier runs count too, so that a resumed batch ends as an unbroken one would.
        let failed = queue.stats()?.counts.failed;
        if failed > 0 {
            note(format_args!("the queue holds {}; {advice}", count(failed, "failed job")));
        }
        Ok(if failed + self.tally.failed > 0 { Status::JobsFailed } else { Status::Done })
    }
}
