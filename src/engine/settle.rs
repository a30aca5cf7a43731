//! The ways a claim ends, and what its holder can do before that.

use std::time::Duration;

use super::edit::{Edit, Moving};
use super::trees::Kind;
use super::{Engine, Ticket};
use crate::job::{EventKind, JobId, Progress};
use crate::storage::{Key, Purpose};
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) enum Outcome<'a> {
    /// Completed, perhaps with a result.
    Ack(Option<&'a [u8]>),
    /// Gone, as after a pop.
    Pop,
    /// Another attempt if one is left, after the job's backoff unless a wait is named.
    Retry {
        error: &'a str,
        after: Option<Duration>,
    },
    Fail {
        error: &'a str,
    },
    /// Ready again as if it had not been claimed.
    Release,
    /// Like a release, but scheduled.
    Snooze(Duration),
    /// The holder vanished. Ready again at once if an attempt is left.
    Lost {
        crashed: bool,
    },
}

impl Engine {
    /// Ends a claim. Even if that cannot be written, the job does not stay running.
    #[inline]
    pub fn settle(&self, ticket: Ticket, outcome: Outcome) -> Result<()> {
        let (bytes, purpose) = match outcome {
            Outcome::Ack(Some(result)) => (result.len(), Purpose::Grow),
            _ => (0, Purpose::Drain),
        };
        self.edit(ticket.queue, |edit| {
            edit.check_lease(ticket)?;
            edit.storage.reserve(bytes, purpose)?;
            edit.settle(ticket.id, &outcome)
        })
        .inspect_err(|_| self.abandon(ticket))
    }

    /// Ends claims of one queue in one commit, passing over those that are lost already.
    pub fn settle_all(&self, claims: &[(Ticket, Outcome)]) -> Result<()> {
        let Some((first, _)) = claims.first() else { return Ok(()) };
        self.edit(first.queue, |edit| {
            edit.storage.reserve(claims.len() * super::take::MOVE_BYTES, Purpose::Drain)?;
            for (ticket, outcome) in claims {
                if edit.check_lease(*ticket).is_ok() {
                    edit.settle(ticket.id, outcome)?;
                }
            }
            Ok(())
        })
        .inspect_err(|_| claims.iter().for_each(|(ticket, _)| self.abandon(*ticket)))
    }

    /// Ends a lease without writing, for when writing has failed. The next take moves the job.
    fn abandon(&self, ticket: Ticket) {
        let now = self.clock.tick();
        self.adjust(ticket.queue, |queue| {
            if queue.leases.is_held(ticket, || now) {
                queue.leases.change_expiry(ticket.id, |_| Some(now));
            }
        });
    }

    /// Makes the lease last at least `duration` from now.
    pub fn extend(&self, ticket: Ticket, duration: Duration) -> Result<()> {
        self.edit(ticket.queue, |edit| {
            edit.check_lease(ticket)?;
            let until = edit.now.tick().plus(duration);
            edit.queue.leases.change_expiry(ticket.id, |expiry| Some(expiry?.max(until)));
            Ok(())
        })
    }

    pub fn is_held(&self, ticket: Ticket) -> bool {
        self.peek(ticket.queue, |queue, _| queue.leases.is_held(ticket, || self.clock.tick())) == Some(true)
    }

    pub fn report_progress(&self, ticket: Ticket, progress: Progress) -> Result<()> {
        self.edit(ticket.queue, |edit| {
            edit.check_lease(ticket)?;
            edit.reserve_for_moves()?;
            let (tree, key) = (edit.tree(Kind::Running), Key::by_id(ticket.id.0));
            let entry = edit.storage.lift(tree, key)?;
            let mut record = super::trees::decode_record(edit.storage.forest(), key, &entry.value.head)?;
            record.details.progress = Some(progress);
            edit.storage.place(entry, tree, key, record.encode(), &[])
        })
    }
}

impl Edit<'_> {
    #[inline]
    pub fn check_lease(&self, ticket: Ticket) -> Result<()> {
        if self.queue.leases.is_held(ticket, || self.now.tick()) { Ok(()) } else { Err(Error::LeaseLost) }
    }

    /// Moves a running job on.
    #[inline]
    pub fn settle(&mut self, id: JobId, outcome: &Outcome) -> Result<()> {
        let mut job = self.leave(Kind::Running, Key::by_id(id.0))?;
        match *outcome {
            Outcome::Ack(result) => {
                self.note(EventKind::Completed, id);
                // Jobs that pass through a window of the newest would be written once more each,
                // and a full disk has to drain without that.
                if result.is_none()
                    && self.storage.is_short_of_room()
                    && self.queue.settings.keep_completed.max_count.is_some()
                {
                    return self.discard(job).map(drop);
                }
                let Some(result) = result else { return self.finish(job, Kind::Completed, &[]) };
                job.record.details.result_bytes = Some(result.len() as u32);
                self.finish(job, Kind::Results, result)
            }
            Outcome::Pop => {
                self.note(EventKind::Popped, id);
                self.discard(job).map(drop)
            }
            Outcome::Retry { error, after } if self.has_attempts_left(&job) => {
                self.note(EventKind::Retried, id);
                let backoff = job.record.details.backoff.unwrap_or(self.queue.settings.backoff);
                let due = self.now.wall().plus(after.unwrap_or_else(|| backoff.delay(job.record.attempts)));
                job.record.add_error(self.now.wall(), error);
                job.record.details.crashed = false;
                self.enqueue(job, Some(due))
            }
            Outcome::Retry { error, .. } | Outcome::Fail { error } => self.fail(job, error),
            Outcome::Release => self.give_back(job, Duration::ZERO),
            Outcome::Snooze(delay) => self.give_back(job, delay),
            Outcome::Lost { crashed } => {
                self.note(EventKind::LeaseLost, id);
                job.record.details.crashed |= crashed;
                let error =
                    if crashed { "the process ended while the job was running" } else { "the lease ran out" };
                if !self.has_attempts_left(&job) {
                    return self.fail(job, error);
                }
                job.record.add_error(self.now.wall(), error);
                self.enqueue(job, None)
            }
        }
    }

    pub fn fail(&mut self, mut job: Moving, error: &str) -> Result<()> {
        self.note(EventKind::Failed, job.id);
        job.record.add_error(self.now.wall(), error);
        self.finish(job, Kind::Failed, &[])
    }

    fn give_back(&mut self, mut job: Moving, delay: Duration) -> Result<()> {
        job.record.attempts = job.record.attempts.saturating_sub(1);
        self.enqueue(job, Some(self.now.wall().plus(delay)))
    }

    fn has_attempts_left(&self, job: &Moving) -> bool {
        job.record.attempts < job.record.details.max_attempts.unwrap_or(self.queue.settings.max_attempts)
    }

    /// Ends a slice of the running jobs, and returns whether that was all of them.
    pub fn settle_running(&mut self, outcome: &Outcome) -> Result<bool> {
        while let Some(key) = self.first(Kind::Running) {
            if self.storage.slice_is_full() {
                return Ok(false);
            }
            self.reserve_for_moves()?;
            self.settle(JobId(key.id), outcome)?;
        }
        Ok(true)
    }
}
