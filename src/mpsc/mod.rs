//! `std::sync::mpsc`, with a backlog that survives a restart.
//!
//! Change the import, give the constructor a path, and derive serde's traits for the message.
//! The methods, the error types and the rules for disconnecting are the standard library's.
//!
//! ```
//! use sledq::mpsc;
//! # let dir = tempfile::tempdir()?; let path = dir.path();
//!
//! let (tx, rx) = mpsc::channel::<u32>(path)?;
//! for n in 1..=3 {
//!     let tx = tx.clone();
//!     std::thread::spawn(move || tx.send(n));
//! }
//! drop(tx);
//! assert_eq!(rx.iter().sum::<u32>(), 6);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What differs
//!
//! - Messages outlive the receiver and the process. They come first when the channel is next opened.
//! - A send does not wait for the disk, unless the store has [`PowerLoss`](crate::Durability::PowerLoss). Its sync
//!   starts within 50 ms, and dropping the last sender waits for it.
//! - Receivers can be cloned. Each message goes to one of them.
//! - The ends also have what crossbeam's have, and [`Receiver::ready`] joins its `select!`.
//! - To `send` and `recv`, a storage failure or a message that cannot be encoded looks like a disconnect, and
//!   `error()` on any end gives its cause. One that nobody read is [reported](crate::on_warning) when the last end
//!   drops. `for message in rx` panics instead, so that it never seems to have drained the channel.
//! - A stored message that is damaged or cannot be decoded is kept as a failed job, reported, and skipped.
//!
//! A channel is the queue of its name, so [`Store::queue`] can list or retry its messages.
//! [`Store::channel_with`] gives it a codec.
//!
//! # A message in hand
//!
//! A received message stays stored until its consumer is done with it. That is when the same thread or task calls
//! that receiver again. A thread is also done when it ends or the receiver is dropped, unless one of its sends has met a
//! disconnect since it got the message. A task is not, because it may have been dropped in the middle of its work.
//! Until then the message counts as a running job, but not towards `len`, a bound or a disconnect.
//!
//! If the process dies or closes the store first, or the consumer panics, the message comes first when the channel is
//! next opened. So a kill repeats at most one message for each consumer. Each return spends one of the message's ten
//! attempts, and one that keeps killing its process ends up as a failed job. To see a consumer's panic, the first
//! receive puts a hook in front of the program's panic hook.
//!
//! sledq cannot know of work that goes on after the next receive, as when a loop hands its messages to other threads,
//! or of work that was given up by returning early. For those, take a [`claim`](Receiver::claim) and ack it.
//!
//! # Do not send `Terminate`
//!
//! A message that means "stop" is stored like any other. If the process dies before it is received,
//! it ends the *next* run at once, with the work behind it undone. Drop the senders instead: the
//! receivers drain the channel and then disconnect, and nothing of that is stored. To stop without
//! draining, [`stop`](crate::PersistentQueue::stop) the channel's queue.
//!
//! ```
//! let store = sledq::Store::temporary()?;
//! let (sender, receiver) = store.channel::<u32>("work")?;
//! let worker = std::thread::spawn(move || receiver.iter().sum::<u32>());
//!
//! sender.send(1)?;
//! sender.send(2)?;
//! drop(sender); // in place of `sender.send(Message::Terminate)`
//! assert_eq!(worker.join().unwrap(), 3);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "async")]
mod channel_async;
pub(crate) mod consumer;
pub(crate) mod end;
mod in_hand;
pub(crate) mod receiver;
pub(crate) mod sender;
mod sets;
mod transaction;

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::end::ChannelEnd;
use crate::calls::SetBound;
use crate::model::{QueueOptions, Result};
use crate::queue::handle::DEFAULT_QUEUE;
use crate::store::handle::Store;
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};

pub use crossbeam_channel::SendTimeoutError;

pub use self::receiver::{IntoIter, Iter, Receiver, TryIter};
pub use self::sender::{Sender, SyncSender};
pub use self::transaction::AnySender;

/// Opens the store at `path`, and in it an unbounded channel named `"default"`.
///
/// ```
/// # let dir = tempfile::tempdir()?; let path = dir.path();
/// let (sender, receiver) = sledq::mpsc::channel::<u32>(path)?;
/// sender.send(7)?;
/// assert_eq!(receiver.recv()?, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn channel<T: Serialize + DeserializeOwned>(path: impl AsRef<Path>) -> Result<(Sender<T>, Receiver<T>)> {
    Store::open(path)?.channel(DEFAULT_QUEUE)
}

/// Like [`channel`], but a send waits while `bound` messages are stored. With a bound of 0 it
/// waits until its message is received.
///
/// ```
/// # let dir = tempfile::tempdir()?; let path = dir.path();
/// let (sender, _receiver) = sledq::mpsc::sync_channel::<u32>(path, 1)?;
/// sender.send(1)?;
/// assert!(sender.try_send(2).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn sync_channel<T: Serialize + DeserializeOwned>(
    path: impl AsRef<Path>,
    bound: usize,
) -> Result<(SyncSender<T>, Receiver<T>)> {
    Store::open(path)?.sync_channel(DEFAULT_QUEUE, bound)
}

impl Store {
    /// A [channel](crate::mpsc) over the queue of that name. It is unbounded, unless another
    /// handle has given the queue a bound since the store was opened.
    pub fn channel<T: Serialize + DeserializeOwned>(&self, name: &str) -> Result<(Sender<T>, Receiver<T>)> {
        self.channel_with(name, QueueOptions::new())
    }

    /// Like [`channel`](Self::channel), and stores `options`, such as a codec, a cap or an expiry.
    pub fn channel_with<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        options: QueueOptions,
    ) -> Result<(Sender<T>, Receiver<T>)> {
        let (sender, receiver) = ChannelEnd::pair(self.queue_with(name, options)?, false);
        Ok((Sender(sender), Receiver::new(receiver)))
    }

    /// A [bounded channel](sync_channel) over the queue of that name.
    pub fn sync_channel<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        bound: usize,
    ) -> Result<(SyncSender<T>, Receiver<T>)> {
        self.sync_channel_with(name, bound, QueueOptions::new())
    }

    /// Like [`sync_channel`](Self::sync_channel), and stores `options`, such as a codec, a cap or an expiry.
    pub fn sync_channel_with<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        bound: usize,
        options: QueueOptions,
    ) -> Result<(SyncSender<T>, Receiver<T>)> {
        let queue = self.queue_with(name, options)?;
        if bound > 0 {
            self.backend().call(&SetBound { queue: queue.info.id, max: bound })?;
        }
        let (sender, receiver) = ChannelEnd::pair(queue, bound == 0);
        Ok((SyncSender(sender), Receiver::new(receiver)))
    }
}
