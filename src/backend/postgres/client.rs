//! The backend's calls, with their waiting. The server holds nothing for a caller that waits.

use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, SendError};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;

use super::background;
use super::calls::claims::claim_rows;
use super::calls::commits::step_encoding;
use super::calls::export::Transaction;
use super::link::address::Address;
use super::link::call::call;
use super::link::connections::{Connection, NO_SLOT};
use super::link::failure::Failure;
use super::link::rows::{RuleRow, Text};
use super::link::schema;
use super::remote::{Form, Remote};
use crate::backend::interface::Backend;
use crate::backend::time_limit::TimeLimit;
use crate::backend::watches::Watches;
use crate::maintenance::{backup, export};
use crate::model::{
    Ack, BatchChange, BatchId, BatchStatus, BulkChange, Changed, Clock, ClockListener, Condition, Cursor,
    Durability, Encoded, Error, Event, GroupChange, GroupRule, GroupStatus, HistoryRequest, Job, JobChange,
    JobId, Latency, LeaseToken, LostClaims, Migrated, NewJob, PageRequest, PoolEnd, PoolId, PoolSource,
    PoolTake, Prerequisite, Progress, PushResults, QueueId, QueueInfo, QueueOptions, QueueSettings,
    QueueSignal, QueueStatus, Result, Ring, Sample, Schedule, ScheduleInfo, SendMode, SendOutcome,
    SettingChange, Settlement, Shape, SizeLimits, State, Stats, StoreConfig, TakeOutcome, TakeRequest,
    TakenJobs, ToMigrate, Topic, UniqueKey, Verified, Wait,
};

/// How long opening and closing wait for an answer. No heartbeat tells them whether the server is only slow.
const TIME_ALONE: Duration = Duration::from_secs(15);

pub(crate) struct PostgresClient {
    remote: Arc<Remote>,
    canonical_name: PathBuf,
    watches: Arc<Watches>,
    /// Locked for the whole of a close, so that a second caller returns only when it is done.
    closing: Mutex<()>,
}

impl PostgresClient {
    pub fn connect(url: &str, config: &StoreConfig) -> Result<Self> {
        config.size_limits.check()?;
        let remote = Arc::new(Remote::new(Address::parse(url)?, config)?);
        let mut connection = Connection::new(&remote.dialer, NO_SLOT);
        connection.until = Some(Instant::now() + TIME_ALONE);
        schema::prepare(&mut connection, &remote.dialer.address, config)?;
        remote.heartbeat(&mut connection).map_err(|failure| failure.into_error(remote.path()))?;
        let canonical_name = Self::look_around(&remote, &mut connection)
            .map_err(|failure| failure.into_error(remote.path()))?;
        connection.until = None;
        remote.firing.since.get_or_init(|| remote.clock.wall());
        if let Clock::Manual(clock) = &remote.clock {
            clock.add_listener(Arc::downgrade(&remote) as Weak<dyn ClockListener>);
        }
        let watches = Watches::new(remote.clock.clone(), remote.clone(), remote.waking.rings.clone());
        let client = Self { remote, canonical_name, watches, closing: Mutex::default() };
        background::start(&client.remote, connection).inspect_err(|_| _ = client.close())?;
        Ok(client)
    }

    /// Returns the store's canonical name. A process may end before its first upkeep, so it looks for dead sessions here.
    fn look_around(remote: &Remote, connection: &mut Connection) -> Result<PathBuf, Failure> {
        match (!remote.read_only)
            .then(|| remote.ask::<IgnoredAny>(connection, &call!("reap_sessions"), Form::Upkeep))
        {
            None | Some(Ok(_) | Err(Failure::Refused(Error::Importing))) => {}
            Some(Err(failure)) => return Err(failure),
        }
        remote.ask(connection, &call!("canonical_name"), Form::Read)
    }

    /// A failure would give the claims up, so the call gets a thread that can be left behind.
    fn settle_until(&self, claims: &[(LeaseToken, Settlement)], cutoff: Instant) -> Result<LostClaims> {
        self.remote.check_open()?;
        let claims = Vec::from_iter(claims.iter().map(|(token, settlement)| (*token, settlement.owned())));
        let (remote, (answer_tx, answer_rx)) = (self.remote.clone(), crossbeam_channel::bounded(0));
        let settle = move || {
            let claims =
                Vec::from_iter(claims.iter().map(|(token, settlement)| (*token, settlement.borrowed())));
            if let Err(SendError(Err(error))) = answer_tx.send(remote.settle(&claims)) {
                error.report("a job that was popped may come again");
            }
        };
        std::thread::Builder::new()
            .name("sledq-overdue".to_owned())
            .spawn(settle)
            .map_err(Error::no_thread)?;
        answer_rx.recv_deadline(cutoff).unwrap_or_else(|_| {
            TimeLimit::spend_grace();
            Ok(LostClaims::default())
        })
    }

    /// Releases this session's claims, and leaves the store tidy for whoever comes next.
    fn leave(&self, connection: &mut Connection) -> Result<(), Failure> {
        let remote = &self.remote;
        connection.until = Some(Instant::now() + TIME_ALONE);
        if remote.dialer.health.is_silent() {
            return Err(Failure::silence());
        } else if remote.session.wants_events() {
            remote.tidy_on(connection).and_then(|()| remote.deliver_events_on(connection))?;
        } else if remote.read_only {
            return Ok(());
        }
        remote.ask::<IgnoredAny>(connection, &call!("leave_store"), Form::Read)?;
        match remote.tidy_on(connection) {
            Err(Failure::Refused(Error::Importing)) => {}
            tidied => tidied?,
        }
        remote.spread_news(connection);
        remote.announce(connection)
    }
}

/// For calls that `Remote` has under the same name.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $answer:ty;)*) => {$(
        fn $name(&self, $($argument: $type),*) -> Result<$answer> {
            self.remote.$name($($argument),*)
        }
    )*};
}

impl Backend for PostgresClient {
    forward! {
        fn open_queue(name: &str, options: &QueueOptions) -> QueueInfo;
        fn find_queue(name: &str) -> Option<QueueInfo>;
        fn queues() -> Vec<QueueInfo>;
        fn delete_queue(name: &str) -> bool;
        fn change_group(queue: QueueId, group: &str, change: GroupChange) -> ();
        fn set_bound(queue: QueueId, max: usize) -> ();
        fn close_when_finished(queues: &[QueueId]) -> ();
        fn history(request: HistoryRequest) -> Vec<Sample>;
        fn groups(queue: QueueId, max: usize) -> Vec<GroupStatus>;
        fn add_pool(pool: PoolId, sources: &[PoolSource]) -> ();
        fn job(id: JobId) -> Option<Job>;
        fn change_job(id: JobId, change: &JobChange) -> Changed;
        fn change_all(queue: QueueId, change: BulkChange) -> Changed;
        fn page(queue: QueueId, request: PageRequest) -> Vec<Job>;
        fn change_listed(queue: QueueId, jobs: &[Cursor], change: &JobChange) -> Changed;
        fn set_schedule(name: &str, schedule: &Schedule, job: &NewJob) -> ();
        fn schedules(queue: QueueId) -> Vec<ScheduleInfo>;
        fn schedule_payload(queue: QueueId, name: &str) -> Option<Encoded>;
        fn open_batch(name: &str) -> BatchId;
        fn find_batch(name: &str) -> Option<BatchId>;
        fn batches() -> Vec<BatchStatus>;
        fn change_batch(batch: BatchId, change: BatchChange) -> Changed;
        fn prerequisites(job: JobId, after: Option<Prerequisite>) -> Vec<Prerequisite>;
        fn verify() -> Verified;
        fn import(input: &mut dyn BufRead) -> u64;
        fn migrate(name: &str, options: &QueueOptions, convert: &mut dyn FnMut(ToMigrate) -> Result<Migrated>) -> u64;
    }

    fn path(&self) -> &Path {
        self.remote.path()
    }

    fn canonical_name(&self) -> &Path {
        &self.canonical_name
    }

    /// The server syncs every commit.
    fn with_durability(self: Arc<Self>, _: Durability) -> Arc<dyn Backend> {
        self
    }

    fn size_limits(&self) -> SizeLimits {
        self.remote.size_limits
    }

    fn clock(&self) -> &Clock {
        &self.remote.clock
    }

    fn is_live(&self) -> bool {
        self.remote.check_open().is_ok()
    }

    fn events(&self, capacity: usize) -> Receiver<Event> {
        self.remote.listen_to_events(capacity)
    }

    /// Every call has been synced by the time it returns.
    fn sync(&self) -> Result<()> {
        self.remote.check_open()
    }

    fn close(&self) -> Result<()> {
        let (remote, _closing) = (&self.remote, self.closing.lock());
        if !self.is_live() {
            return Ok(());
        }
        let mut connections = remote.refuse_calls();
        let mut spare = Connection::new(&remote.dialer, NO_SLOT);
        let connection = connections.first_mut().map_or(&mut spare, |lent| lent);
        // The connection may be from before a restart of the server.
        let left = self.leave(connection).or_else(|_| self.leave(connection));
        connections.iter_mut().for_each(|connection| connection.hang_up());
        remote.waking.heartbeat.ring();
        remote.waking.upkeep.ring();
        remote.session.end_events();
        self.watches.close();
        left.map_err(|failure| failure.into_error(remote.path()))
    }

    fn settings(&self, queue: QueueId) -> Result<QueueSettings> {
        Ok(self.remote.definition(queue)?.settings.clone())
    }

    fn group_rule(&self, queue: QueueId, group: &str) -> Result<GroupRule> {
        let rule = self.remote.read::<Option<RuleRow>>(call!("group_rule", queue, group.as_bytes()))?;
        Ok(rule.map_or_else(|| GroupRule { name: group.into(), ..GroupRule::default() }, Into::into))
    }

    fn newest_shape(&self, queue: QueueId) -> Result<Option<Arc<Shape>>> {
        Ok(self.remote.definition(queue)?.shapes.newest_pushed().map(|(_, shape)| shape.clone()))
    }

    fn change_setting(&self, queue: QueueId, change: SettingChange) -> Result<()> {
        let apply = |stored: &QueueSettings| {
            let mut settings = stored.clone();
            change.apply(&mut settings);
            Ok(settings)
        };
        self.remote.change_settings(queue, apply).map(drop)
    }

    fn signal(&self, queue: QueueId, signal: QueueSignal) {
        match self.remote.signal(queue, signal) {
            // A commit that waits for room in one queue may also push to this one.
            Ok(()) if matches!(signal, QueueSignal::Stop | QueueSignal::Close) => {
                self.watches.ring(Ring::All)
            }
            Ok(()) | Err(Error::StoreClosed) => {}
            Err(error) => error.report("telling the server about a queue"),
        }
    }

    fn status(&self, queue: QueueId) -> QueueStatus {
        match self.remote.status(queue) {
            Err(Error::QueueDeleted | Error::StoreClosed | Error::Forked) => QueueStatus::gone(),
            asked => self.remote.session.status(queue, asked.ok()),
        }
    }

    fn stats(&self, queue: QueueId) -> Result<Stats> {
        self.remote.stats(Some(queue))?.pop().ok_or(Error::QueueDeleted)
    }

    fn all_stats(&self) -> Result<Vec<Stats>> {
        self.remote.stats(None)
    }

    fn latency(&self, queue: QueueId) -> Result<Latency> {
        self.remote.tidy()?;
        self.remote.read(call!("latency", queue))
    }

    fn dependents(&self, of: JobId, max: usize) -> Result<Vec<JobId>> {
        self.remote.read(call!("dependents", of, max.min(256)))
    }

    fn holds(&self, topic: Topic) -> Result<bool> {
        self.remote.look(topic).map(|(holds, _)| holds)
    }

    fn watches(&self) -> &Arc<Watches> {
        &self.watches
    }

    #[cfg(feature = "async")]
    fn prompt(&self) -> Option<&dyn Backend> {
        None
    }

    fn commit(&self, jobs: &[NewJob], acks: &[Ack], wait: Wait) -> Result<PushResults> {
        self.watches.block_until(wait, |_| None, |turn| self.remote.commit(jobs, acks, turn))
    }

    fn send(&self, job: &NewJob, mode: SendMode) -> Result<SendOutcome> {
        let wait = if let SendMode::Buffered(wait) = mode { wait } else { Wait::Never };
        // Only this process's receivers are known to be waiting.
        let has_idle_receiver = || {
            let waiting = self.watches.num_awaiting(Topic::Queue(job.queue, Condition::Message)) as u64;
            self.remote.status(job.queue).map(|status| waiting > status.counts.ready)
        };
        let send = |turn| match self.remote.outlook(job.queue)?.has_receivers {
            false => Ok(SendOutcome::Disconnected),
            true if mode == SendMode::TryRendezvous && !has_idle_receiver()? => {
                Ok(SendOutcome::NobodyWaiting)
            }
            true => {
                Ok(SendOutcome::Stored(self.remote.commit(std::slice::from_ref(job), &[], turn)?[0].id()))
            }
        };
        self.watches.block_until(wait, |_| None, send)
    }

    fn hand_over(&self, queue: QueueId, message: JobId, wait: Wait) -> Result<SendOutcome> {
        let awaits = |sent: &SendOutcome| {
            (*sent == SendOutcome::NobodyWaiting).then_some(Topic::Handover(queue, message))
        };
        let ask = |wait: Wait| {
            self.remote.check_open()?;
            let is_stopped = self.remote.session.is_stopped(queue);
            Ok(
                match &*self.remote.write::<String>(call!(
                    "hand_over",
                    queue,
                    message,
                    is_stopped || !wait.is_patient()
                ))? {
                    "received" => SendOutcome::Stored(message),
                    "waiting" if !is_stopped => SendOutcome::NobodyWaiting,
                    _ => SendOutcome::Disconnected,
                },
            )
        };
        match self.watches.block_until(wait, awaits, ask)? {
            SendOutcome::NobodyWaiting if matches!(wait, Wait::For(_)) => ask(Wait::Never),
            sent => Ok(sent),
        }
    }

    fn take(&self, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>> {
        // First, so that a kill between the two commits repeats one message and not two.
        request.confirms.map(|message| self.settle(&[(message, Settlement::Pop)])).transpose()?;
        let awaits = |taken: &TakeOutcome<_>| matches!(taken, TakeOutcome::Nothing).then(|| request.topic());
        self.watches.block_until(request.wait, awaits, |_| self.remote.take(request))
    }

    fn settle(&self, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims> {
        TimeLimit::cutoff()
            .map_or_else(|| self.remote.settle(claims), |cutoff| self.settle_until(claims, cutoff))
    }

    fn extend(&self, claims: &[LeaseToken], duration: Duration) -> Result<LostClaims> {
        self.remote.write(call!("extend", claim_rows(claims), duration)).map(LostClaims)
    }

    fn confirm(&self, claims: &[LeaseToken]) -> Result<()> {
        self.remote.run(call!("confirm", claim_rows(claims)))
    }

    fn report_progress(&self, claim: LeaseToken, progress: Progress) -> Result<()> {
        self.remote.run(call!("report_progress", claim.queue, claim.id, claim.lease, json!(progress)))
    }

    fn is_held(&self, claim: LeaseToken) -> bool {
        let _limit = TimeLimit::brief();
        self.holds(Topic::Lost(claim)).map_or_else(|error| !error.is_job_gone(), |is_lost| !is_lost)
    }

    fn take_for_pool(&self, pool: PoolId, mut done: &[QueueId], max: usize, wait: Wait) -> Result<PoolTake> {
        let awaits = |taken: &PoolTake| matches!(taken, PoolTake::Nothing).then_some(Topic::Pool(pool));
        self.watches
            .block_until(wait, awaits, |_| self.remote.take_for_pool(pool, std::mem::take(&mut done), max))
    }

    fn end_pool(&self, pool: PoolId, when: PoolEnd) {
        if self.is_live() {
            self.remote.end_pool(pool, when);
            self.watches.ring(Ring::Check(Topic::Pool(pool)));
        }
    }

    fn wait_for_job(&self, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        let finished = |_| {
            Ok(Some(self.job(id)?.ok_or(Error::NoSuchJob { id })?).filter(|job| job.state().is_finished()))
        };
        self.watches.block_until(
            Wait::For(timeout),
            |job: &Option<Job>| job.is_none().then_some(Topic::End(id)),
            finished,
        )
    }

    fn key_holder(&self, queue: QueueId, key: &UniqueKey) -> Result<Option<JobId>> {
        self.remote.read(call!("holder_of_key", queue, key.text().as_bytes()))
    }

    fn forget_key(&self, queue: QueueId, key: &UniqueKey) -> Result<bool> {
        self.remote.write(call!("forget_key", queue, key.text().as_bytes()))
    }

    fn remove_schedule(&self, queue: QueueId, name: &str) -> Result<bool> {
        self.remote.write(call!("remove_schedule", queue, name.as_bytes()))
    }

    fn run_schedule(&self, queue: QueueId, name: &str) -> Result<Option<JobId>> {
        self.remote.write(call!("run_schedule", queue, name.as_bytes()))
    }

    fn wait_for_batch(&self, batch: BatchId, timeout: Duration) -> Result<BatchStatus> {
        let awaits = |status: &BatchStatus| (!status.is_finished()).then_some(Topic::End(JobId(batch.0)));
        self.watches.block_until(Wait::For(timeout), awaits, |_| self.remote.batch_status(batch))
    }

    fn members(
        &self,
        batch: BatchId,
        state: Option<State>,
        after: Option<JobId>,
    ) -> Result<(Vec<Job>, Option<JobId>)> {
        let jobs = self.remote.jobs_of(call!("members", batch, state, after.unwrap_or(JobId(0))))?;
        let last = jobs.last().map(Job::id);
        Ok((jobs, last))
    }

    fn load_step(&self, job: JobId, name: &str) -> Result<Option<Encoded>> {
        let step = self.remote.read::<Option<_>>(call!("load_step", job, name.as_bytes()))?;
        step.map(|step| self.remote.step_result(&step)).transpose()
    }

    fn step_names(&self, job: JobId) -> Result<Vec<String>> {
        Ok(self.remote.read::<Vec<Text>>(call!("step_names", job))?.into_iter().map(|name| name.0).collect())
    }

    fn save_step(&self, claim: LeaseToken, name: &str, result: &Encoded) -> Result<()> {
        let encoding = step_encoding(&result.encoding);
        self.remote.run(call!(
            "save_step",
            claim.queue,
            claim.id,
            claim.lease,
            name.as_bytes(),
            encoding,
            &*result.bytes
        ))
    }

    fn compact(&self) -> Result<()> {
        self.remote.tidy().and_then(|()| self.remote.vacuum())
    }

    fn disk_bytes(&self) -> Result<u64> {
        self.remote.read(call!("disk_bytes"))
    }

    fn backup(&self, path: &Path) -> Result<()> {
        let mut snapshot = Transaction::snapshot(&self.remote)?;
        backup::of_pieces(self.path(), path, snapshot.ask(call!("next_id"))?, |show| {
            snapshot.for_each_piece(show)
        })
    }

    fn export(&self, out: &mut dyn Write) -> Result<()> {
        let mut snapshot = Transaction::snapshot(&self.remote)?;
        export::of_pieces(out, snapshot.ask(call!("next_id"))?, |show| snapshot.for_each_piece(show))
    }
}
