//! What wakes the supervisor.

use crossbeam_channel::{Receiver, Sender};

use super::printer::Reprint;
use super::signals;
use super::threads::Report;
use super::watchdog::Watchdog;
use crate::exit::Result;
use crate::output::note;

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

/// A process has one, which its dispatchers use in turn.
pub struct Events {
    pub sender: Sender<Event>,
    pub(super) receiver: Receiver<Event>,
    _watchdog: Option<Watchdog>,
}

impl Events {
    /// Takes over the process's signals, and sees that no command outlives it.
    pub fn listen() -> Result<Self> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        signals::listen(sender.clone())?;
        // An image without a shell must still be able to run commands.
        let watchdog = Watchdog::start().inspect_err(|cause| {
            note(format_args!(
                "cannot start /bin/sh: {cause}; after a kill, commands go on until the next run"
            ));
        });
        Ok(Self { sender, receiver, _watchdog: watchdog.ok() })
    }
}
