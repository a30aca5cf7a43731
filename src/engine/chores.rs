//! What must happen on time even if nobody calls: schedules fire, old jobs and keys go, and the
//! journal is synced. One thread for each store sleeps until the next of these.

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::edit::Edit;
use super::queue::Queue;
use super::step::{Patience, Step};
use super::trees::Kind;
use super::wake::Alarm;
use super::{Core, Engine, QueueId};
use crate::Result;
use crate::clock::{Follower, Now};
use crate::job::{JobId, Retention};
use crate::storage::{Forest, lesser};
use crate::time::Timestamp;

/// Bounds what a power cut can take under `Durability::ProcessCrash`.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// Chores that fall due in quick succession are done together.
const CHORE_SPACING: Duration = Duration::from_millis(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

impl Queue {
    #[inline]
    fn retention(&self, kind: Kind) -> Retention {
        match kind {
            Kind::Completed => self.settings.keep_completed,
            Kind::Results => self.settings.keep_results,
            Kind::Failed => self.settings.keep_failed,
            _ => self.settings.keep_cancelled,
        }
    }

    /// When the oldest job of a finished tree is to go.
    #[inline]
    fn next_eviction(&self, forest: &Forest, kind: Kind) -> Option<Timestamp> {
        let retention = self.retention(kind);
        if retention.max_count.is_some_and(|max| self.count(forest, kind) > max) {
            return Some(Timestamp(i64::MIN));
        }
        let age = retention.max_age?;
        Some(Timestamp(forest.first(self.id.tree(kind))?.rank).plus(age))
    }

    fn next_chore(&self, forest: &Forest) -> Option<Timestamp> {
        let slot = self.schedules.next_slot().filter(|_| !self.closed);
        let key = forest.first(self.id.tree(Kind::KeyExpiries)).map(|key| Timestamp(key.rank));
        Kind::FINISHED
            .into_iter()
            .map(|kind| self.next_eviction(forest, kind))
            .fold(lesser(slot, key), lesser)
    }
}

impl Edit<'_> {
    /// Removes the oldest job of a finished tree if retention says so. Returns whether it did.
    #[inline]
    pub fn evict_one(&mut self, kind: Kind) -> Result<bool> {
        let is_due =
            self.queue.next_eviction(self.storage.forest(), kind).is_some_and(|time| time <= self.now.wall());
        let Some(oldest) = self.first(kind).filter(|_| is_due) else { return Ok(false) };
        self.bulletin.job_ended(Some(JobId(oldest.id)));
        self.storage.remove(self.tree(kind), oldest).map(|()| true)
    }

    /// Does a slice of the cleaning that is due, and returns whether that was all of it.
    pub fn clean(&mut self) -> Result<bool> {
        self.reserve_for_moves()?;
        for kind in Kind::FINISHED {
            while !self.storage.slice_is_full() && self.evict_one(kind)? {}
        }
        while !self.storage.slice_is_full() && self.remove_expired_key()? {}
        Ok(!self.storage.slice_is_full())
    }
}

impl Engine {
    /// Brings the queue's entry in the agenda up to date.
    pub(super) fn plan_chores(&self, core: &mut Core, id: QueueId) {
        let Some(queue) = core.queues.get_mut(&id) else { return };
        let next = queue.next_chore(core.storage.forest());
        let ages = Kind::FINISHED.into_iter().any(|kind| queue.retention(kind).max_age.is_some());
        queue.may_have_chores = next.is_some() || ages || !queue.schedules.is_empty();
        if next != queue.chore_at {
            if next.is_some_and(|next| core.agenda.first().is_none_or(|(first, _)| next < *first)) {
                self.signals.timekeeper.notify_one();
            }
            if let Some(old) = std::mem::replace(&mut queue.chore_at, next) {
                core.agenda.remove(&(old, id));
            }
            core.agenda.extend(next.map(|next| (next, id)));
        }
    }

    /// Does all the chores that are due now.
    fn do_chores(&self) -> Result<()> {
        let until = self.clock.wall();
        // A queue whose schedule the disk has no room for must not hold up the others' clean-up.
        let (mut full_disk, mut passed_over) = (Ok(()), Vec::new());
        self.run(Patience::None, |txn| {
            // The wall clock may have gone back since.
            let mut due = txn.core.agenda.iter().take_while(|(time, _)| *time <= until.min(txn.now.wall()));
            let Some(&(_, id)) = due.find(|(_, id)| !passed_over.contains(id)) else {
                return Ok(Step::Done(()));
            };
            let mut edit = txn.edit(id)?;
            let fired = if edit.clean()? { edit.fire_schedules().map(drop) } else { Ok(()) };
            self.plan_chores(txn.core, id);
            match fired {
                // What was done before it must still commit.
                Err(error) if error.is_disk_full() => {
                    full_disk = Err(error);
                    passed_over.push(id);
                    Ok(Step::Again)
                }
                fired => fired.map(|()| Step::Again),
            }
        })?;
        full_disk
    }

    /// The timekeeper thread. It ends when the store halts or closes.
    pub(super) fn keep_time(&self) {
        let (mut not_before, mut failing) = (Instant::now(), false);
        let mut guard = self.lock();
        while let Ok(core) = guard.live() {
            let now = Now::new(&self.clock);
            let sync_at = core.unsynced_since.map(|since| since + SYNC_INTERVAL);
            let chore = core.agenda.first().map(|(time, _)| *time);
            let chore_is_due = chore.is_some_and(|time| time <= now.wall());
            if sync_at.is_some_and(|time| time <= Instant::now()) {
                core.unsynced_since = None;
                // A failure halts the store, which tells every caller.
                let _ = MutexGuard::unlocked(&mut guard, || self.sync());
            } else if chore_is_due && not_before <= Instant::now() {
                let outcome = MutexGuard::unlocked(&mut guard, || self.do_chores());
                if let (Err(error), false, None) = (&outcome, failing, &guard.halted) {
                    MutexGuard::unlocked(&mut guard, || error.report("schedules and clean-up are waiting"));
                }
                failing = outcome.is_err();
                not_before = Instant::now() + if failing { RETRY_INTERVAL } else { CHORE_SPACING };
            } else {
                let chore_at = if chore_is_due {
                    Some(not_before)
                } else {
                    self.real_time_of(Alarm { wall: chore, tick: None }, &now)
                };
                match lesser(sync_at, chore_at) {
                    Some(until) => drop(self.signals.timekeeper.wait_until(&mut guard, until)),
                    None => self.signals.timekeeper.wait(&mut guard),
                }
            }
        }
    }
}

impl Follower for Engine {
    fn clock_moved(&self) {
        // If this fails the timekeeper, woken next, meets the same error and reports it.
        let _ = self.do_chores();
        self.wake_everyone(&self.lock());
    }
}
