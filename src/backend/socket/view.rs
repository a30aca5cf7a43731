//! The store as one session sees it. It trusts no argument, since a client may be faulty.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::attachment::Attachment;
use super::calls::{Calls, lent, with_plain_calls};
use crate::backend::interface::Backend;
use crate::backend::local::Local;
use crate::model::{
    Ack, BatchChange, BatchId, BatchStatus, BulkChange, Changed, Codec, Cursor, Durability, Encoded, Error,
    GroupChange, GroupRule, GroupStatus, HistoryRequest, Job, JobChange, JobId, Latency, LeaseToken,
    LostClaims, Migrated, NewJob, OwnedSettlement, PageRequest, PoolEnd, PoolId, PoolSource, PoolTake,
    Prerequisite, Progress, PushResults, QueueId, QueueInfo, QueueOptions, QueueSettings, QueueSignal,
    QueueStatus, RequestId, Result, Sample, Schedule, ScheduleInfo, SendMode, SendOutcome, SettingChange,
    Shape, State, Stats, TakeOutcome, TakeRequest, TakenJobs, ToMigrate, Topic, UniqueKey, Verified, Wait,
    check_name,
};

pub struct View<'a> {
    attachment: &'a Attachment,
    local: Local,
}

impl<'a> View<'a> {
    pub fn new(attachment: &'a Attachment, request: Option<RequestId>, durability: Durability) -> Self {
        Self { attachment, local: attachment.local.for_request(request, durability) }
    }

    fn check_size(&self, value: &Encoded) -> Result<()> {
        Codec::check_payload_size(value.bytes.len(), self.local.size_limits().payload_bytes)
    }

    /// All that a handle checks, and that the engine relies on once its commit has begun.
    fn check_commit(&self, jobs: &[NewJob], acks: &[Ack]) -> Result<()> {
        for (index, job) in jobs.iter().enumerate() {
            job.options.check().and(self.check_size(&job.payload))?;
            let names_a_later_push = job
                .options
                .prerequisites()
                .iter()
                .any(|job| matches!(job, Prerequisite::Pending(job) if job.index >= index));
            refuse_if(names_a_later_push || job.options.group.as_deref() == Some(""))?;
        }
        for ack in acks {
            ack.result.iter().try_for_each(|result| self.check_size(result))?;
            ack.waits_as.iter().try_for_each(|step| {
                check_name("step name", step).and(refuse_if(acks.len() > 1 || ack.result.is_some()))
            })?;
        }
        refuse_if(
            acks.len() > 1 && FxHashSet::from_iter(acks.iter().map(|ack| ack.token.id)).len() < acks.len(),
        )?;
        let bytes = jobs.iter().map(NewJob::commit_bytes).chain(acks.iter().map(Ack::commit_bytes)).sum();
        // A lone ack has no limit but that of its result.
        if jobs.is_empty() && acks.len() == 1 { Ok(()) } else { self.local.size_limits().check_commit(bytes) }
    }

    fn with_status(&mut self, queue: QueueInfo) -> Result<(QueueInfo, QueueStatus)> {
        self.status(queue.id).map(|status| (queue, status))
    }
}

fn refuse_if(is_wrong: bool) -> Result<()> {
    if is_wrong {
        Err(Error::invalid(
            "a client has made a call that makes no sense; use the same release in all processes",
        ))
    } else {
        Ok(())
    }
}

pub fn check_sources(sources: &[PoolSource]) -> Result<()> {
    let queues = FxHashSet::from_iter(sources.iter().map(|source| source.queue));
    refuse_if(queues.len() < sources.len() || sources.iter().any(|source| source.weight == Some(0)))
}

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $by:ident $type:ty),*) -> $answer:ty;)*) => {$(
        fn $name(&mut self, $($argument: lent!($by $type)),*) -> Result<$answer> {
            self.local.$name($($argument),*)
        }
    )*};
}

impl Calls for View<'_> {
    with_plain_calls! { forward
        fn set_bound(queue: by_value QueueId, max: by_value usize) -> ();
        fn close_when_finished(queues: by_ref [QueueId]) -> ();
        fn hand_over(queue: by_value QueueId, message: by_value JobId, wait: by_value Wait) -> SendOutcome;
        fn extend(claims: by_ref [LeaseToken], duration: by_value Duration) -> LostClaims;
        fn take_for_pool(pool: by_value PoolId, done: by_ref [QueueId], max: by_value usize, wait: by_value Wait) -> PoolTake;
        fn take(request: by_value TakeRequest) -> TakeOutcome<TakenJobs>;
        fn holds(topic: by_value Topic) -> bool;
    }

    fn backup(&mut self, path: &Path) -> Result<()> {
        // A relative path would land in the owner's working directory, which the client does not know.
        refuse_if(path.is_relative())?;
        self.local.backup(path)
    }

    fn open_queue(&mut self, name: &str, options: &QueueOptions) -> Result<(QueueInfo, QueueStatus)> {
        self.with_status(self.local.open_queue(name, options)?)
    }

    fn find_queue(&mut self, name: &str) -> Result<Option<(QueueInfo, QueueStatus)>> {
        self.local.find_queue(name)?.map(|queue| self.with_status(queue)).transpose()
    }

    fn status(&mut self, queue: QueueId) -> Result<QueueStatus> {
        let status = self.local.status(queue);
        // A store that has closed would pass for one whose queue is gone.
        if status == QueueStatus::gone() { self.is_live().map(|_| status) } else { Ok(status) }
    }

    fn is_live(&mut self) -> Result<bool> {
        match self.local.engine().read(|_, _| Ok(())) {
            Err(Error::StoreClosed) => Err(Error::StoreClosed),
            outcome => Ok(outcome.is_ok()),
        }
    }

    fn signal(&mut self, queue: QueueId, signal: QueueSignal) -> Result<()> {
        self.local.signal(queue, signal);
        Ok(())
    }

    fn send_events(&mut self) -> Result<()> {
        self.attachment.send_events();
        Ok(())
    }

    fn commit(&mut self, jobs: &[NewJob], acks: &[Ack], wait: Wait) -> Result<PushResults> {
        self.check_commit(jobs, acks).and_then(|()| self.local.commit(jobs, acks, wait))
    }

    fn send(&mut self, job: &NewJob, mode: SendMode) -> Result<SendOutcome> {
        self.check_commit(std::slice::from_ref(job), &[]).and_then(|()| self.local.send(job, mode))
    }

    fn settle(&mut self, claims: &[(LeaseToken, OwnedSettlement)]) -> Result<LostClaims> {
        self.local
            .settle(&Vec::from_iter(claims.iter().map(|(token, settlement)| (*token, settlement.borrowed()))))
    }

    fn add_pool(&mut self, pool: PoolId, sources: &[PoolSource]) -> Result<()> {
        check_sources(sources).and_then(|()| self.local.add_pool(pool, sources))
    }

    fn end_pool(&mut self, pool: PoolId, when: PoolEnd) -> Result<()> {
        self.local.end_pool(pool, when);
        Ok(())
    }

    fn finished_job(&mut self, id: JobId) -> Result<Option<Job>> {
        self.local.wait_for_job(id, Duration::ZERO)
    }

    fn batch_status(&mut self, batch: BatchId) -> Result<BatchStatus> {
        self.local.wait_for_batch(batch, Duration::ZERO)
    }

    fn set_schedule(&mut self, name: &str, schedule: &Schedule, job: &NewJob) -> Result<()> {
        self.check_commit(std::slice::from_ref(job), &[])
            .and_then(|()| self.local.set_schedule(name, schedule, job))
    }

    fn save_step(&mut self, claim: LeaseToken, name: &str, result: &Encoded) -> Result<()> {
        check_name("step name", name)
            .and(self.check_size(result))
            .and_then(|()| self.local.save_step(claim, name, result))
    }

    fn export(&mut self, out: &mut dyn Write) -> Result<()> {
        self.local.export(out)
    }

    fn import(&mut self, input: &mut dyn BufRead) -> Result<u64> {
        self.local.import(input)
    }

    fn migrate(
        &mut self,
        name: &str,
        options: &QueueOptions,
        convert: &mut dyn FnMut(ToMigrate) -> Result<Migrated>,
    ) -> Result<u64> {
        self.local.migrate(name, options, convert)
    }
}
