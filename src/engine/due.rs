//! What time has changed in a queue. Every pop and claim applies it first, so nothing polls.

use super::Outcome;
use super::edit::Edit;
use super::trees::Kind;
use crate::Result;
use crate::time::Timestamp;

impl Edit<'_> {
    /// Applies a slice of what is due, and returns whether that was all of it.
    #[inline]
    pub fn apply_due(&mut self) -> Result<bool> {
        if self.queue.next_start().is_some_and(|start| start <= self.now.tick()) {
            self.queue.last_start = None;
        }
        let done = self.end_expired_leases()?
            && (self.queue.schedules.is_empty() || self.fire_schedules_for_taker()?)
            && self.promote_due_jobs()?
            && (self.queue.groups.is_none() || self.wake_groups()?);
        Ok(done)
    }

    #[inline]
    fn end_expired_leases(&mut self) -> Result<bool> {
        while let Some((expiry, id)) = self.queue.leases.next_expiry()
            && expiry <= self.now.tick()
        {
            if self.storage.slice_is_full() {
                return Ok(false);
            }
            self.settle(id, &Outcome::Lost { crashed: false })?;
        }
        Ok(true)
    }

    #[inline]
    fn promote_due_jobs(&mut self) -> Result<bool> {
        while let Some(key) = self.first(Kind::Scheduled)
            && Timestamp(key.rank) <= self.now.wall()
        {
            if self.storage.slice_is_full() {
                return Ok(false);
            }
            let mut job = self.leave(Kind::Scheduled, key)?;
            // It has been ready since it was due, however late a taker noticed.
            job.record.updated = Timestamp(key.rank);
            job.record.due = None;
            self.enter(job, Kind::Ready, &[])?;
        }
        Ok(true)
    }
}
