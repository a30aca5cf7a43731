//! Caps, expiry and order, as plainly as they can be written.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use sledq::{JobId, State, WhenFull};

use super::reference::Time;

#[derive(Clone, Debug)]
pub struct Job {
    /// Never `Scheduled`: such a job is `Ready` with a `due` time.
    pub state: State,
    pub due: Option<Time>,
    /// Its size, in the unit of the cap.
    pub pages: usize,
    pub score: i64,
    pub group: &'static str,
    pub key: Option<String>,
    pub pushed: Time,
    pub expire_after: Option<Time>,
    pub keeps_place: bool,
}

#[derive(Default)]
pub struct Buffer {
    pub jobs: BTreeMap<JobId, Job>,
    pub max_pages: Option<usize>,
    pub when_full: WhenFull,
    pub expire_after: Option<Time>,
    pub is_ordered: bool,
    pub has_ordered_groups: bool,
    pub dropped: u64,
    pub expired: u64,
}

impl Buffer {
    fn in_state(&self, state: State) -> impl Iterator<Item = (JobId, &Job)> {
        self.jobs.iter().filter(move |(_, job)| job.state == state).map(|(id, job)| (*id, job))
    }

    pub fn pages(&self) -> usize {
        self.in_state(State::Ready).map(|(_, job)| job.pages).sum()
    }

    pub fn holder(&self, key: &str) -> Option<JobId> {
        self.jobs
            .iter()
            .find(|(_, job)| job.state != State::Failed && job.key.as_deref() == Some(key))
            .map(|(id, _)| *id)
    }

    /// Fails with the name of the error that the push must get.
    pub fn make_room(&mut self, pages: usize) -> Result<(), &'static str> {
        let Some(max) = self.max_pages else { return Ok(()) };
        if pages > max {
            return Err("TooLarge");
        }
        while self.pages() + pages > max {
            if self.when_full != WhenFull::DropOldest {
                return Err("Full");
            }
            let (oldest, _) =
                self.in_state(State::Ready).min_by_key(|(id, job)| (Reverse(job.score), *id)).unwrap();
            self.jobs.remove(&oldest);
            self.dropped += 1;
        }
        Ok(())
    }

    pub fn expire(&mut self, now: Time) {
        let usual = self.expire_after;
        let has_expired = |_: &JobId, job: &mut Job| {
            job.state == State::Ready
                && job.expire_after.or(usual).is_some_and(|time| job.pushed + time <= now)
        };
        self.expired += self.jobs.extract_if(.., has_expired).count() as u64;
    }

    pub fn apply_due(&mut self, now: Time) {
        for job in self.jobs.values_mut().filter(|job| job.due.is_some_and(|due| due <= now)) {
            (job.due, job.keeps_place) = (None, false);
        }
    }

    /// For a job whose attempt ends without success.
    pub fn stop(&mut self, id: JobId, state: State, due: Option<Time>) {
        let keeps_place =
            (self.is_ordered || self.has_ordered_groups) && (state == State::Failed || due.is_some());
        self.jobs
            .entry(id)
            .and_modify(|job| (job.state, job.due, job.keeps_place) = (state, due, keeps_place));
    }

    pub fn held_up_by(&self) -> Option<JobId> {
        let first = self.in_state(State::Failed).find(|(_, job)| job.keeps_place);
        first.filter(|_| self.is_ordered || self.has_ordered_groups).map(|(id, _)| id)
    }

    /// The jobs of which one must come next, in a set whose last job so far is `last`.
    pub fn candidates(&self, last: Option<JobId>) -> Vec<JobId> {
        let place = |id: JobId| (self.jobs[&id].score, id);
        let is_behind = |id, group: Option<&str>| {
            let mut kept = self
                .jobs
                .iter()
                .filter(|(_, job)| job.keeps_place && group.is_none_or(|group| job.group == group));
            kept.any(|(other, _)| place(*other) < place(id))
        };
        let mut firsts = BTreeMap::new();
        for (id, job) in self.in_state(State::Ready).filter(|(_, job)| job.due.is_none()) {
            let first = firsts.entry(job.group).or_insert(place(id));
            *first = place(id).min(*first);
        }
        firsts.retain(|&group, (_, id)| {
            let is_free = self.in_state(State::Running).all(|(_, job)| job.group != group);
            let is_of_this_set = last.is_some_and(|last| self.jobs[&last].group == group);
            !self.has_ordered_groups || (is_free || is_of_this_set) && !is_behind(*id, Some(group))
        });
        let Some(&(lowest, oldest)) = firsts.values().min() else { return Vec::new() };
        if !self.is_ordered {
            return firsts.into_values().filter(|(score, _)| *score == lowest).map(|(_, id)| id).collect();
        }
        let is_free = last.is_some() || self.in_state(State::Running).next().is_none();
        Vec::from_iter((is_free && !is_behind(oldest, None)).then_some(oldest))
    }
}
