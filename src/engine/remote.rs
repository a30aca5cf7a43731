//! Waits for callers in other processes. They take and push nothing, so a caller that vanishes
//! meanwhile leaves nothing to undo.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Condvar;

use super::step::{Patience, Role, Sleep, Step};
use super::take::Next;
use super::{Engine, QueueId};
use crate::{Error, Result};

impl Engine {
    /// Returns once a job could start, the queue has ended, or `timeout` is over. With
    /// `or_finished`, also once the queue is finished.
    pub fn watch_for_work(&self, id: QueueId, or_finished: bool, timeout: Duration) -> Result<()> {
        // It waits as a pool does, since only pools are told that a queue is finished.
        let bell = Arc::new(Condvar::new());
        self.adjust(id, |queue| queue.waiters.pools.push(bell.clone()));
        let outcome = self.run(Patience::For(timeout), |txn| {
            let may_sleep = txn.may_sleep;
            let mut edit = txn.edit(id)?;
            let next = edit.next_job()?;
            let (queue, forest) = (&*edit.queue, edit.storage.forest());
            let is_over = queue.has_ended(forest) || or_finished && queue.is_finished(forest);
            Ok(match next {
                Next::Unfinished => Step::Again,
                Next::Nothing if may_sleep && !is_over => {
                    Step::Sleep(Sleep { on: bell.clone(), role: Role::Worker, alarm: edit.promise_alarm() })
                }
                Next::Nothing | Next::Job(_) => Step::Done(()),
            })
        });
        self.adjust(id, |queue| queue.waiters.pools.retain(|pool| !Arc::ptr_eq(pool, &bell)));
        outcome
    }

    /// Returns once the queue has room or is closed, or `timeout` is over.
    pub fn watch_for_room(&self, id: QueueId, timeout: Duration) -> Result<()> {
        self.run(Patience::For(timeout), |txn| {
            let queue = txn.core.queue(id)?;
            if queue.closed || !txn.may_sleep || queue.has_room(txn.core.storage.forest(), 1) {
                Ok(Step::Done(()))
            } else if queue.stopped {
                Err(Error::Stopped { queue: queue.name() })
            } else {
                Ok(queue.sleep_as_pusher())
            }
        })
    }

    /// The attempts allowed to jobs that name no number of their own.
    pub fn default_attempts(&self, id: QueueId) -> Result<u32> {
        self.read(|core| Ok(core.queue(id)?.settings.max_attempts))
    }
}
