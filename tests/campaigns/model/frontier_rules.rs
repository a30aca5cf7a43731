//! Keys that update, repeats, budgets and cool-downs, as plainly as they can be written.

use std::collections::BTreeMap;

use sledq::{JobId, OnDuplicate, Pushed};

use super::queues::Ids;
use super::reference::Time;

/// What a push gives.
#[derive(Clone)]
pub struct Push {
    pub key: String,
    pub is_held_for_ever: bool,
    pub on_duplicate: OnDuplicate,
    pub payload: String,
    pub score: i64,
    pub due: Time,
    pub group: &'static str,
}

/// An unfinished job.
#[derive(Clone)]
pub struct Job {
    pub push: Push,
    pub attempts: u32,
    pub running_since: Option<Time>,
    pub follows: Option<JobId>,
    pub is_charged: bool,
}

#[derive(Default)]
pub struct Frontier {
    pub jobs: BTreeMap<JobId, Job>,
    pub holders: BTreeMap<String, JobId>,
    pub budget: Option<u64>,
    pub used: BTreeMap<&'static str, u64>,
    /// The multiple of a job's time for which its group rests.
    pub cool_down: Option<i64>,
    pub rests_until: BTreeMap<&'static str, Time>,
}

impl Frontier {
    /// The pushes of one commit. Its new jobs get their ids before its successors do.
    pub fn push_all(&mut self, pushes: &[Push], ids: &mut Ids) -> Vec<Pushed> {
        let answer = |push: &Push| match self.holders.get(&push.key) {
            Some(&holder) => Pushed::Duplicate(holder),
            None => {
                let job = Job {
                    push: push.clone(),
                    attempts: 0,
                    running_since: None,
                    follows: None,
                    is_charged: false,
                };
                let id = ids.next();
                self.jobs.insert(id, job);
                self.holders.insert(push.key.clone(), id);
                Pushed::New(id)
            }
        };
        let answers = Vec::from_iter(pushes.iter().map(answer));
        for (push, answer) in pushes.iter().zip(&answers).filter(|(_, answer)| !answer.is_new()) {
            self.update(answer.id(), push, ids);
        }
        let to_successor = |(push, answer): (&Push, Pushed)| {
            let successor = self.successor_of(answer.id()).filter(|_| push.on_duplicate != OnDuplicate::Keep);
            successor.map_or(answer, Pushed::Duplicate)
        };
        pushes.iter().zip(answers).map(to_successor).collect()
    }

    fn update(&mut self, holder: JobId, push: &Push, ids: &mut Ids) {
        let mut id = self.successor_of(holder).unwrap_or(holder);
        let Some(old) = self.jobs.get(&id).cloned() else { return };
        let is_more_urgent = push.on_duplicate == OnDuplicate::IfMoreUrgent && push.score < old.push.score;
        if !(push.on_duplicate == OnDuplicate::Replace || is_more_urgent) {
            return;
        }
        let Push { payload, score, due, .. } = push.clone();
        let mut job = Job { push: Push { payload, score, due, ..old.push }, attempts: 0, ..old };
        if job.running_since.take().is_some() {
            (id, job.follows) = (ids.next(), Some(holder));
        }
        self.jobs.insert(id, job);
    }

    pub fn successor_of(&self, id: JobId) -> Option<JobId> {
        self.jobs.iter().find(|(_, job)| job.follows == Some(id)).map(|(id, _)| *id)
    }

    /// The first job of each group that may start one.
    pub fn candidates(&self, now: Time) -> Vec<JobId> {
        let mut firsts = BTreeMap::new();
        for (&id, job) in &self.jobs {
            let group = job.push.group;
            let is_spent =
                self.budget.is_some_and(|budget| self.used.get(group).copied().unwrap_or(0) >= budget);
            let is_resting = self.rests_until.get(group).is_some_and(|&until| until > now);
            if job.running_since.is_none()
                && job.follows.is_none()
                && job.push.due <= now
                && !is_resting
                && (job.is_charged || !is_spent)
            {
                let first = firsts.entry(group).or_insert((job.push.score, id));
                *first = (*first).min((job.push.score, id));
            }
        }
        firsts.into_values().map(|(_, id)| id).collect()
    }

    pub fn start(&mut self, id: JobId, now: Time) -> &Job {
        let job = self.jobs.get_mut(&id).unwrap();
        (job.running_since, job.attempts) = (Some(now), job.attempts + 1);
        if self.budget.is_some() && !std::mem::replace(&mut job.is_charged, true) {
            *self.used.entry(job.push.group).or_default() += 1;
        }
        job
    }

    /// Ends its attempt, if it is running.
    pub fn stop(&mut self, id: JobId, now: Time) -> &mut Job {
        let job = self.jobs.get_mut(&id).unwrap();
        if let Some((since, times)) = job.running_since.take().zip(self.cool_down) {
            self.rests_until.insert(job.push.group, now + times * (now - since));
        }
        job
    }

    pub fn finish(&mut self, id: JobId, now: Time) {
        self.stop(id, now);
        let (successor, Job { push, .. }) = (self.successor_of(id), self.jobs.remove(&id).unwrap());
        if let Some(next) = successor {
            self.jobs.get_mut(&next).unwrap().follows = None;
            self.holders.insert(push.key, next);
        } else if self.holders[&push.key] == id && !push.is_held_for_ever {
            self.holders.remove(&push.key);
        }
    }
}
