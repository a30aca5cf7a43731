//! Finding and changing one job by its id.

use std::time::Duration;

use super::edit::{Edit, Moving};
use super::step::{Patience, Role, Sleep, Step};
use super::trees::Kind;
use super::wake::Alarm;
use super::{Core, Engine, QueueId};
use crate::job::{Cursor, EventKind, Job, JobId, State};
use crate::storage::Key;
use crate::time::Timestamp;
use crate::{Error, Result};

#[derive(Clone, Copy)]
struct Found {
    queue: QueueId,
    kind: Kind,
    cursor: Cursor,
}

impl Core {
    fn find(&mut self, id: JobId) -> Result<Option<Found>> {
        let trees: Vec<_> = self.storage.forest().tree_ids().collect();
        for tree in trees {
            if let Some(kind) = Kind::of_tree(tree)
                && let Some(state) = kind.state()
                && let Some(key) = self.storage.reader().find_id(tree, id.0)?
            {
                return Ok(Some(Found { queue: QueueId(tree.space.0), kind, cursor: Cursor { state, key } }));
            }
        }
        Ok(None)
    }

    fn view(&mut self, found: Found) -> Result<Option<Job>> {
        let value = self.storage.reader().get(found.queue.tree(found.kind), found.cursor.key)?;
        value
            .map(|value| self.queue(found.queue)?.view(self.storage.forest(), found.cursor, &value))
            .transpose()
    }
}

impl Engine {
    pub fn job(&self, id: JobId) -> Result<Option<Job>> {
        self.read(|core| core.find(id)?.map_or(Ok(None), |found| core.view(found)))
    }

    /// The job once it is finished, or `None` if it is not by the timeout.
    pub fn wait_for_job(&self, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        self.lock().live()?.bulletin.watch(id);
        let outcome = self.run(Patience::For(timeout), |txn| match txn.core.find(id)? {
            None => Err(Error::NoSuchJob { id }),
            Some(found) if found.cursor.state.is_finished() => txn.core.view(found).map(Step::Done),
            Some(_) if !txn.may_sleep => Ok(Step::Done(None)),
            Some(_) => Ok(Step::Sleep(Sleep {
                on: self.signals.awaited_job_ended.clone(),
                role: Role::Watcher,
                alarm: Alarm::default(),
            })),
        });
        self.lock().core.iter_mut().for_each(|core| core.bulletin.unwatch(id));
        outcome
    }

    pub fn cancel(&self, id: JobId) -> Result<bool> {
        self.change_job(id, &[State::Ready, State::Scheduled, State::Running], |edit, job| {
            edit.note(EventKind::Cancelled, id);
            edit.finish(job, Kind::Cancelled, &[])
        })
    }

    pub fn retry(&self, id: JobId) -> Result<bool> {
        self.change_job(id, &[State::Failed, State::Cancelled], |edit, job| edit.revive(job))
    }

    pub fn reschedule(&self, id: JobId, due: Timestamp) -> Result<bool> {
        self.change_job(id, &[State::Ready, State::Scheduled], |edit, job| edit.enqueue(job, Some(due)))
    }

    pub fn set_score(&self, id: JobId, score: i64) -> Result<bool> {
        self.change_job(id, &[State::Ready, State::Scheduled], |edit, mut job| {
            job.record.score = score;
            let kind = if job.record.due.is_some() { Kind::Scheduled } else { Kind::Ready };
            edit.enter(job, kind, &[])
        })
    }

    /// Moves the job if it is in one of `states`. Returns whether it was.
    fn change_job(
        &self,
        id: JobId,
        states: &[State],
        change: impl Fn(&mut Edit, Moving) -> Result<()>,
    ) -> Result<bool> {
        self.run(Patience::None, |txn| {
            let Some(found) = txn.core.find(id)?.filter(|found| states.contains(&found.cursor.state)) else {
                return Ok(Step::Done(false));
            };
            let mut edit = txn.edit(found.queue)?;
            edit.reserve_for_moves()?;
            let key: Key = found.cursor.key;
            let job = edit.leave(found.kind, key)?;
            change(&mut edit, job).map(|()| Step::Done(true))
        })
    }
}

impl Edit<'_> {
    /// Makes a failed or cancelled job ready, with all its attempts.
    pub fn revive(&mut self, mut job: Moving) -> Result<()> {
        job.record.attempts = 0;
        self.retake_key(&mut job)?;
        self.enqueue(job, None)
    }
}
