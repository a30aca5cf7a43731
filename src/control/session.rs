//! Answering one client's calls, in this process or behind the socket.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::values::{Blob, Claimed, Entry, Intake, JobCopy, Offer, Place, Purpose, Stored, Verdict};
use crate::engine::{Engine, Grip, Haul, NewJob, Outcome, Patience, QueueId, Ticket, Took, UniqueKey, Want};
use crate::form::Formed;
use crate::job::check_name;
use crate::storage::Key;
use crate::{
    Codec, Error, JobId, JobOptions, Pushed, QueueOptions, Result, Schedule, ScheduleInfo, State, Stats,
    Verified,
};

/// A waiting thread cannot see its client leave, so it waits this long and is then asked again.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// It trusts no argument. The jobs that it took are given up when it is dropped.
pub struct Session {
    pub engine: Arc<Engine>,
    taken: HashMap<JobId, (Ticket, Purpose)>,
}

impl Session {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self { engine, taken: HashMap::new() }
    }

    /// Whether a job may have been printed that is not removed yet.
    pub fn is_popping(&self) -> bool {
        self.taken.values().any(|(_, purpose)| *purpose == Purpose::Pop)
    }

    /// Leaves the jobs to the store's close, which releases them at no cost.
    pub fn forget_taken(&mut self) {
        self.taken.clear();
    }

    pub fn all_stats(&self) -> Result<Vec<Stats>> {
        self.engine.all_stats()
    }

    pub fn stats(&self, queue: &str) -> Result<Stats> {
        self.engine.stats(self.find(queue)?.0)
    }

    pub fn intake(&self, queue: &str) -> Result<Intake> {
        let codec = self.engine.find_queue(queue)?.map_or(Intake::default().codec, |queue| queue.codec);
        Ok(Intake { codec, max_payload_bytes: self.engine.max_payload_bytes })
    }

    pub fn push(
        &self,
        queue: &str,
        entries: &[Entry],
        Formed(options): &Formed<JobOptions>,
        codec: Codec,
    ) -> Result<Stored> {
        options.check()?;
        let queue = self.find_or_make(queue, codec)?;
        let prepare = |Entry { payload: Blob(payload), key }: &Entry| {
            Codec::check_payload_size(payload.len(), self.engine.max_payload_bytes)?;
            let key = key.as_deref().map(UniqueKey::new).transpose()?;
            Ok(NewJob { queue, payload: payload.clone(), options: options.clone(), key })
        };
        let jobs = entries.iter().map(prepare).collect::<Result<Vec<_>>>()?;

        let mut stored = Stored::default();
        match self.commit(&jobs, &mut stored) {
            // Too many at once, but some may fit.
            Err(Error::Full { .. } | Error::BatchTooLarge { .. } | Error::TooLarge { .. }) => {}
            outcome => return outcome.map(|()| stored),
        }
        match jobs.chunks(1).try_for_each(|job| self.commit(job, &mut stored)) {
            Ok(()) | Err(Error::Full { .. }) => {}
            Err(error) => stored.fault = Some(error.into()),
        }
        Ok(stored)
    }

    fn commit(&self, jobs: &[NewJob], stored: &mut Stored) -> Result<()> {
        self.engine.check_commit_size(jobs.iter().map(NewJob::commit_bytes).sum())?;
        for pushed in self.engine.commit(jobs, &[], Patience::None)? {
            match pushed {
                Pushed::New(id) => {
                    stored.new += 1;
                    stored.first_id.get_or_insert(id);
                }
                Pushed::Duplicate(_) => stored.duplicates += 1,
            }
        }
        Ok(())
    }

    pub fn wait_for_room(&self, queue: &str) -> Result<()> {
        self.engine.watch_for_room(self.find(queue)?.0, LONGEST_WAIT)
    }

    pub fn take(&mut self, queue: &str, purpose: Purpose) -> Result<Offer> {
        let (queue, codec) = self.find(queue)?;
        let default_attempts = self.engine.default_attempts(queue)?;
        let grip = match purpose {
            Purpose::Pop => Grip::PopLater,
            Purpose::Work => Grip::Held,
        };
        let mut jobs = Haul::new();
        Ok(
            match self.engine.take(
                queue,
                Want { grip, max: 1, as_receiver: false },
                Patience::None,
                &mut jobs,
            )? {
                Took::Jobs => {
                    let job = &jobs[0];
                    self.taken.insert(job.id, (job.ticket, purpose));
                    Offer::Job(Claimed {
                        id: job.id,
                        attempt: job.record.attempts,
                        max_attempts: job.record.details.max_attempts.unwrap_or(default_attempts),
                        time_limit: job.record.details.time_limit,
                        codec,
                        payload: Blob(job.payload.clone()),
                    })
                }
                Took::Nothing if self.engine.stats(queue)?.counts.unfinished() == 0 => Offer::Finished,
                Took::Nothing => Offer::Nothing,
                Took::Ended => Offer::Ended,
            },
        )
    }

    pub fn wait_for_work(&self, queue: &str, or_finished: bool, timeout: Duration) -> Result<()> {
        self.engine.watch_for_work(self.find(queue)?.0, or_finished, timeout.min(LONGEST_WAIT))
    }

    pub fn settle(&mut self, verdict: &Verdict, id: JobId) -> Result<bool> {
        let Some((ticket, _)) = self.taken.remove(&id) else { return Ok(false) };
        let outcome = match verdict {
            Verdict::Ack => Outcome::Ack(None),
            Verdict::Pop => Outcome::Pop,
            Verdict::Retry { error, after } => Outcome::Retry { error, after: *after },
            Verdict::Fail { error } => Outcome::Fail { error },
            Verdict::Release => Outcome::Release,
        };
        match self.engine.settle(ticket, outcome) {
            Err(Error::LeaseLost) => Ok(false),
            settled => settled.map(|()| true),
        }
    }

    pub fn page(&self, queue: &str, state: State, after: Option<Place>) -> Result<Vec<JobCopy>> {
        let from = after.map_or(Key::MIN, |Place(cursor)| cursor.key.successor());
        Ok(self.engine.page(self.find(queue)?.0, state, from)?.into_iter().map(JobCopy).collect())
    }

    pub fn job(&self, queue: &str, id: JobId) -> Result<JobCopy> {
        self.find(queue)?;
        let job = self.engine.job(id)?.ok_or(Error::NoSuchJob { id })?;
        if job.queue() != queue {
            return Err(Error::invalid(format!("job {id} is in queue {:?}; name that queue", job.queue())));
        }
        Ok(JobCopy(job))
    }

    pub fn retry(&self, queue: &str, id: JobId) -> Result<bool> {
        self.job(queue, id).and_then(|_| self.engine.retry(id))
    }

    pub fn retry_all(&self, queue: &str, state: State, min_age: Duration) -> Result<u64> {
        self.engine.retry_all(self.find(queue)?.0, state, min_age)
    }

    pub fn cancel(&self, queue: &str, id: JobId) -> Result<bool> {
        self.job(queue, id).and_then(|_| self.engine.cancel(id))
    }

    pub fn purge(&self, queue: &str, state: State, min_age: Duration) -> Result<u64> {
        self.engine.purge(self.find(queue)?.0, state, min_age)
    }

    pub fn set_paused(&self, queue: &str, paused: bool) -> Result<()> {
        self.engine.change_settings(self.find(queue)?.0, |settings| settings.paused = paused)
    }

    pub fn schedule(
        &self,
        queue: &str,
        name: &str,
        Formed(rule): &Formed<Schedule>,
        Blob(payload): &Blob,
        Formed(options): &Formed<JobOptions>,
        codec: Codec,
    ) -> Result<()> {
        // Before the queue is made, so that a refusal leaves none behind.
        check_name("schedule name", name).and(rule.check()).and(options.check())?;
        Codec::check_payload_size(payload.len(), self.engine.max_payload_bytes)?;
        rule.rule.compile()?;
        let queue = self.find_or_make(queue, codec)?;
        self.engine.set_schedule(queue, name, rule.clone(), options.clone(), payload.clone())
    }

    pub fn schedules(&self, queue: &str) -> Result<Formed<Vec<ScheduleInfo>>> {
        self.engine.schedules(self.find(queue)?.0).map(Formed)
    }

    pub fn remove_schedule(&self, queue: &str, name: &str) -> Result<bool> {
        self.engine.remove_schedule(self.find(queue)?.0, name)
    }

    pub fn verify(&self) -> Result<Verified> {
        self.engine.verify()
    }

    pub fn compact(&self) -> Result<(u64, u64)> {
        let before = self.engine.disk_bytes()?;
        self.engine.compact()?;
        Ok((before, self.engine.disk_bytes()?))
    }

    pub fn backup(&self, path: &OsStr) -> Result<()> {
        self.engine.backup(Path::new(path))
    }

    fn find(&self, name: &str) -> Result<(QueueId, Codec)> {
        let queue = self.engine.find_queue(name)?.ok_or_else(|| Error::NoSuchQueue { queue: name.into() })?;
        Ok((queue.id, queue.codec))
    }

    fn find_or_make(&self, name: &str, codec: Codec) -> Result<QueueId> {
        Ok(self.engine.open_queue(name, &QueueOptions::new().codec(codec))?.id)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for (_, (ticket, purpose)) in self.taken.drain() {
            let outcome = match purpose {
                Purpose::Pop => Outcome::Release,
                Purpose::Work => Outcome::Lost { crashed: true },
            };
            if let Err(error) = self.engine.settle(ticket, outcome)
                && !error.is_job_gone()
            {
                error.report("returning the job of a command that vanished");
            }
        }
    }
}
