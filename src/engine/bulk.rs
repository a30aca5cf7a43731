//! Clearing, purging and retrying many jobs, a slice for each commit.

use std::time::Duration;

use super::edit::{Edit, Moving};
use super::step::{Patience, Step};
use super::trees::{Kind, decode_record};
use super::{Engine, QueueId};
use crate::job::State;
use crate::storage::Key;
use crate::time::Timestamp;
use crate::{Error, Result};

const SLICE_JOBS: usize = 512;

impl Engine {
    /// Removes the ready and scheduled jobs, and returns how many.
    pub fn clear(&self, queue: QueueId) -> Result<u64> {
        const WAITING: [Kind; 2] = [Kind::Ready, Kind::Scheduled];
        // With no keys to release, the trees can go unread and in one commit.
        let cleared = self.edit(queue, |edit| {
            if edit.count(Kind::Keys) > 0 {
                return Ok(None);
            }
            edit.reserve_for_moves()?;
            let jobs = WAITING.iter().map(|&kind| edit.count(kind)).sum();
            WAITING.into_iter().for_each(|kind| edit.storage.clear(edit.tree(kind)));
            edit.bulletin.job_ended(None);
            Ok(Some(jobs))
        })?;
        // Scheduled first, so that a job promoted meanwhile is still met.
        cleared.map_or_else(
            || {
                self.sweep(queue, &[Kind::Scheduled, Kind::Ready], Timestamp::MAX, |edit, job| {
                    edit.discard(job).map(drop)
                })
            },
            Ok,
        )
    }

    pub fn purge(&self, queue: QueueId, state: State, min_age: Duration) -> Result<u64> {
        if state == State::Running {
            return Err(Error::invalid("running jobs cannot be purged; cancel them first"));
        }
        self.sweep(queue, Kind::holding(state), self.cutoff(min_age), |edit, job| edit.discard(job).map(drop))
    }

    pub fn retry_all(&self, queue: QueueId, state: State, min_age: Duration) -> Result<u64> {
        if !matches!(state, State::Failed | State::Cancelled) {
            return Err(Error::invalid(format!(
                "{state} jobs cannot be retried; only failed and cancelled ones can"
            )));
        }
        self.sweep(queue, Kind::holding(state), self.cutoff(min_age), |edit, job| edit.revive(job))
    }

    /// An age of zero means all, also if the wall clock has gone back since.
    fn cutoff(&self, min_age: Duration) -> Timestamp {
        if min_age.is_zero() { Timestamp::MAX } else { self.clock.wall().minus(min_age) }
    }

    /// Hands `change` each job of those trees that entered its state by `cutoff`, and counts them.
    fn sweep(
        &self,
        queue: QueueId,
        kinds: &[Kind],
        cutoff: Timestamp,
        change: impl Fn(&mut Edit, Moving) -> Result<()>,
    ) -> Result<u64> {
        let first_new_id = self.lock().live()?.storage.next_id();
        let mut changed = 0;
        for &kind in kinds {
            let by_time = Kind::FINISHED.contains(&kind);
            let mut from = Key::MIN;
            // A retried job may fail again behind us, and must not keep the sweep going.
            let mut left = self.edit(queue, |edit| Ok(if by_time { edit.count(kind) } else { u64::MAX }))?;
            self.run(Patience::None, |txn| {
                let mut edit = txn.edit(queue)?;
                edit.reserve_for_moves()?;
                let tree = edit.tree(kind);
                let page = edit.storage.reader().scan(tree, from, SLICE_JOBS)?;
                for (key, value) in &page {
                    let is_old = decode_record(edit.storage.forest(), *key, &value.head)?.updated <= cutoff;
                    if left == 0 || by_time && !is_old {
                        return Ok(Step::Done(()));
                    } else if edit.storage.slice_is_full() {
                        break;
                    }
                    (from, left) = (key.successor(), left - 1);
                    if is_old && key.id < first_new_id {
                        let job = edit.leave(kind, *key)?;
                        change(&mut edit, job)?;
                        changed += 1;
                    }
                }
                Ok(Step::until(page.is_empty()))
            })?;
        }
        Ok(changed)
    }
}
