//! The backend whose engine runs in this process.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::interface::Backend;
use super::watches::{Probe, Watches};
use crate::engine::jobs::{
    batches, bulk, by_id, channel, history, listing, owners, pools, push, queues, schedules, settle, signals,
    steps, take, watch,
};
use crate::engine::lifecycle::OpenEngine;
use crate::engine::runtime::engine::Engine;
use crate::maintenance::{backup, export, import, migrate, verify};
use crate::model::{
    Ack, BatchChange, BatchId, BatchStatus, BulkChange, Caller, Changed, Clock, Cursor, Durability, Encoded,
    Event, GroupChange, GroupRule, GroupStatus, HistoryRequest, Job, JobChange, JobId, Latency, LeaseToken,
    LostClaims, Migrated, NewJob, PageRequest, PayloadId, PoolEnd, PoolId, PoolSource, PoolStanding,
    PoolTake, Prerequisite, Probed, Progress, PushResults, QueueId, QueueInfo, QueueOptions, QueueSettings,
    QueueSignal, QueueStatus, Result, Ring, Sample, Schedule, ScheduleInfo, SendMode, SendOutcome, SessionId,
    SettingChange, Settlement, Shape, SizeLimits, State, Stats, StoreConfig, TakeOutcome, TakeRequest,
    TakenJobs, ToMigrate, Topic, UniqueKey, Verified, Wait,
};

/// Clones share one store.
#[derive(Clone)]
pub(crate) struct Local {
    engine: Engine,
    #[cfg(feature = "async")]
    prompt: Option<Arc<Self>>,
    open: Arc<OpenEngine>,
    watches: Arc<Watches>,
}

impl Local {
    pub fn open(
        path: &Path,
        config: &StoreConfig,
        living_sessions: impl FnOnce() -> Result<Vec<SessionId>>,
    ) -> Result<Self> {
        let open = Arc::new(OpenEngine::open(path, config, living_sessions)?);
        let engine = Engine::clone(&open);
        let watches =
            Watches::new(engine.clock.clone(), Arc::new(engine.clone()), crossbeam_channel::unbounded());
        Ok(Self {
            engine,
            #[cfg(feature = "async")]
            prompt: None,
            open,
            watches,
        })
    }

    pub fn acting_for(&self, caller: Caller) -> Self {
        let mut local = self.clone();
        local.engine.caller = caller;
        local
    }

    #[cfg(unix)]
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// For one call of a session. An owner that has chosen `PowerLoss` has chosen it for all.
    #[cfg(unix)]
    pub fn for_request(&self, request: Option<crate::model::RequestId>, durability: Durability) -> Self {
        let is_imposed = self.open.caller.durability == Durability::PowerLoss;
        let durability = if is_imposed { Durability::PowerLoss } else { durability };
        self.acting_for(Caller { request, durability, ..self.engine.caller })
    }
}

impl Probe for Engine {
    /// After an error it holds, so that each waiter meets the error in its own call.
    fn probe(&self, topic: Topic, bells: &Sender<Ring>) -> Probed {
        watch::probe(self, topic, Some(bells)).unwrap_or(Probed::Holds)
    }

    fn forget(&self, topic: Topic) {
        watch::forget(self, topic);
    }
}

impl Backend for Local {
    fn path(&self) -> &Path {
        self.engine.database.path()
    }

    fn with_durability(self: Arc<Self>, durability: Durability) -> Arc<dyn Backend> {
        let caller = Caller { durability, ..self.engine.caller };
        Arc::new(Self {
            #[cfg(feature = "async")]
            prompt: (durability < Durability::PowerLoss)
                .then(|| Arc::new(self.acting_for(Caller { is_prompt: true, ..caller }))),
            ..self.acting_for(caller)
        })
    }

    #[cfg(feature = "async")]
    fn is_remote(&self) -> bool {
        false
    }

    fn size_limits(&self) -> SizeLimits {
        self.engine.size_limits
    }

    fn clock(&self) -> &Clock {
        &self.engine.clock
    }

    fn is_live(&self) -> bool {
        self.engine.database.lock().live().is_ok()
    }

    fn events(&self, capacity: usize) -> Receiver<Event> {
        self.engine
            .in_memory(|_, state| state.events.listen(capacity))
            .unwrap_or_else(|| crossbeam_channel::bounded(1).1)
    }

    fn sync(&self) -> Result<()> {
        self.engine.database.sync()
    }

    #[cfg(feature = "async")]
    fn sync_accepted(&self) -> Result<()> {
        self.engine.database.sync_commits()
    }

    fn close(&self) -> Result<()> {
        let closed = self.open.close();
        self.watches.close();
        closed
    }

    fn open_queue(&self, name: &str, options: &QueueOptions) -> Result<QueueInfo> {
        // A queue without options is made again by whoever asks for it next.
        if *options == QueueOptions::new() {
            return queues::open(&self.engine, name, options);
        }
        self.engine.accept(|engine| queues::open(engine, name, options))
    }

    fn find_queue(&self, name: &str) -> Result<Option<QueueInfo>> {
        queues::find(&self.engine, name)
    }

    fn queues(&self) -> Result<Vec<QueueInfo>> {
        queues::list(&self.engine)
    }

    fn delete_queue(&self, name: &str) -> Result<bool> {
        self.engine.accept(|engine| queues::delete(engine, name))
    }

    fn settings(&self, queue: QueueId) -> Result<QueueSettings> {
        queues::settings(&self.engine, queue)
    }

    fn group_rule(&self, queue: QueueId, group: &str) -> Result<GroupRule> {
        queues::group_rule(&self.engine, queue, group)
    }

    fn newest_shape(&self, queue: QueueId) -> Result<Option<Arc<Shape>>> {
        queues::newest_shape(&self.engine, queue)
    }

    fn change_setting(&self, queue: QueueId, change: SettingChange) -> Result<()> {
        self.engine.accept(|engine| queues::change_setting(engine, queue, change))
    }

    fn change_group(&self, queue: QueueId, group: &str, change: GroupChange) -> Result<()> {
        self.engine
            .accept(|engine| queues::change_group_rule(engine, queue, group, |rule| change.apply(rule)))
    }

    fn set_bound(&self, queue: QueueId, max: usize) -> Result<()> {
        signals::set_bound(&self.engine, queue, max)
    }

    fn signal(&self, queue: QueueId, signal: QueueSignal) {
        signals::signal(&self.engine, queue, signal)
    }

    fn close_when_finished(&self, queues: &[QueueId]) -> Result<()> {
        signals::close_when_finished(&self.engine, queues)
    }

    fn status(&self, queue: QueueId) -> QueueStatus {
        listing::status(&self.engine, queue)
    }

    fn stats(&self, queue: QueueId) -> Result<Stats> {
        listing::stats(&self.engine, queue)
    }

    fn all_stats(&self) -> Result<Vec<Stats>> {
        listing::all_stats(&self.engine)
    }

    fn holds(&self, topic: Topic) -> Result<bool> {
        Ok(watch::probe(&self.engine, topic, None)? == Probed::Holds)
    }

    fn watches(&self) -> &Arc<Watches> {
        &self.watches
    }

    #[cfg(feature = "async")]
    fn prompt(&self) -> Option<&dyn Backend> {
        self.prompt.as_deref().map(|prompt| prompt as &dyn Backend)
    }

    fn commit(&self, jobs: &[NewJob], acks: &[Ack], wait: Wait) -> Result<PushResults> {
        let mut results = PushResults::new();
        // If a power cut takes an ack, its job runs again and makes its pushes again.
        self.engine
            .accept_if(acks.is_empty(), |engine| push::commit(engine, jobs, acks, wait, &mut results))?;
        Ok(results)
    }

    fn push(&self, job: &NewJob, wait: Wait) -> Result<JobId> {
        self.engine.accept(|engine| match push::push_at_once(engine, job, wait, false)? {
            Some(id) => Ok(id),
            None => {
                let mut results = PushResults::new();
                push::commit(engine, std::slice::from_ref(job), &[], wait, &mut results)
                    .map(|()| results[0].id())
            }
        })
    }

    fn ack(&self, claim: LeaseToken) -> Result<()> {
        push::ack(&self.engine, claim)
    }

    fn send(&self, job: &NewJob, mode: SendMode) -> Result<SendOutcome> {
        channel::send(&self.engine, job, mode)
    }

    fn hand_over(&self, queue: QueueId, message: JobId, wait: Wait) -> Result<SendOutcome> {
        channel::hand_over(&self.engine, queue, message, wait)
    }

    fn take(&self, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>> {
        let mut jobs = TakenJobs::new();
        Ok(self.take_into(&request, &mut jobs)?.map(|()| jobs))
    }

    fn take_into(&self, request: &TakeRequest, jobs: &mut TakenJobs) -> Result<TakeOutcome<()>> {
        take::take(&self.engine, request, jobs)
    }

    fn pop_peeked(&self, queue: QueueId, peeked: PayloadId) -> Result<bool> {
        take::pop_peeked(&self.engine, queue, peeked)
    }

    fn peek(&self, queue: QueueId) -> Option<(PayloadId, Encoded)> {
        take::peek(&self.engine, queue)
    }

    fn settle(&self, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims> {
        settle::settle(&self.engine, claims)
    }

    fn extend(&self, claims: &[LeaseToken], duration: Duration) -> Result<LostClaims> {
        settle::extend(&self.engine, claims, duration)
    }

    fn confirm(&self, claims: &[LeaseToken]) -> Result<()> {
        settle::confirm(&self.engine, claims)
    }

    fn report_progress(&self, claim: LeaseToken, progress: Progress) -> Result<()> {
        settle::report_progress(&self.engine, claim, progress)
    }

    fn is_held(&self, claim: LeaseToken) -> bool {
        settle::is_held(&self.engine, claim)
    }

    fn add_pool(&self, id: PoolId, sources: &[PoolSource]) -> Result<()> {
        pools::add(
            &self.engine,
            &PoolStanding { id, sources: sources.to_vec(), busy: Vec::new(), ends_when_finished: false },
        )
    }

    fn take_for_pool(&self, pool: PoolId, done: &[QueueId], max: usize, wait: Wait) -> Result<PoolTake> {
        pools::take_for(&self.engine, pool, done, max, wait)
    }

    fn end_pool(&self, pool: PoolId, when: PoolEnd) {
        pools::end(&self.engine, pool, when)
    }

    fn job(&self, id: JobId) -> Result<Option<Job>> {
        by_id::get(&self.engine, id)
    }

    fn wait_for_job(&self, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        by_id::wait_for(&self.engine, id, timeout)
    }

    fn change_job(&self, id: JobId, change: &JobChange) -> Result<Changed> {
        self.engine.accept(|engine| by_id::change(engine, id, change))
    }

    fn change_all(&self, queue: QueueId, change: BulkChange) -> Result<Changed> {
        self.engine.accept(|engine| bulk::change_all(engine, queue, change))
    }

    fn page(&self, queue: QueueId, request: PageRequest) -> Result<Vec<Job>> {
        listing::page(&self.engine, queue, request)
    }

    fn change_listed(&self, queue: QueueId, jobs: &[Cursor], change: &JobChange) -> Result<Changed> {
        self.engine.accept(|engine| by_id::change_listed(engine, queue, jobs, change))
    }

    fn run_schedule(&self, queue: QueueId, name: &str) -> Result<Option<JobId>> {
        self.engine.accept(|engine| schedules::run_now(engine, queue, name))
    }

    fn history(&self, request: HistoryRequest) -> Result<Vec<Sample>> {
        history::history(&self.engine, request)
    }

    fn latency(&self, queue: QueueId) -> Result<Latency> {
        history::latency(&self.engine, queue)
    }

    fn groups(&self, queue: QueueId, max: usize) -> Result<Vec<GroupStatus>> {
        listing::groups(&self.engine, queue, max)
    }

    fn dependents(&self, of: JobId, max: usize) -> Result<Vec<JobId>> {
        steps::dependents(&self.engine, of, max)
    }

    fn schedule_payload(&self, queue: QueueId, name: &str) -> Result<Option<Encoded>> {
        schedules::payload(&self.engine, queue, name)
    }

    fn step_names(&self, job: JobId) -> Result<Vec<String>> {
        steps::names(&self.engine, job)
    }

    fn key_holder(&self, queue: QueueId, key: &UniqueKey) -> Result<Option<JobId>> {
        queues::key_holder(&self.engine, queue, key)
    }

    fn forget_key(&self, queue: QueueId, key: &UniqueKey) -> Result<bool> {
        self.engine.accept(|engine| queues::forget_key(engine, queue, key))
    }

    fn set_schedule(&self, name: &str, schedule: &Schedule, job: &NewJob) -> Result<()> {
        self.engine.accept(|engine| schedules::set(engine, name, schedule, job))
    }

    fn remove_schedule(&self, queue: QueueId, name: &str) -> Result<bool> {
        self.engine.accept(|engine| schedules::remove(engine, queue, name))
    }

    fn schedules(&self, queue: QueueId) -> Result<Vec<ScheduleInfo>> {
        schedules::list(&self.engine, queue)
    }

    fn open_batch(&self, name: &str) -> Result<BatchId> {
        self.engine.accept(|engine| batches::open(engine, name))
    }

    fn find_batch(&self, name: &str) -> Result<Option<BatchId>> {
        batches::find(&self.engine, name)
    }

    fn batches(&self) -> Result<Vec<BatchStatus>> {
        batches::list(&self.engine)
    }

    fn wait_for_batch(&self, batch: BatchId, timeout: Duration) -> Result<BatchStatus> {
        if timeout.is_zero() {
            batches::status(&self.engine, batch)
        } else {
            batches::wait(&self.engine, batch, timeout)
        }
    }

    fn change_batch(&self, batch: BatchId, change: BatchChange) -> Result<Changed> {
        self.engine.accept(|engine| batches::change(engine, batch, change))
    }

    fn members(
        &self,
        batch: BatchId,
        state: Option<State>,
        after: Option<JobId>,
    ) -> Result<(Vec<Job>, Option<JobId>)> {
        batches::page(&self.engine, batch, state, after)
    }

    fn prerequisites(&self, job: JobId, after: Option<Prerequisite>) -> Result<Vec<Prerequisite>> {
        steps::prerequisites(&self.engine, job, after)
    }

    fn load_step(&self, job: JobId, name: &str) -> Result<Option<Encoded>> {
        steps::load(&self.engine, job, name)
    }

    fn save_step(&self, claim: LeaseToken, name: &str, result: &Encoded) -> Result<()> {
        self.engine.accept(|engine| steps::save(engine, claim, name, result))
    }

    fn verify(&self) -> Result<Verified> {
        verify::verify(&self.engine)
    }

    fn compact(&self) -> Result<()> {
        owners::sweep_before(&self.engine, || self.engine.database.compact())
    }

    fn disk_bytes(&self) -> Result<u64> {
        self.engine.database.disk_bytes()
    }

    fn backup(&self, path: &Path) -> Result<()> {
        backup::backup(&self.engine, path)
    }

    fn export(&self, out: &mut dyn Write) -> Result<()> {
        export::export(&self.engine, out)
    }

    fn import(&self, input: &mut dyn BufRead) -> Result<u64> {
        self.engine.accept(|engine| import::import(engine, input))
    }

    fn migrate(
        &self,
        name: &str,
        options: &QueueOptions,
        convert: &mut dyn FnMut(ToMigrate) -> Result<Migrated>,
    ) -> Result<u64> {
        self.engine.accept(|engine| migrate::migrate(engine, name, options, convert))
    }
}
