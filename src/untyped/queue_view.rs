//! What keeps back the jobs of one queue, and those of each of its groups.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use super::queue::UntypedQueue;
use super::standstill::Standstill;
use crate::model::{GroupStatus, Job, Limits, Result, Settings, State, Stats};
use crate::store::handle::Store;

const UNATTENDED_AFTER: Duration = Duration::from_secs(60);
/// Of a batch's members, or of a queue's scheduled jobs.
pub(super) const JOBS_TO_LOOK_AT: u64 = 10_000;
/// How far back the history of a queue goes.
const HISTORY: Duration = Duration::from_secs(24 * 3600);

/// What all jobs of one queue depend on.
pub(super) struct QueueView {
    pub stats: Stats,
    settings: Settings,
    /// A pop leaves no job running, so only the history tells of it.
    was_taken_from: bool,
    /// By group, the first job that keeps its place in a strict order while it waits for its next attempt.
    in_backoff: HashMap<String, Standstill>,
}

impl QueueView {
    /// `groups` are those that it will be asked about.
    pub fn of(queue: &UntypedQueue, stats: Stats, groups: &[GroupStatus]) -> Result<Self> {
        let (settings, mut in_backoff) = (queue.settings()?, HashMap::new());
        // A worker may rightly have taken nothing for as long as the queue's interval.
        let span = UNATTENDED_AFTER.saturating_add(settings.limits().get_min_interval().unwrap_or_default());
        let was_taken_from = stats.totals.claimed + stats.totals.popped > 0
            && (!has_waited_long(&stats)
                || span > HISTORY
                || queue
                    .history(span)?
                    .iter()
                    .any(|sample| sample.done + sample.retried + sample.failed > 0));
        let is_ordered = settings.limits().is_ordered();
        if stats.counts.scheduled > 0 && (is_ordered || groups.iter().any(|group| group.limits.is_ordered()))
        {
            for job in queue.jobs(State::Scheduled).look_at_most(JOBS_TO_LOOK_AT) {
                let job = job?;
                if let Some(cause) = not_due(queue.store(), &job).filter(|_| job.record.details.keeps_place) {
                    let group = job.group().filter(|_| !is_ordered).unwrap_or_default();
                    in_backoff.entry(group.to_owned()).or_insert(cause);
                }
            }
        }
        Ok(Self { stats, settings, was_taken_from, in_backoff })
    }

    pub fn name(&self) -> String {
        self.stats.name.clone()
    }

    /// What keeps back every job.
    pub fn stopped(&self) -> Option<Standstill> {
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

    pub fn is_idle(&self) -> bool {
        has_waited_long(&self.stats) && !self.was_taken_from
    }

    /// What keeps back a job that its group would let start.
    pub fn unserved(&self) -> Option<Standstill> {
        let (queue, limits, running) = (self.name(), self.settings.limits(), self.stats.counts.running);
        let waited = self.stats.next_waited.unwrap_or_default();
        if is_at_limit(limits, running) {
            Some(Standstill::AtLimit { queue, group: None, running })
        } else if let Some(cause) = self.in_backoff.get("").filter(|_| limits.is_ordered()) {
            Some(cause.clone())
        } else if self.is_idle() {
            Some(Standstill::Unattended { queue, waited })
        } else {
            let at_most = limits.get_min_interval().filter(|_| self.was_taken_from)?;
            Some(Standstill::Throttled { queue, group: None, at_most })
        }
    }

    pub fn own_cause(&self, status: &GroupStatus) -> Option<Standstill> {
        let (queue, name, running) = (self.name(), status.name.clone(), status.running.into());
        Some(if let Some(by) = status.held_up_by {
            Standstill::HeldUp { queue, by }
        } else if let until @ Some(_) = status.paused_until() {
            Standstill::Paused { queue, group: Some(name), until }
        } else if status.is_spent() {
            Standstill::BudgetSpent { queue, group: name, budget: status.limits.get_budget()? }
        } else if is_at_limit(status.limits, running) {
            Standstill::AtLimit { queue, group: Some(name), running }
        } else if let Some(cause) = self.in_backoff.get(&name).filter(|_| status.limits.is_ordered()) {
            cause.clone()
        } else {
            Standstill::Throttled { queue, group: Some(name), at_most: status.throttled_for? }
        })
    }

    pub fn cause_for(&self, group: &GroupStatus, has_work: bool) -> Option<Standstill> {
        match self.own_cause(group) {
            Some(own) if own.needs_action() => Some(own),
            own => self.stopped().or(own).or_else(|| self.unserved().filter(|_| has_work)),
        }
    }
}

pub(super) fn now(store: &Store) -> SystemTime {
    store.backend().clock().wall().into()
}

pub(super) fn not_due(store: &Store, job: &Job) -> Option<Standstill> {
    let due_in = job.due()?.duration_since(now(store)).ok().filter(|time| !time.is_zero())?;
    Some(Standstill::NotDue { queue: job.queue().to_owned(), job: job.id(), due_in })
}

fn has_waited_long(stats: &Stats) -> bool {
    stats.counts.running == 0 && stats.next_waited >= Some(UNATTENDED_AFTER)
}

fn is_at_limit(limits: Limits, running: u64) -> bool {
    limits.get_max_running().is_some_and(|max| running >= max.into()) || limits.is_ordered() && running > 0
}
