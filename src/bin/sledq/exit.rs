//! How a command ends.

use std::fmt::Display;
use std::io;

use sledq::internal::command::{Fault, FaultKind};

use crate::output::note;

pub type Result<T = Status, E = CommandError> = std::result::Result<T, E>;

/// The exit codes. clap ends with 2 on wrong usage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Error = 1,
    JobsFailed = 3,
    NothingToPop = 4,
    Busy = 5,
    Damaged = 6,
    Interrupted = 130,
}

#[derive(Debug)]
pub enum CommandError {
    /// The reader of standard output has seen enough, which is no error.
    ClosedPipe,
    Error {
        status: Status,
        message: String,
    },
}

impl CommandError {
    pub fn new(message: impl Display) -> Self {
        Self::Error { status: Status::Error, message: message.to_string() }
    }

    /// For a write to standard output.
    pub fn unwritable(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::new(format!("cannot write the output: {cause}; send it somewhere else")),
        }
    }

    pub fn reword(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::ClosedPipe => self,
            Self::Error { status, message } => Self::Error { status, message: reword(message) },
        }
    }

    pub fn report(self) -> Status {
        let Self::Error { status, message } = self else { return Status::Done };
        note(format_args!("sledq: {message}"));
        status
    }
}

impl From<Fault> for CommandError {
    fn from(Fault { kind, message }: Fault) -> Self {
        let status = match kind {
            FaultKind::Busy => Status::Busy,
            FaultKind::Damaged => Status::Damaged,
            _ => Status::Error,
        };
        Self::Error { status, message }
    }
}

impl From<sledq::Error> for CommandError {
    fn from(error: sledq::Error) -> Self {
        Fault::from(error).into()
    }
}
