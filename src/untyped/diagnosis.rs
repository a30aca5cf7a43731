//! Finding the cause of a standstill. Each look is bounded, so that a page can ask every few seconds.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::queue::UntypedQueue;
use super::standstill::Standstill;
use crate::flow::batch::Batch;
use crate::model::{Filter, GroupStatus, Job, Limits, Result, ScheduleInfo, Settings, State, Stats};
use crate::store::handle::Store;

const UNATTENDED_AFTER: Duration = Duration::from_secs(60);
/// A schedule fires well within this.
const OVERDUE_AFTER: Duration = Duration::from_secs(5);
/// Those that are held back are listed first.
const GROUPS_TO_LOOK_AT: usize = 64;
const MEMBERS_TO_LOOK_AT: u64 = 10_000;
/// How many jobs and batches one diagnosis follows.
const MAX_STEPS: usize = 256;

/// Each gives `None` if nothing keeps it back, or if it has nothing left to do.
impl Standstill {
    /// Of a queue as a whole. While any of its groups can go on, that the others cannot is no standstill.
    pub fn of_queue(queue: &UntypedQueue) -> Result<Option<Self>> {
        let view = QueueView::of(queue)?;
        if let Some(cause) =
            view.stopped().or(view.stats.held_up_by.map(|by| Self::HeldUp { queue: view.name(), by }))
        {
            return Ok(Some(cause));
        } else if view.stats.next_waited.is_none() {
            return Ok(None);
        }
        let mut groups = queue.groups(GROUPS_TO_LOOK_AT)?;
        groups.retain(|group| group.backlog > 0);
        let causes = groups.iter().map(|group| view.own_cause(group)).collect::<Option<Vec<_>>>();
        let is_all = groups.iter().map(|group| group.backlog).sum::<u64>() >= view.stats.counts.ready;
        match causes.and_then(|causes| causes.into_iter().next()) {
            Some(cause) if is_all => Ok(Some(cause)),
            // Groups beyond those that were looked at may be free.
            Some(cause) => Ok(view.is_idle().then_some(cause)),
            None => Ok(view.unserved()),
        }
    }

    /// Of each of these groups of `queue`. A group's own pause, budget or failed job counts even while it has no ready job.
    pub fn of_groups(queue: &UntypedQueue, groups: &[GroupStatus]) -> Result<Vec<Option<Self>>> {
        let view = QueueView::of(queue)?;
        Ok(groups.iter().map(|group| view.cause_for(group, group.backlog > 0)).collect())
    }

    /// Of a job that is ready, scheduled or waiting, or that was cancelled for a prerequisite.
    pub fn of_job(store: &Store, job: &Job) -> Result<Option<Self>> {
        Search::new(store).job(job)
    }

    /// Of a batch, or once that has succeeded, of the jobs that waited for it.
    pub fn of_batch(batch: &Batch) -> Result<Option<Self>> {
        let mut search = Search::new(&batch.store);
        if !batch.status()?.has_succeeded() {
            return search.batch(batch);
        }
        for id in batch.dependents(MAX_STEPS)? {
            let Some(job) = batch.store.job(id)? else { continue };
            if let Some(cause) = search.job(&job)?.or(failure_of(&job)) {
                return Ok(Some(cause));
            }
        }
        Ok(None)
    }

    /// Of one of `queue`'s schedules, or of the job that it pushed last.
    pub fn of_schedule(queue: &UntypedQueue, info: &ScheduleInfo) -> Result<Option<Self>> {
        let (store, name, schedule) = (queue.store(), queue.name().to_owned(), info.name().to_owned());
        let Some(next) = info.next_slot().filter(|_| info.schedule().check().is_ok()) else {
            return Ok(Some(Self::NoSlot { queue: name, schedule }));
        };
        if let Some(by) = now(store).duration_since(next).ok().filter(|by| *by >= OVERDUE_AFTER) {
            return Ok(Some(Self::Overdue { queue: name, schedule, by }));
        }
        let last = info.last_job().map(|id| store.job(id)).transpose()?.flatten();
        match last.filter(|job| !job.state().is_finished()) {
            Some(job) if info.schedule().get_skip_if_unfinished() => {
                Ok(Self::of_job(store, &job)?.or(Some(Self::AwaitsJob { job: job.id(), state: job.state() })))
            }
            Some(job) if job.state() == State::Ready => Self::of_job(store, &job),
            _ => Ok(queue.is_paused().then_some(Self::Paused { queue: name, group: None, until: None })),
        }
    }
}

fn now(store: &Store) -> SystemTime {
    store.backend().clock().wall().into()
}

fn failure_of(job: &Job) -> Option<Standstill> {
    let has_failed = matches!(job.state(), State::Failed | State::Cancelled);
    has_failed.then(|| Standstill::JobFailed { job: job.id(), state: job.state() })
}

fn is_at_limit(limits: Limits, running: u64) -> bool {
    limits.get_max_running().is_some_and(|max| running >= max.into()) || limits.is_ordered() && running > 0
}

/// What all jobs of one queue depend on.
struct QueueView {
    stats: Stats,
    settings: Settings,
    /// A pop leaves no job running, so only the history tells of it.
    was_taken_from: bool,
}

impl QueueView {
    fn of(queue: &UntypedQueue) -> Result<Self> {
        let stats = queue.stats()?;
        let has_waited = stats.counts.running == 0 && stats.next_waited >= Some(UNATTENDED_AFTER);
        let recent = if has_waited { queue.history(UNATTENDED_AFTER)? } else { Vec::new() };
        let was_taken_from = recent.iter().any(|sample| sample.done + sample.retried + sample.failed > 0);
        Ok(Self { stats, settings: queue.settings()?, was_taken_from })
    }

    fn name(&self) -> String {
        self.stats.name.clone()
    }

    /// What keeps back every job.
    fn stopped(&self) -> Option<Standstill> {
        let (queue, held_up_by) = (self.name(), self.stats.held_up_by);
        if self.settings.is_migrating() {
            Some(Standstill::Migrating { queue })
        } else if self.stats.paused {
            Some(Standstill::Paused { queue, group: None, until: None })
        } else {
            held_up_by
                .filter(|_| self.settings.limits().is_ordered())
                .map(|by| Standstill::HeldUp { queue, by })
        }
    }

    fn is_idle(&self) -> bool {
        self.stats.counts.running == 0
            && self.stats.next_waited >= Some(UNATTENDED_AFTER)
            && !self.was_taken_from
    }

    /// What keeps back a job that its group would let start.
    fn unserved(&self) -> Option<Standstill> {
        let (queue, limits, running) = (self.name(), self.settings.limits(), self.stats.counts.running);
        let waited = self.stats.next_waited.unwrap_or_default();
        match limits.get_min_interval() {
            _ if is_at_limit(limits, running) => Some(Standstill::AtLimit { queue, group: None, running }),
            interval if self.is_idle() && interval < Some(UNATTENDED_AFTER) => {
                Some(Standstill::Unattended { queue, waited })
            }
            interval => interval.map(|at_most| Standstill::Throttled { queue, group: None, at_most }),
        }
    }

    fn own_cause(&self, status: &GroupStatus) -> Option<Standstill> {
        let (queue, name, running) = (self.name(), status.name.clone(), status.running.into());
        Some(if let Some(by) = status.held_up_by {
            Standstill::HeldUp { queue, by }
        } else if let until @ Some(_) = status.paused_until() {
            Standstill::Paused { queue, group: Some(name), until }
        } else if status.is_spent() {
            Standstill::BudgetSpent { queue, group: name, budget: status.limits.get_budget()? }
        } else if is_at_limit(status.limits, running) {
            Standstill::AtLimit { queue, group: Some(name), running }
        } else {
            Standstill::Throttled { queue, group: Some(name), at_most: status.throttled_for? }
        })
    }

    fn cause_for(&self, group: &GroupStatus, has_work: bool) -> Option<Standstill> {
        match self.own_cause(group) {
            // These pass by themselves, which is not so while the queue is stopped.
            own @ (None | Some(Standstill::AtLimit { .. } | Standstill::Throttled { .. })) => {
                self.stopped().or(own).or_else(|| self.unserved().filter(|_| has_work))
            }
            own => own,
        }
    }
}

/// A walk from a job or a batch through all that it waits for.
struct Search<'a> {
    store: &'a Store,
    steps_left: usize,
    /// The queues and groups whose ready jobs were found free to start.
    free: HashSet<(String, String)>,
}

impl<'a> Search<'a> {
    fn new(store: &'a Store) -> Self {
        Self { store, steps_left: MAX_STEPS, free: HashSet::new() }
    }

    fn take_step(&mut self) -> bool {
        self.steps_left.checked_sub(1).inspect(|&left| self.steps_left = left).is_some()
    }

    fn job(&mut self, job: &Job) -> Result<Option<Standstill>> {
        match (job.state(), job.due().and_then(|due| due.duration_since(now(self.store)).ok())) {
            (State::Scheduled, Some(due_in)) if !due_in.is_zero() => {
                Ok(Some(Standstill::NotDue { job: job.id(), due_in }))
            }
            (State::Ready | State::Scheduled, _) => self.ready_job(job),
            (State::Waiting, _) => self.waiting_job(job),
            (State::Cancelled, _) if job.record.details.flow.blocked => self.blocked_job(job).map(Some),
            _ => Ok(None),
        }
    }

    fn ready_job(&mut self, job: &Job) -> Result<Option<Standstill>> {
        let group = job.group().unwrap_or_default();
        if !self.free.insert((job.queue().to_owned(), group.to_owned())) {
            return Ok(None);
        }
        let queue = self.store.existing_untyped_queue(job.queue())?;
        Ok(QueueView::of(&queue)?.cause_for(&queue.group(group)?, true))
    }

    fn waiting_job(&mut self, job: &Job) -> Result<Option<Standstill>> {
        let (awaited, mut under_way) = (self.store.prerequisites_of(job.id())?, None);
        for name in awaited.batches {
            let batch = self.store.existing_batch(&name)?;
            if !batch.status()?.is_finished() {
                if let Some(cause) = self.batch(&batch)? {
                    return Ok(Some(cause));
                }
                under_way.get_or_insert(Standstill::AwaitsBatch { batch: name });
            }
        }
        // The latest are the likeliest to be unfinished.
        for id in job.follows().into_iter().chain(awaited.jobs.into_iter().rev()) {
            if !self.take_step() {
                break;
            } else if let Some(other) = self.store.job(id)?.filter(|other| !other.state().is_finished()) {
                if let Some(cause) = self.job(&other)? {
                    return Ok(Some(cause));
                }
                under_way.get_or_insert(Standstill::AwaitsJob { job: id, state: other.state() });
            }
        }
        Ok(under_way)
    }

    fn blocked_job(&mut self, job: &Job) -> Result<Standstill> {
        let awaited = self.store.prerequisites_of(job.id())?;
        for name in awaited.batches {
            if let Some(cause) = batch_failure(&self.store.existing_batch(&name)?)? {
                return Ok(cause);
            }
        }
        // Not bounded, since to give up would claim that the job can never run.
        for id in awaited.jobs {
            if let Some(other) = self.store.job(id)?
                && let Some(failure) = failure_of(&other)
            {
                return Ok(if self.take_step() { self.job(&other)?.unwrap_or(failure) } else { failure });
            }
        }
        Ok(Standstill::PrerequisiteGone { job: job.id() })
    }

    fn batch(&mut self, batch: &Batch) -> Result<Option<Standstill>> {
        let status = batch.status()?;
        if status.is_finished() {
            return batch_failure(batch);
        } else if status.counts.unfinished() == 0 {
            return Ok(Some(Standstill::Unsealed { batch: status.name }));
        } else if status.counts.running > 0 {
            return Ok(None);
        }
        // The first state that has members is the one that could move.
        let states = [State::Ready, State::Scheduled, State::Waiting];
        let Some(state) = states.into_iter().find(|&state| status.counts.of(state) > 0) else {
            return Ok(None);
        };
        for member in self.members(batch, state)? {
            if !self.take_step() {
                break;
            } else if let Some(cause) = self.job(&member)? {
                return Ok(Some(cause));
            }
        }
        Ok(None)
    }

    /// Some of them. A large batch lists its finished members first, so the others are sought at the heads of the queues.
    fn members(&self, batch: &Batch, state: State) -> Result<Vec<Job>> {
        let listed = batch.jobs(state).look_at_most(MEMBERS_TO_LOOK_AT);
        let mut members = listed.take(MAX_STEPS).collect::<Result<Vec<_>>>()?;
        if members.is_empty() {
            for stats in self.store.stats()?.iter().filter(|stats| stats.counts.of(state) > 0).take(MAX_STEPS)
            {
                let filter = Filter::new().state(state).batch(batch.name());
                let queue = self.store.existing_untyped_queue(&stats.name)?;
                members.extend(queue.find(filter).look_at_most(MAX_STEPS as u64).next().transpose()?);
            }
        }
        Ok(members)
    }
}

fn batch_failure(batch: &Batch) -> Result<Option<Standstill>> {
    let status = batch.status()?;
    let jobs = status.counts.failed + status.counts.cancelled;
    Ok((status.is_finished() && !status.has_succeeded())
        .then_some(Standstill::BatchFailed { batch: status.name, jobs }))
}
