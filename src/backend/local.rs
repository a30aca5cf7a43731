//! The backend whose engine runs in this process.

use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;

use super::interface::Backend;
use crate::engine::jobs::{
    batches, bulk, by_id, channel, listing, owners, pools, push, queues, schedules, settle, steps, take,
    watch,
};
use crate::engine::lifecycle::OpenEngine;
use crate::maintenance::{backup, export, import, migrate, verify};
use crate::model::{
    Ack, BatchChange, BatchId, BatchStatus, BulkChange, Clock, Condition, Cursor, Encoded, Event,
    GroupChange, GroupRule, Job, JobChange, JobId, LeaseToken, LostClaims, Migrated, NewJob, PoolEnd, PoolId,
    PoolSource, PoolTake, Prerequisite, Progress, PushResults, QueueId, QueueInfo, QueueOptions,
    QueueSettings, QueueSignal, QueueStatus, Result, Schedule, ScheduleInfo, SendMode, SendOutcome,
    SettingChange, Settlement, Shape, SizeLimits, State, Stats, StoreConfig, TakeOutcome, TakeRequest,
    TakenJob, TakenJobs, ToMigrate, UniqueKey, Verified, Wait,
};

pub(super) struct Local(OpenEngine);

impl Local {
    pub fn open(path: &Path, config: &StoreConfig) -> Result<Self> {
        OpenEngine::open(path, config).map(Self)
    }
}

impl Backend for Local {
    fn path(&self) -> &Path {
        self.0.database.path()
    }

    fn size_limits(&self) -> SizeLimits {
        self.0.size_limits
    }

    fn clock(&self) -> &Clock {
        &self.0.clock
    }

    fn is_live(&self) -> bool {
        self.0.database.lock().live().is_ok()
    }

    fn events(&self, capacity: usize) -> Receiver<Event> {
        self.0
            .in_memory(|_, state| state.events.listen(capacity))
            .unwrap_or_else(|| crossbeam_channel::bounded(1).1)
    }

    fn sync(&self) -> Result<()> {
        self.0.database.sync()
    }

    fn close(&self) -> Result<()> {
        self.0.close()
    }

    fn open_queue(&self, name: &str, options: &QueueOptions) -> Result<QueueInfo> {
        queues::open(&self.0, name, options)
    }

    fn find_queue(&self, name: &str) -> Result<Option<QueueInfo>> {
        queues::find(&self.0, name)
    }

    fn queues(&self) -> Result<Vec<QueueInfo>> {
        queues::list(&self.0)
    }

    fn delete_queue(&self, name: &str) -> Result<bool> {
        queues::delete(&self.0, name)
    }

    fn settings(&self, queue: QueueId) -> Result<QueueSettings> {
        queues::settings(&self.0, queue)
    }

    fn group_rule(&self, queue: QueueId, group: &str) -> Result<GroupRule> {
        queues::group_rule(&self.0, queue, group)
    }

    fn newest_shape(&self, queue: QueueId) -> Result<Option<Arc<Shape>>> {
        queues::newest_shape(&self.0, queue)
    }

    fn change_setting(&self, queue: QueueId, change: SettingChange) -> Result<()> {
        queues::change_setting(&self.0, queue, change)
    }

    fn change_group(&self, queue: QueueId, group: &str, change: GroupChange) -> Result<()> {
        queues::change_group_rule(&self.0, queue, group, |rule| change.apply(rule))
    }

    fn set_bound(&self, queue: QueueId, max: usize) -> Result<()> {
        queues::set_bound(&self.0, queue, max)
    }

    fn signal(&self, queue: QueueId, signal: QueueSignal) {
        queues::signal(&self.0, queue, signal)
    }

    fn close_when_finished(&self, names: &[&str]) -> Result<()> {
        queues::close_when_finished(&self.0, names)
    }

    fn status(&self, queue: QueueId) -> QueueStatus {
        listing::status(&self.0, queue)
    }

    fn stats(&self, queue: QueueId) -> Result<Stats> {
        listing::stats(&self.0, queue)
    }

    fn all_stats(&self) -> Result<Vec<Stats>> {
        listing::all_stats(&self.0)
    }

    fn wait_until(&self, queue: QueueId, condition: Condition, wait: Wait) -> Result<()> {
        watch::wait_until(&self.0, queue, condition, wait)
    }

    fn commit(&self, jobs: &[NewJob], acks: &[Ack], wait: Wait) -> Result<PushResults> {
        push::commit(&self.0, jobs, acks, wait)
    }

    fn send(&self, job: &NewJob, mode: SendMode) -> Result<SendOutcome> {
        channel::send(&self.0, job, mode)
    }

    fn take(&self, request: TakeRequest) -> Result<TakeOutcome<TakenJobs>> {
        take::take(&self.0, request)
    }

    fn restore_as_failed(&self, job: &TakenJob, error: &str) -> Result<()> {
        take::restore_as_failed(&self.0, job, error)
    }

    fn settle(&self, claims: &[(LeaseToken, Settlement)]) -> Result<LostClaims> {
        settle::settle(&self.0, claims)
    }

    fn extend(&self, claims: &[LeaseToken], duration: Duration) -> Result<LostClaims> {
        settle::extend(&self.0, claims, duration)
    }

    fn confirm(&self, claims: &[LeaseToken]) -> Result<()> {
        settle::confirm(&self.0, claims)
    }

    fn report_progress(&self, claim: LeaseToken, progress: Progress) -> Result<()> {
        settle::report_progress(&self.0, claim, progress)
    }

    fn is_held(&self, claim: LeaseToken) -> bool {
        settle::is_held(&self.0, claim)
    }

    fn add_pool(&self, sources: Vec<PoolSource>) -> Result<PoolId> {
        pools::add(&self.0, sources)
    }

    fn take_for_pool(&self, pool: PoolId, done: &[QueueId], max: usize) -> Result<PoolTake> {
        pools::take_for(&self.0, pool, done, max)
    }

    fn end_pool(&self, pool: PoolId, when: PoolEnd) {
        pools::end(&self.0, pool, when)
    }

    fn jobs(&self, ids: &[JobId]) -> Result<Vec<Option<Job>>> {
        ids.iter().map(|&id| by_id::get(&self.0, id)).collect()
    }

    fn wait_for_job(&self, id: JobId, timeout: Duration) -> Result<Option<Job>> {
        by_id::wait_for(&self.0, id, timeout)
    }

    fn change_jobs(&self, ids: &[JobId], change: JobChange) -> Result<Vec<bool>> {
        ids.iter().map(|&id| by_id::change(&self.0, id, change)).collect()
    }

    fn change_all(&self, queue: QueueId, change: BulkChange) -> Result<u64> {
        bulk::change_all(&self.0, queue, change)
    }

    fn page(&self, queue: QueueId, state: State, after: Option<Cursor>) -> Result<Vec<Job>> {
        listing::page(&self.0, queue, state, after)
    }

    fn key_holder(&self, queue: QueueId, key: &UniqueKey) -> Result<Option<JobId>> {
        queues::key_holder(&self.0, queue, key)
    }

    fn forget_key(&self, queue: QueueId, key: &UniqueKey) -> Result<bool> {
        queues::forget_key(&self.0, queue, key)
    }

    fn set_schedule(&self, name: &str, schedule: &Schedule, job: &NewJob) -> Result<()> {
        schedules::set(&self.0, name, schedule, job)
    }

    fn remove_schedule(&self, queue: QueueId, name: &str) -> Result<bool> {
        schedules::remove(&self.0, queue, name)
    }

    fn schedules(&self, queue: QueueId) -> Result<Vec<ScheduleInfo>> {
        schedules::list(&self.0, queue)
    }

    fn open_batch(&self, name: &str) -> Result<BatchId> {
        batches::open(&self.0, name)
    }

    fn find_batch(&self, name: &str) -> Result<Option<BatchId>> {
        batches::find(&self.0, name)
    }

    fn batches(&self) -> Result<Vec<BatchStatus>> {
        batches::list(&self.0)
    }

    fn wait_for_batch(&self, batch: BatchId, timeout: Duration) -> Result<BatchStatus> {
        if timeout.is_zero() {
            batches::status(&self.0, batch)
        } else {
            batches::wait(&self.0, batch, timeout)
        }
    }

    fn change_batch(&self, batch: BatchId, change: BatchChange) -> Result<u64> {
        batches::change(&self.0, batch, change)
    }

    fn members(
        &self,
        batch: BatchId,
        state: Option<State>,
        after: Option<JobId>,
    ) -> Result<(Vec<Job>, Option<JobId>)> {
        batches::page(&self.0, batch, state, after)
    }

    fn prerequisites(&self, job: JobId, after: Option<Prerequisite>) -> Result<Vec<Prerequisite>> {
        steps::prerequisites(&self.0, job, after)
    }

    fn load_step(&self, job: JobId, name: &str) -> Result<Option<Encoded>> {
        steps::load(&self.0, job, name)
    }

    fn save_step(&self, claim: LeaseToken, name: &str, result: &Encoded) -> Result<()> {
        steps::save(&self.0, claim, name, result)
    }

    fn verify(&self) -> Result<Verified> {
        verify::verify(&self.0)
    }

    fn compact(&self) -> Result<()> {
        owners::sweep(&self.0)?;
        self.0.database.compact()
    }

    fn disk_bytes(&self) -> Result<u64> {
        self.0.database.disk_bytes()
    }

    fn backup(&self, path: &Path) -> Result<()> {
        backup::backup(&self.0, path)
    }

    fn export(&self, out: &mut dyn Write) -> Result<()> {
        export::export(&self.0, out)
    }

    fn import(&self, input: &mut dyn BufRead) -> Result<u64> {
        import::import(&self.0, input)
    }

    fn migrate(
        &self,
        name: &str,
        options: &QueueOptions,
        convert: &mut dyn FnMut(ToMigrate) -> Result<Migrated>,
    ) -> Result<u64> {
        migrate::migrate(&self.0, name, options, convert)
    }
}
