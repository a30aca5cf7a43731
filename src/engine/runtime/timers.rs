//! What must happen on time even if nobody calls: schedules fire, old jobs and keys go, and the
//! journal is synced.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Condvar;

use crate::engine::policy::{keys, retention};
use crate::engine::state::expiries::Expiries;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::queue::QueueState;
use crate::model::{QueueId, Timestamp, lesser};
use crate::storage::Trees;

#[derive(Default)]
pub(crate) struct TimerQueue {
    /// When each queue next has something due.
    by_time: BTreeSet<(Timestamp, QueueId)>,
    /// When the oldest commit that may not be synced was made.
    pub unsynced_since: Option<Instant>,
    /// The same for a channel's message, whose sync is due sooner.
    pub unsynced_send: Option<Instant>,
    /// While all who use the store only read it, no schedule fires and nothing expires.
    pub are_held: bool,
    /// What the timer thread sleeps on.
    pub changed: Arc<Condvar>,
}

impl TimerQueue {
    /// Earliest first.
    pub fn iter(&self) -> impl Iterator<Item = (Timestamp, QueueId)> {
        self.by_time.iter().copied()
    }

    /// Brings the queue's timer up to date with its state.
    #[inline(always)]
    pub fn update(&mut self, queue: &mut QueueState, trees: &Trees) {
        if queue.may_have_timers || queue.count(trees, TreeKind::KeyExpiries) > 0 {
            self.set_timer(queue, trees);
        }
    }

    #[inline(never)]
    fn set_timer(&mut self, queue: &mut QueueState, trees: &Trees) {
        let key_expiry = keys::next_expiry(trees, queue.id);
        let slot = queue.schedules.next_slot().filter(|_| !queue.is_closed()).map(|(slot, _)| slot);
        let evictions = TreeKind::FINISHED.map(|kind| retention::next_eviction(queue, trees, kind));
        let next = evictions.into_iter().fold(lesser(slot, key_expiry), lesser);
        // A plain push notes no expiry, so the first since the queue was empty is noticed here.
        if queue.expiries.next.is_none()
            && queue.settings.expire_after.is_some()
            && queue.has_unstarted_jobs(trees)
        {
            (queue.expiries.next, queue.expiries.was_empty) = (Some(Expiries::AT_ONCE), false);
        }
        let next = lesser(next, queue.expiries.timer().filter(|_| !queue.is_importing));
        queue.may_have_timers = next.is_some()
            || queue.expiries.are_in_use
            || retention::evicts_by_age(&queue.settings)
            || !queue.schedules.is_empty();
        if next != queue.timer_at {
            if next.is_some_and(|next| self.by_time.first().is_none_or(|(first, _)| next < *first)) {
                self.changed.notify_one();
            }
            self.remove(queue);
            queue.timer_at = next;
            self.by_time.extend(next.map(|next| (next, queue.id)));
        }
    }

    pub fn hold(&mut self, are_held: bool) {
        self.are_held = are_held;
        self.changed.notify_one();
    }

    pub fn remove(&mut self, queue: &QueueState) {
        if let Some(time) = queue.timer_at {
            self.by_time.remove(&(time, queue.id));
        }
    }

    #[inline(always)]
    pub fn note_send(&mut self) {
        if self.unsynced_send.is_none() {
            self.unsynced_send = self.begin_wait();
        }
    }

    /// Starts the wait for the next background sync, unless one is running.
    #[inline(always)]
    pub fn note_commit(&mut self) {
        if self.unsynced_since.is_none() {
            self.unsynced_since = self.begin_wait();
        }
    }

    #[cold]
    fn begin_wait(&self) -> Option<Instant> {
        self.changed.notify_one();
        Some(Instant::now())
    }
}
