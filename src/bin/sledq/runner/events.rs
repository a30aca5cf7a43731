//! What wakes the dispatcher.

use crossbeam_channel::{Receiver, Sender};

use super::signals;
use super::threads::Report;
use crate::exit::Result;

pub enum Event {
    Ended(Report),
    /// Under `--keep-order`, a command has had its turn to print.
    Printed(Report),
    /// A take is worth trying again.
    WorthTaking(sledq::Result<bool>),
    /// No more inputs will be pushed.
    Fed,
    Interrupted,
}

impl Event {
    pub fn send(self, events: &Sender<Self>) {
        // Once the dispatcher has ended, no event matters.
        let _ = events.send(self);
    }
}

/// A process has one, which its dispatchers use in turn.
pub struct Events {
    pub sender: Sender<Event>,
    pub(super) receiver: Receiver<Event>,
}

impl Events {
    /// Takes over the process's signals.
    pub fn listen() -> Result<Self> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        signals::listen(sender.clone())?;
        Ok(Self { sender, receiver })
    }
}
