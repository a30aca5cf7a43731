//! How a command ends.

use std::fmt::Display;
use std::io;

use crossbeam_channel::Receiver;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use sledq::Error;

pub type Result<T = Status, E = CommandError> = std::result::Result<T, E>;

/// The exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Error = 1,
    /// clap ends with this too.
    Usage = 2,
    JobsFailed = 3,
    NothingToPop = 4,
    Busy = 5,
    Damaged = 6,
    Interrupted = 130,
    /// The output was closed with work left. A shell gives this code to a process that SIGPIPE has ended.
    CutShort = 141,
}

#[derive(Debug)]
pub enum CommandError {
    /// The reader of standard output has seen enough, which is no error unless work is left.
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

    pub fn usage(message: impl Display) -> Self {
        Self::Error { status: Status::Usage, message: message.to_string() }
    }

    /// For a write to standard output.
    pub fn unwritable(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::new(format!("cannot write the output: {cause}; send it somewhere else")),
        }
    }

    /// A command finds a store locked only if it cannot go through the owner.
    pub fn of_open(error: Error) -> Self {
        let Error::Locked { path, pid, .. } = &error else { return error.into() };
        let owner = pid.map_or("another process".to_owned(), |pid| format!("process {pid}"));
        let advice = "have it open the store with `Store::options().control_socket(true)`, or wait longer with --lock-wait";
        let message =
            format!("the store at {path:?} is in use by {owner}, which has no control socket; {advice}");
        Self::Error { status: Status::Busy, message }
    }

    pub fn reword(self, reword: impl FnOnce(String) -> String) -> Self {
        match self {
            Self::ClosedPipe => self,
            Self::Error { status, message } => Self::Error { status, message: reword(message) },
        }
    }
}

/// A server's address in the place of a file or a name would be quoted with its password.
pub fn without_urls(message: String) -> String {
    let has_password = |text: &String| {
        let (lower, login) = (text.to_lowercase(), text.split_once("://").map(|(_, rest)| rest));
        lower.contains("password=")
            || lower.contains("pwd=")
            || login.and_then(|rest| rest.split_once('@')).is_some_and(|(login, _)| login.contains(':'))
    };
    let arguments = std::env::args_os().filter_map(|argument| argument.into_string().ok());
    arguments.filter(has_password).fold(message, |message, text| {
        let hidden = text.split_once("://").map_or("...".to_owned(), |(scheme, _)| format!("{scheme}://..."));
        message.replace(&text, if has_password(&hidden) { "..." } else { &hidden })
    })
}

impl From<Error> for CommandError {
    fn from(error: Error) -> Self {
        if matches!(error, Error::QueueDeleted) {
            return Self::new("the queue was dropped while this command was using it");
        }
        let status = match error {
            Error::Locked { .. } | Error::Unreachable { .. } => Status::Busy,
            Error::Corrupt { .. } => Status::Damaged,
            _ => Status::Error,
        };
        Self::Error { status, message: error.to_string() }
    }
}

/// Gets a message at the first Ctrl-C or SIGTERM. The second ends the process, which may be stuck on its output.
pub fn stop_requests() -> Result<Receiver<()>> {
    let cannot_listen = |cause| CommandError::new(format!("cannot listen for Ctrl-C: {cause}"));
    let (mut signals, (request, requests)) =
        (Signals::new([SIGINT, SIGTERM]).map_err(cannot_listen)?, crossbeam_channel::bounded(1));
    let listen = move || {
        let mut signals = signals.forever();
        if signals.next().is_some() && request.send(()).is_ok() && signals.next().is_some() {
            std::process::exit(Status::Interrupted as i32);
        }
    };
    std::thread::Builder::new().spawn(listen).map_err(cannot_listen)?;
    Ok(requests)
}
