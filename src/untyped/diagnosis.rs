//! Finding the cause of a standstill. Each look is bounded, so that a page can ask every few seconds.

use std::collections::HashSet;
use std::time::Duration;

use super::queue::UntypedQueue;
use super::queue_view::{JOBS_TO_LOOK_AT, QueueView, not_due, now};
use super::standstill::Standstill;
use crate::flow::batch::Batch;
use crate::model::{BatchStatus, Filter, GroupStatus, Job, Result, ScheduleInfo, State, Stats};
use crate::store::handle::Store;

/// A schedule fires well within this.
const OVERDUE_AFTER: Duration = Duration::from_secs(5);
/// Those that are held back are listed first.
const GROUPS_TO_LOOK_AT: usize = 64;
/// How many jobs and batches one diagnosis follows.
const MAX_STEPS: usize = 256;

/// Each gives `None` if nothing keeps it back, or if it has nothing left to do.
impl Standstill {
    /// Of a queue as a whole. While any of its groups can go on, that the others cannot is no standstill.
    pub fn of_queue(queue: &UntypedQueue) -> Result<Option<Self>> {
        let stats = queue.stats()?;
        let mut groups = if stats.counts.ready > 0 { queue.groups(GROUPS_TO_LOOK_AT)? } else { Vec::new() };
        groups.retain(|group| group.backlog > 0);
        let view = QueueView::of(queue, stats, &groups)?;
        let Stats { counts, held_up_by, next_waited, .. } = view.stats;
        if let Some(cause) = view.stopped().or(held_up_by.map(|by| Self::HeldUp { queue: view.name(), by })) {
            return Ok(Some(cause));
        } else if next_waited.is_none() {
            let is_only_waiting = counts.waiting > 0 && counts.waiting == counts.unfinished();
            let first = is_only_waiting.then(|| queue.jobs(State::Waiting).next()).flatten().transpose()?;
            let cause = first.map(|job| Self::of_job(queue.store(), &job)).transpose()?.flatten();
            return Ok(cause.filter(Self::needs_action));
        }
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
        let view = QueueView::of(queue, queue.stats()?, groups)?;
        Ok(groups.iter().map(|group| view.cause_for(group, group.backlog > 0)).collect())
    }

    /// Of a job that is ready, scheduled or waiting, or that was cancelled for a prerequisite.
    pub fn of_job(store: &Store, job: &Job) -> Result<Option<Self>> {
        Search::new(store).job(job)
    }

    /// Of a batch, or once that has succeeded, of the jobs that waited for it.
    pub fn of_batch(batch: &Batch) -> Result<Option<Self>> {
        let mut search = Search::new(&batch.store);
        if let Some(status) = Some(batch.status()?).filter(|status| !status.has_succeeded()) {
            return search.batch(batch, status);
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

fn failure_of(job: &Job) -> Option<Standstill> {
    let has_failed = matches!(job.state(), State::Failed | State::Cancelled);
    has_failed.then(|| Standstill::JobFailed { job: job.id(), state: job.state() })
}

/// The first cause that needs an action, or else the first.
#[derive(Default)]
struct Gravest(Option<Standstill>);

impl Gravest {
    fn is_final(&self) -> bool {
        self.0.as_ref().is_some_and(Standstill::needs_action)
    }

    fn add(&mut self, cause: Option<Standstill>) {
        if self.0.is_none() || cause.as_ref().is_some_and(Standstill::needs_action) {
            self.0 = cause;
        }
    }
}

/// A walk from a job or a batch through all that it waits for.
struct Search<'a> {
    store: &'a Store,
    steps_left: usize,
    /// The queues and groups that it has looked at. One look says all about their ready jobs.
    seen_groups: HashSet<(String, String)>,
}

impl<'a> Search<'a> {
    fn new(store: &'a Store) -> Self {
        Self { store, steps_left: MAX_STEPS, seen_groups: HashSet::new() }
    }

    fn take_step(&mut self) -> bool {
        self.steps_left.checked_sub(1).inspect(|&left| self.steps_left = left).is_some()
    }

    fn job(&mut self, job: &Job) -> Result<Option<Standstill>> {
        match job.state() {
            State::Ready | State::Scheduled => {
                not_due(self.store, job).map_or_else(|| self.ready_job(job), |cause| Ok(Some(cause)))
            }
            State::Waiting => self.waiting_job(job),
            State::Cancelled if job.record.details.flow.blocked => self.blocked_job(job).map(Some),
            _ => Ok(None),
        }
    }

    fn ready_job(&mut self, job: &Job) -> Result<Option<Standstill>> {
        let group = job.group().unwrap_or_default();
        if !self.seen_groups.insert((job.queue().to_owned(), group.to_owned())) {
            return Ok(None);
        }
        let queue = self.store.existing_untyped_queue(job.queue())?;
        let groups = [queue.group(group)?];
        Ok(QueueView::of(&queue, queue.stats()?, &groups)?.cause_for(&groups[0], true))
    }

    fn waiting_job(&mut self, job: &Job) -> Result<Option<Standstill>> {
        let (awaited, mut gravest) = (self.store.prerequisites_of(job.id())?, Gravest::default());
        for name in awaited.batches {
            let batch = self.store.existing_batch(&name)?;
            let status = batch.status()?;
            if !gravest.is_final() && !status.is_finished() {
                gravest.add(self.batch(&batch, status)?.or(Some(Standstill::AwaitsBatch { batch: name })));
            }
        }
        // The latest are the likeliest to be unfinished.
        for id in job.follows().into_iter().chain(awaited.jobs.into_iter().rev()) {
            if gravest.is_final() || !self.take_step() {
                break;
            } else if let Some(other) = self.store.job(id)?.filter(|other| !other.state().is_finished()) {
                gravest
                    .add(self.job(&other)?.or(Some(Standstill::AwaitsJob { job: id, state: other.state() })));
            }
        }
        Ok(gravest.0)
    }

    fn blocked_job(&mut self, job: &Job) -> Result<Standstill> {
        let awaited = self.store.prerequisites_of(job.id())?;
        for name in awaited.batches {
            if let Some(cause) = batch_failure(self.store.existing_batch(&name)?.status()?) {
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

    fn batch(&mut self, batch: &Batch, status: BatchStatus) -> Result<Option<Standstill>> {
        if status.is_finished() {
            return Ok(batch_failure(status));
        } else if status.counts.unfinished() == 0 {
            return Ok(Some(Standstill::Unsealed { batch: status.name }));
        } else if status.counts.running > 0 {
            return Ok(None);
        }
        let mut gravest = Gravest::default();
        for state in [State::Ready, State::Scheduled, State::Waiting]
            .into_iter()
            .filter(|&state| status.counts.of(state) > 0)
        {
            for member in self.members(batch, state)? {
                if gravest.is_final() || !self.take_step() {
                    return Ok(gravest.0);
                }
                // That one member waits for another says nothing of the batch.
                let cause = self.job(&member)?;
                gravest.add(cause.filter(|cause| {
                    !matches!(cause, Standstill::AwaitsJob { .. }) || status.counts.ready == 0
                }));
            }
        }
        Ok(gravest.0)
    }

    /// Some of them. A large batch lists its finished members first, so the others are sought at the heads of the queues.
    fn members(&self, batch: &Batch, state: State) -> Result<Vec<Job>> {
        let listed = batch.jobs(state).look_at_most(JOBS_TO_LOOK_AT);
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

fn batch_failure(status: BatchStatus) -> Option<Standstill> {
    let jobs = status.counts.failed + status.counts.cancelled;
    (status.is_finished() && !status.has_succeeded())
        .then_some(Standstill::BatchFailed { batch: status.name, jobs })
}
