//! What wakes the supervisor.

use crossbeam_channel::Sender;
use sledq::JobId;

use super::capture::Capture;
use super::child::Ending;
use super::record::Record;
use crate::exit::Result;

pub enum Event {
    Ended(Report),
    /// A command has had its turn to print.
    Printed(Report),
    /// An input was read whose output the [printer](super::printer) should repeat, or why it cannot.
    Reprint(Result<Reprint>),
    Reprinted(Result<()>),
    /// The inputs up to this command's have been read.
    ReadThrough(i64),
    /// A take is worth trying again.
    WorthTaking(sledq::Result<bool>),
    /// No more inputs will be pushed.
    Fed,
    Interrupted,
}

impl Event {
    pub fn send(self, events: &Sender<Self>) {
        // Once the supervisor has ended, no event matters.
        let _ = events.send(self);
    }
}

pub struct Report {
    /// Of the command's first job.
    pub id: JobId,
    /// An error ends the run, and costs the job nothing.
    pub ending: Result<Ending>,
    pub record: Box<Record>,
    pub capture: Box<Capture>,
    /// False if the output must wait for its turn.
    pub is_printed: bool,
}

/// The output of a job that an earlier run has finished.
pub struct Reprint {
    pub number: i64,
    pub id: JobId,
    pub tag: Option<String>,
}
