//! A queue as plainly as it can be written: a list of jobs, searched from the start each time.

use std::collections::{BTreeMap, BTreeSet};

use sledq::{JobId, State};

/// Whole seconds, on either clock.
pub type Time = i64;

pub const LEASE: Time = 30;
pub const BACKOFF: Time = 7;
pub const KEPT_COMPLETED: usize = 20;
pub const KEPT_CANCELLED: usize = 5;
pub const KEPT_RESULTS_AGE: Time = 900;

#[derive(Clone, Copy, Debug, Default)]
pub struct Clocks {
    pub wall: Time,
    pub tick: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub state: State,
    pub score: i64,
    pub group: String,
    pub attempts: u32,
    pub max_attempts: u32,
    pub created: Time,
    pub updated: Time,
    pub due: Option<Time>,
    pub errors: usize,
    pub payload: String,
    pub result: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    Unfinished,
    Until(Time),
    Forever,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub max_running: Option<usize>,
    pub min_interval: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    pub interval: Time,
    pub catch_up: i64,
    pub next: Time,
    /// False from a reopen that found it overdue until the next take.
    pub armed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lease {
    pub token: u64,
    pub expiry: Time,
}

#[derive(Default)]
pub struct Queue {
    pub jobs: BTreeMap<JobId, Job>,
    pub leases: BTreeMap<JobId, Lease>,
    pub keys: BTreeMap<String, (JobId, Hold)>,
    /// The keys that failed and cancelled jobs would take again.
    pub released_keys: BTreeMap<JobId, String>,
    pub paused: bool,
    pub limits: Limits,
    pub last_start: Option<Time>,
    pub default_group_limits: Limits,
    pub group_limits: BTreeMap<String, Limits>,
    pub group_pauses: BTreeMap<String, Time>,
    pub last_starts: BTreeMap<String, Time>,
    /// Those that have had ready jobs ever since their last start.
    pub busy_groups: BTreeSet<String>,
    /// Whether a job without a group last started at a time when the queue may not have had groups yet.
    pub started_before_groups: bool,
    pub schedule: Option<Schedule>,
}

impl Job {
    pub fn new(payload: String, now: Clocks) -> Self {
        let (created, updated) = (now.wall, now.wall);
        Self {
            state: State::Ready,
            score: 0,
            group: String::new(),
            attempts: 0,
            max_attempts: 3,
            created,
            updated,
            due: None,
            errors: 0,
            payload,
            result: None,
        }
    }
}

impl Queue {
    pub fn ids(&self, wanted: impl Fn(&Job) -> bool) -> Vec<JobId> {
        self.jobs.iter().filter(|(_, job)| wanted(job)).map(|(id, _)| *id).collect()
    }

    pub fn job(&mut self, id: JobId) -> &mut Job {
        self.jobs.get_mut(&id).unwrap()
    }

    pub fn enqueue(&mut self, id: JobId, due: Time, now: Clocks) {
        self.leases.remove(&id);
        let job = self.job(id);
        job.due = Some(due).filter(|due| *due > now.wall);
        (job.state, job.updated) =
            (if job.due.is_some() { State::Scheduled } else { State::Ready }, now.wall);
    }

    pub fn finish(&mut self, id: JobId, state: State, now: Clocks) {
        self.leases.remove(&id);
        if let Some(key) = self.release_key(id).filter(|_| state != State::Completed) {
            self.released_keys.insert(id, key);
        }
        let job = self.job(id);
        (job.state, job.updated, job.due) = (state, now.wall, None);
        for (state, kept) in [(State::Completed, KEPT_COMPLETED), (State::Cancelled, KEPT_CANCELLED)] {
            let ids = self.ids(|job| job.state == state && job.result.is_none());
            if ids.len() > kept {
                self.remove(ids.into_iter().min_by_key(|id| (self.jobs[id].updated, *id)).unwrap());
            }
        }
    }

    /// Ends an attempt with an error. The job comes back after `wait` unless it is out of attempts.
    pub fn attempt_failed(&mut self, id: JobId, wait: Option<Time>, now: Clocks) {
        let job = self.job(id);
        job.errors = (job.errors + 1).min(5);
        match wait.filter(|_| job.attempts < job.max_attempts) {
            Some(wait) => self.enqueue(id, now.wall + wait, now),
            None => self.finish(id, State::Failed, now),
        }
    }

    pub fn give_back(&mut self, id: JobId, wait: Time, now: Clocks) {
        self.job(id).attempts -= 1;
        self.enqueue(id, now.wall + wait, now);
    }

    /// Returns false if another job has taken its key.
    pub fn revive(&mut self, id: JobId, now: Clocks) -> bool {
        if self.released_keys.get(&id).is_some_and(|key| self.keys.contains_key(key)) {
            return false;
        }
        self.keys.extend(self.released_keys.remove(&id).map(|key| (key, (id, Hold::Unfinished))));
        self.job(id).attempts = 0;
        self.enqueue(id, now.wall, now);
        true
    }

    pub fn remove(&mut self, id: JobId) {
        self.release_key(id);
        self.released_keys.remove(&id);
        self.jobs.remove(&id);
    }

    pub fn release_key(&mut self, id: JobId) -> Option<String> {
        self.keys.extract_if(.., |_, held| *held == (id, Hold::Unfinished)).next().map(|(key, _)| key)
    }

    /// What happens by itself when the clock moves.
    pub fn do_chores(&mut self, now: Clocks, new_id: impl FnMut() -> JobId) {
        self.keys.retain(|_, (_, hold)| !matches!(hold, Hold::Until(expiry) if *expiry <= now.wall));
        self.jobs.retain(|_, job| job.result.is_none() || job.updated + KEPT_RESULTS_AGE > now.wall);
        self.fire_schedule(now, new_id);
    }

    pub fn fire_schedule(&mut self, now: Clocks, mut new_id: impl FnMut() -> JobId) {
        if let Some(schedule) =
            self.schedule.as_mut().filter(|schedule| schedule.armed && schedule.next <= now.wall)
        {
            let slots = (now.wall - schedule.next) / schedule.interval + 1;
            schedule.next += slots * schedule.interval;
            self.jobs
                .extend((0..slots.min(schedule.catch_up)).map(|_| (new_id(), Job::new("tick".into(), now))));
        }
    }

    /// What a pop or claim does first.
    pub fn end_expired_leases(&mut self, now: Clocks) {
        for (id, _) in self.leases.clone().into_iter().filter(|(_, lease)| lease.expiry <= now.tick) {
            self.attempt_failed(id, Some(0), now);
        }
    }

    pub fn apply_due(&mut self, now: Clocks, new_id: impl FnMut() -> JobId) {
        self.end_expired_leases(now);
        self.schedule.iter_mut().for_each(|schedule| schedule.armed = true);
        self.fire_schedule(now, new_id);
        for job in self.jobs.values_mut() {
            if let Some(due) = job.due.take_if(|due| *due <= now.wall) {
                (job.state, job.updated) = (State::Ready, due);
            }
        }
        self.group_pauses.retain(|_, until| *until > now.wall);
    }

    pub fn note_start(&mut self, id: JobId, now: Clocks) {
        self.last_starts.insert(self.jobs[&id].group.clone(), now.tick);
        self.busy_groups.insert(self.jobs[&id].group.clone());
        self.last_start = Some(now.tick);
        if self.jobs[&id].group.is_empty() {
            let has_group = |job: &Job| job.state == State::Ready && !job.group.is_empty();
            self.started_before_groups = !self.jobs.values().any(has_group);
        }
    }

    /// A new interval counts from the last start only if that is still holding the queue back.
    pub fn set_limits(&mut self, limits: Limits, now: Clocks) {
        (self.last_start, self.limits) = (self.last_start.filter(|_| self.is_resting(now)), limits);
    }

    /// Whether a new interval must count from the group's last start. Otherwise the store may have forgotten that.
    pub fn must_remember(&self, group: &str, now: Clocks) -> bool {
        let is_in_use = self.running_in(group) > 0 || self.busy_groups.contains(group);
        self.is_group_resting(group, now) || is_in_use && !(group.is_empty() && self.started_before_groups)
    }

    /// Follows every operation.
    pub fn note_empty_groups(&mut self) {
        let has_ready =
            |group: &str| self.jobs.values().any(|job| job.state == State::Ready && job.group == group);
        self.busy_groups.retain(|group| has_ready(group));
    }

    fn limits_of(&self, group: &str) -> Limits {
        let (own, default) =
            (self.group_limits.get(group).copied().unwrap_or_default(), self.default_group_limits);
        Limits {
            max_running: own.max_running.or(default.max_running),
            min_interval: own.min_interval.or(default.min_interval),
        }
    }

    fn running_in(&self, group: &str) -> usize {
        self.leases.keys().filter(|id| self.jobs[id].group == group).count()
    }

    fn is_resting(&self, now: Clocks) -> bool {
        self.last_start
            .zip(self.limits.min_interval)
            .is_some_and(|(start, interval)| now.tick < start + interval)
    }

    pub fn is_group_resting(&self, group: &str, now: Clocks) -> bool {
        let rest = self.last_starts.get(group).zip(self.limits_of(group).min_interval);
        rest.is_some_and(|(start, interval)| now.tick < start + interval)
    }

    /// The jobs of which one must come next: the first of each group that may run, at the lowest score.
    pub fn candidates(&self, now: Clocks) -> Vec<JobId> {
        if self.paused
            || self.is_resting(now)
            || self.limits.max_running.is_some_and(|max| self.leases.len() >= max)
        {
            return Vec::new();
        }
        let mut firsts = BTreeMap::<&str, (i64, JobId)>::new();
        for (id, job) in self.jobs.iter().filter(|(_, job)| job.state == State::Ready) {
            let first = firsts.entry(&job.group).or_insert((job.score, *id));
            *first = (job.score, *id).min(*first);
        }
        firsts.retain(|&group, _| {
            !self.is_group_resting(group, now)
                && !self.group_pauses.contains_key(group)
                && self.limits_of(group).max_running.is_none_or(|max| self.running_in(group) < max)
        });
        let lowest = firsts.values().map(|(score, _)| *score).min();
        firsts.into_values().filter(|(score, _)| Some(*score) == lowest).map(|(_, id)| id).collect()
    }
}
