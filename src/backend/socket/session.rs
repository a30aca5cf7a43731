//! Answering one client's calls, in this process or behind the socket.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::payload_rules::PayloadRules;
use super::values::{
    Claimed, PushReply, TakePurpose, TakeReply, WireBytes, WireCursor, WireJob, WirePush, WireSettlement,
};
use crate::backend::interface::Backend;
use crate::model::{
    Ack, BulkChange, Codec, Condition, Encoded, Encoding, Error, Job, JobChange, JobId, JobOptions,
    LeaseToken, NewJob, Pushed, QueueId, QueueOptions, Result, Schedule, ScheduleInfo, SettingChange,
    Settlement, Shape, State, Stats, StoredJson, TakeMode, TakeOutcome, TakeRequest, UniqueKey, Verified,
    Wait, check_name,
};

/// A waiting thread cannot see its client leave, so it waits this long and is then asked again.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Each job travels with its shapes, so a page of large ones ends early.
const MAX_PAGE_NODES: usize = 1 << 16;

/// It trusts no argument. The jobs that it took are given up when it is dropped.
pub struct Session {
    pub backend: Arc<dyn Backend>,
    taken: HashMap<JobId, (LeaseToken, TakePurpose)>,
}

impl Session {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, taken: HashMap::new() }
    }

    /// Whether a job may have been printed that is not removed yet.
    pub fn is_popping(&self) -> bool {
        self.taken.values().any(|(_, purpose)| *purpose == TakePurpose::Pop)
    }

    /// Leaves the jobs to the store's close, which releases them at no cost.
    pub fn forget_taken(&mut self) {
        self.taken.clear();
    }

    pub fn all_stats(&self) -> Result<Vec<Stats>> {
        self.backend.all_stats()
    }

    pub fn stats(&self, queue: &str) -> Result<Stats> {
        self.backend.stats(self.find(queue)?)
    }

    pub fn intake(&self, queue: &str) -> Result<PayloadRules> {
        let max_payload_bytes = self.backend.size_limits().payload_bytes;
        let Some(queue) = self.backend.find_queue(queue)? else {
            return Ok(PayloadRules { max_payload_bytes, ..PayloadRules::default() });
        };
        let shape = self.backend.newest_shape(queue.id)?.filter(|_| queue.codec == Codec::Bincode);
        Ok(PayloadRules { codec: queue.codec, shape, max_payload_bytes })
    }

    pub fn push(
        &self,
        queue: &str,
        entries: &[WirePush],
        StoredJson(options): &StoredJson<JobOptions>,
        shape: &Option<Arc<Shape>>,
        codec: Codec,
    ) -> Result<PushReply> {
        options.check()?;
        let queue = self.find_or_make(queue, codec)?;
        let prepare = |WirePush { payload: WireBytes(payload), is_json, key }: &WirePush| {
            Codec::check_payload_size(payload.len(), self.backend.size_limits().payload_bytes)?;
            let key = key.as_deref().map(UniqueKey::new).transpose()?;
            let encoding = if *is_json { Encoding::Json } else { codec.with_shape(shape.clone()) };
            Ok(NewJob {
                queue,
                payload: Encoded { bytes: payload.clone(), encoding },
                options: options.clone(),
                key,
            })
        };
        let jobs = entries.iter().map(prepare).collect::<Result<Vec<_>>>()?;

        let mut stored = PushReply::default();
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

    fn commit(&self, jobs: &[NewJob], stored: &mut PushReply) -> Result<()> {
        self.backend.size_limits().check_commit(jobs.iter().map(NewJob::commit_bytes).sum())?;
        // Without a bound, all that a push can wait for is its own store's space to be reclaimed.
        let is_unbounded = jobs.first().is_some_and(|job| self.backend.status(job.queue).bound.is_none());
        for pushed in
            self.backend.commit(jobs, &[], if is_unbounded { Wait::Forever } else { Wait::Never })?
        {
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
        let id = self.find(queue)?;
        self.backend.wait_until(id, Condition::Room, Wait::For(LONGEST_WAIT))?;
        let status = self.backend.status(id);
        if status.is_stopped && !status.is_closed && status.bound.is_some_and(|max| status.len() >= max) {
            return Err(Error::Stopped { queue: queue.to_owned() });
        }
        Ok(())
    }

    pub fn take(&mut self, queue: &str, purpose: TakePurpose) -> Result<TakeReply> {
        let queue = self.find(queue)?;
        let mode = match purpose {
            TakePurpose::Pop => TakeMode::DeferredPop,
            TakePurpose::Work => TakeMode::UntilSettled,
        };
        let request = TakeRequest { queue, mode, max: 1, as_receiver: false, wait: Wait::Never };
        Ok(match self.backend.take(request)? {
            TakeOutcome::Taken(jobs) => {
                let job = &jobs[0];
                self.taken.insert(job.id(), (job.token, purpose));
                TakeReply::Job(Claimed {
                    id: job.id(),
                    attempt: job.record.attempts,
                    max_attempts: job.max_attempts,
                    time_limit: job.record.details.time_limit,
                    codec: job.payload.encoding.codec(),
                    shape: job.payload.encoding.shape().cloned(),
                    payload: WireBytes(job.payload.bytes.clone()),
                })
            }
            TakeOutcome::Nothing if self.backend.stats(queue)?.counts.unfinished() == 0 => {
                TakeReply::Finished
            }
            TakeOutcome::Nothing => TakeReply::Nothing,
            TakeOutcome::Ended => TakeReply::Ended,
        })
    }

    pub fn wait_for_work(&self, queue: &str, or_finished: bool, timeout: Duration) -> Result<()> {
        let condition = if or_finished { Condition::WorkOrFinished } else { Condition::Work };
        self.backend.wait_until(self.find(queue)?, condition, Wait::For(timeout.min(LONGEST_WAIT)))
    }

    pub fn settle(&mut self, verdict: &WireSettlement, id: JobId) -> Result<bool> {
        let Some((token, _)) = self.taken.remove(&id) else { return Ok(false) };
        let settle = |settlement| self.backend.settle_one(token, settlement);
        let settled = match verdict {
            WireSettlement::Ack => self.backend.ack_or_drop(Ack::new(token, None)),
            WireSettlement::Pop => settle(Settlement::Pop),
            WireSettlement::Retry { error, after } => settle(Settlement::Retry { error, after: *after }),
            WireSettlement::Fail { error } => settle(Settlement::Fail { error }),
            WireSettlement::Release => settle(Settlement::Release),
        };
        match settled {
            Err(Error::LeaseLost) => Ok(false),
            settled => settled.map(|()| true),
        }
    }

    pub fn page(&self, queue: &str, state: State, after: Option<WireCursor>) -> Result<Vec<WireJob>> {
        let after = after.map(|WireCursor(cursor)| cursor);
        let (page, mut nodes) = (self.backend.page(self.find(queue)?, state, after)?, 0);
        let fits = |job: &Job| {
            let shapes = job.encoding.shape().into_iter().chain(job.result_encoding.shape());
            let before = nodes;
            nodes += shapes.map(|shape| shape.node_count()).sum::<usize>();
            before < MAX_PAGE_NODES
        };
        Ok(page.into_iter().take_while(fits).map(WireJob).collect())
    }

    pub fn job(&self, queue: &str, id: JobId) -> Result<WireJob> {
        self.find(queue)?;
        let job = self.backend.job(id)?.ok_or(Error::NoSuchJob { id })?;
        if job.queue() != queue {
            return Err(Error::invalid(format!("job {id} is in queue {:?}; name that queue", job.queue())));
        }
        Ok(WireJob(job))
    }

    pub fn retry(&self, queue: &str, id: JobId) -> Result<bool> {
        self.job(queue, id).and_then(|_| self.backend.change_job(id, JobChange::Retry))
    }

    pub fn retry_all(&self, queue: &str, state: State, min_age: Duration) -> Result<u64> {
        self.backend.change_all(self.find(queue)?, BulkChange::Retry { state, min_age })
    }

    pub fn cancel(&self, queue: &str, id: JobId) -> Result<bool> {
        self.job(queue, id).and_then(|_| self.backend.change_job(id, JobChange::Cancel))
    }

    pub fn purge(&self, queue: &str, state: State, min_age: Duration) -> Result<u64> {
        self.backend.change_all(self.find(queue)?, BulkChange::Purge { state, min_age })
    }

    pub fn set_paused(&self, queue: &str, paused: bool) -> Result<()> {
        self.backend.change_setting(self.find(queue)?, SettingChange::Paused(paused))
    }

    #[allow(clippy::too_many_arguments, reason = "they are the fields of the call")]
    pub fn schedule(
        &self,
        queue: &str,
        name: &str,
        StoredJson(rule): &StoredJson<Schedule>,
        WireBytes(payload): &WireBytes,
        StoredJson(options): &StoredJson<JobOptions>,
        encoding: &Option<Encoding>,
        codec: Codec,
    ) -> Result<()> {
        // Before the queue is made, so that a refusal leaves none behind.
        check_name("schedule name", name).and(rule.check()).and(options.check())?;
        Codec::check_payload_size(payload.len(), self.backend.size_limits().payload_bytes)?;
        rule.rule.compile()?;
        let queue = self.find_or_make(queue, codec)?;
        let payload =
            Encoded { bytes: payload.clone(), encoding: encoding.clone().unwrap_or(codec.without_shape()) };
        let job = NewJob { queue, payload, options: options.clone(), key: None };
        self.backend.set_schedule(name, rule, &job)
    }

    pub fn schedules(&self, queue: &str) -> Result<StoredJson<Vec<ScheduleInfo>>> {
        self.backend.schedules(self.find(queue)?).map(StoredJson)
    }

    pub fn remove_schedule(&self, queue: &str, name: &str) -> Result<bool> {
        self.backend.remove_schedule(self.find(queue)?, name)
    }

    pub fn verify(&self) -> Result<Verified> {
        self.backend.verify()
    }

    pub fn compact(&self) -> Result<(u64, u64)> {
        let before = self.backend.disk_bytes()?;
        self.backend.compact()?;
        Ok((before, self.backend.disk_bytes()?))
    }

    pub fn backup(&self, path: &OsStr) -> Result<()> {
        self.backend.backup(Path::new(path))
    }

    fn find(&self, name: &str) -> Result<QueueId> {
        Ok(self.backend.find_queue(name)?.ok_or_else(|| Error::NoSuchQueue { queue: name.into() })?.id)
    }

    fn find_or_make(&self, name: &str, codec: Codec) -> Result<QueueId> {
        Ok(self.backend.open_queue(name, &QueueOptions::new().codec(codec))?.id)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for (_, (token, purpose)) in self.taken.drain() {
            let outcome = match purpose {
                TakePurpose::Pop => Settlement::Release,
                TakePurpose::Work => Settlement::Lost { crashed: true },
            };
            if let Err(error) = self.backend.settle_one(token, outcome)
                && !error.is_job_gone()
            {
                error.report("returning the job of a command that vanished");
            }
        }
    }
}
