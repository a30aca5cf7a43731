use crossbeam_channel::{Receiver, Sender};

use super::events::Event;
use super::signals;
use super::watchdog::Watchdog;
use crate::exit::Result;
use crate::output::note;

/// A process has one, which its supervisors use in turn.
pub struct Inbox {
    pub sender: Sender<Event>,
    pub(super) receiver: Receiver<Event>,
    _watchdog: Option<Watchdog>,
}

impl Inbox {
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
