//! What a channel adds to its queue: ends that disconnect, and the rendezvous.

use super::step::{Patience, Step};
use super::trees::Kind;
use super::{Engine, NewJob, QueueId};
use crate::Result;
use crate::job::JobId;
use crate::storage::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Sender,
    Receiver,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sent {
    Stored,
    /// A rendezvous found no receiver waiting.
    NobodyWaiting,
    Disconnected,
}

impl Engine {
    pub fn count_end(&self, id: QueueId, end: End, change: isize) {
        self.adjust(id, |queue| {
            let count = if end == End::Sender { &mut queue.senders } else { &mut queue.receivers };
            *count = count.saturating_add_signed(change);
        });
    }

    /// Pushes, unless no receiver is left.
    #[inline]
    pub fn send(&self, job: &NewJob, patience: Patience) -> Result<Sent> {
        self.offer(job, patience, false).map(|stored| stored.map_or_else(|refusal| refusal, |_| Sent::Stored))
    }

    /// Pushes if a receiver is waiting and has no other message coming.
    pub fn try_rendezvous(&self, job: &NewJob) -> Result<Sent> {
        self.offer(job, Patience::None, true)
            .map(|stored| stored.map_or_else(|refusal| refusal, |_| Sent::Stored))
    }

    /// Pushes, and waits until the message is taken. If the receivers go first, takes it back.
    pub fn rendezvous(&self, job: &NewJob) -> Result<Sent> {
        let key = match self.offer(job, Patience::Forever, false)? {
            Ok(id) => Key::by_id(id.0),
            Err(refusal) => return Ok(refusal),
        };
        let waited = self.run(Patience::Forever, |txn| {
            let mut edit = txn.edit(job.queue)?;
            if edit.record_at(Kind::Ready, key)?.is_none_or(|record| record.attempts > 0) {
                Ok(Step::Done(Sent::Stored))
            } else if edit.queue.receivers == 0 || edit.queue.stopped {
                edit.reserve_for_moves()?;
                let unreceived = edit.leave(Kind::Ready, key)?;
                edit.discard(unreceived).map(|_| Step::Done(Sent::Disconnected))
            } else {
                Ok(edit.queue.sleep_as_pusher())
            }
        });
        // If the store closed or halted, the message is stored and comes after a reopen. Handing
        // it back too would double it, and the next call gets the error.
        waited.or_else(|error| {
            if matches!(error, crate::Error::QueueDeleted) { Err(error) } else { Ok(Sent::Stored) }
        })
    }

    #[inline]
    fn offer(&self, job: &NewJob, patience: Patience, needs_waiter: bool) -> Result<Result<JobId, Sent>> {
        self.run_push(patience, |txn| {
            let queue = txn.core.queue(job.queue)?;
            if queue.receivers == 0 {
                Ok(Step::Done(Err(Sent::Disconnected)))
            } else if needs_waiter
                && queue.waiters.num_takers as u64 <= queue.count(txn.core.storage.forest(), Kind::Ready)
            {
                Ok(Step::Done(Err(Sent::NobodyWaiting)))
            } else {
                Ok(txn.push(job)?.map(|pushed| Ok(pushed.id())))
            }
        })
    }
}
