//! Each operation, done to the store and to the model.

use sledq::{Error, JobId, JobOptions, MissedSlots, Pushed, Schedule, State, Transaction};

use super::queues::{Episode, Held, as_model, moment, span};
use super::reference::{self, BACKOFF, Hold, Job, LEASE, Lease};

/// A push that a transaction will make.
struct Planned {
    queue: usize,
    job: Job,
    delay: i64,
    key: Option<(String, Hold)>,
}

impl From<reference::Limits> for sledq::Limits {
    fn from(reference::Limits { max_running, min_interval }: reference::Limits) -> Self {
        let limits = max_running.map_or(Self::new(), |max| Self::new().max_running(max as u32));
        min_interval.map_or(limits, |seconds| limits.min_interval(span(seconds)))
    }
}

impl Episode {
    pub fn operate(&mut self) {
        let queue = self.rng.usize(..2);
        if self.rng.u32(0..100) < self.push_share {
            return self.transact(None);
        }
        match self.rng.u32(0..4000) {
            0..1100 => self.take(queue),
            1100..2400 => self.settle(),
            2400..2900 => self.change_by_id(),
            2900..3300 => {
                let seconds = self.rng.i64(0..6);
                self.pass_time(seconds);
            }
            3300..3500 => self.test_key(queue),
            3500..3650 => self.steer(queue),
            3650..3680 => self.change_schedule(),
            3680..3700 => self.jump_wall_clock(),
            3700..3712 => self.change_in_bulk(queue),
            3712..3716 => self.reopen(),
            3716..3720 => self.compare_everything(),
            3720 => self.store.compact().unwrap(),
            _ => self.compare_counts(queue),
        }
    }

    fn random_group(&mut self) -> String {
        ["", "a", "b", "c", "d", "e", "f"][self.rng.usize(..7)].to_owned()
    }

    fn random_key(&mut self) -> String {
        format!("key-{}", self.rng.u32(0..300))
    }

    fn plan_push(&mut self, tx: &mut Transaction) -> Planned {
        let queue = self.rng.usize(..2);
        let len = [0, 10, 300, 300, 300, 2000][self.rng.usize(..6)]
            + if self.rng.u32(0..150) == 0 { self.rng.usize(30_000..70_000) } else { 0 };
        let mut job = Job::new(self.rng.alphanumeric().to_string().repeat(len), self.now);
        job.score = [0, 0, self.rng.i64(-3..4), self.rng.i64(..)][self.rng.usize(..4)];
        job.max_attempts = self.rng.u32(1..8);
        job.group = if queue == 1 { self.random_group() } else { String::new() };
        let delay = self.rng.i64(-200..60).max(0);
        let mut options = JobOptions::new()
            .score(job.score)
            .max_attempts(job.max_attempts)
            .group(&job.group)
            .delay(span(delay));

        let key = self.rng.bool().then(|| {
            let seconds = self.rng.i64(1..300);
            let (real, model) = match self.rng.u32(0..8) {
                0 => (sledq::Hold::Forever, Hold::Forever),
                1..4 => (sledq::Hold::For(span(seconds)), Hold::Until(self.now.wall + seconds)),
                _ => (sledq::Hold::Unfinished, Hold::Unfinished),
            };
            options = options.clone().hold_key(real);
            (self.random_key(), model)
        });
        match &key {
            Some((key, _)) => tx.push_unique(&self.real[queue], key, &job.payload, options).unwrap(),
            None => tx.push_with(&self.real[queue], &job.payload, options).unwrap(),
        }
        Planned { queue, job, delay, key }
    }

    fn transact(&mut self, ack: Option<Held>) {
        let mut tx = self.store.transaction();
        let planned: Vec<_> = (0..self.rng.u32(1..4)).map(|_| self.plan_push(&mut tx)).collect();
        let acked = ack.as_ref().map(|held| (held.queue, held.claim.id(), self.is_held(held)));
        ack.into_iter().for_each(|held| tx.ack(held.claim));
        let answers = tx.commit();
        if let Some((_, _, false)) = acked {
            return assert!(matches!(answers, Err(Error::LeaseLost)));
        }

        acked.into_iter().for_each(|(queue, id, _)| _ = self.model[queue].release_key(id));
        let expected = planned.into_iter().map(|Planned { queue, job, delay, key }| {
            let model = &mut self.model[queue];
            if let Some((holder, _)) = key.as_ref().and_then(|(key, _)| model.keys.get(key)) {
                return Pushed::Duplicate(*holder);
            }
            let id = self.ids.next();
            model.keys.extend(key.map(|(key, hold)| (key, (id, hold))));
            model.jobs.insert(id, job);
            model.enqueue(id, self.now.wall + delay, self.now);
            Pushed::New(id)
        });
        assert_eq!(answers.unwrap(), expected.collect::<Vec<_>>());
        if let Some((queue, id, _)) = acked {
            self.model[queue].finish(id, State::Completed, self.now);
        }
    }

    fn take(&mut self, queue: usize) {
        let (real, model) = (&self.real[queue], &mut self.model[queue]);
        model.apply_due(self.now, || self.ids.next());
        let candidates = model.candidates(self.now);
        let max = self.rng.usize(1..5);
        let claims = match self.rng.u32(0..4) {
            // A pop does not tell its job's id, so it is used where there is no choice.
            0 if candidates.len() <= 1 => {
                let popped = real.try_pop().unwrap();
                let meant = || model.ids(|job| Some(&job.payload) == popped.as_ref());
                let is_right = popped.as_ref() == candidates.first().map(|id| &model.jobs[id].payload);
                assert!(is_right, "a pop took one of {:?}, not {candidates:?}", meant());
                for id in candidates {
                    model.note_start(id, self.now);
                    model.remove(id);
                }
                return;
            }
            1 if !candidates.is_empty() => real.claim_batch(max).unwrap(),
            _ => Vec::from_iter(real.try_claim().unwrap()),
        };
        assert_eq!(claims.is_empty(), candidates.is_empty());
        for claim in claims {
            let (id, candidates) = (claim.id(), model.candidates(self.now));
            assert!(candidates.contains(&id), "a claim took job {id}, not one of {candidates:?}");
            let job = model.job(claim.id());
            (job.state, job.updated, job.attempts) = (State::Running, self.now.wall, job.attempts + 1);
            assert_eq!((&*claim, claim.attempt()), (&job.payload, job.attempts));
            self.tokens += 1;
            model.note_start(claim.id(), self.now);
            self.log.open_answers.push(format!("a claim of job {}", claim.id()));
            model.leases.insert(claim.id(), Lease { token: self.tokens, expiry: self.now.tick + LEASE });
            self.held.push(Held { queue, token: self.tokens, claim });
        }
    }

    fn is_held(&self, held: &Held) -> bool {
        self.model[held.queue]
            .leases
            .get(&held.claim.id())
            .is_some_and(|lease| lease.token == held.token && self.now.tick < lease.expiry)
    }

    fn settle(&mut self) {
        if self.held.is_empty() {
            return;
        }
        let held = self.held.swap_remove(self.rng.usize(..self.held.len()));
        let (choice, seconds, now) = (self.rng.u32(0..12), self.rng.i64(0..50), self.now);
        if choice >= 10 {
            return self.transact(Some(held));
        }
        let (is_held, queue, id) = (self.is_held(&held), held.queue, held.claim.id());
        let outcome = match choice {
            0 => held.claim.ack_with(&choice),
            1 => held.claim.retry("for now"),
            2 => held.claim.retry_after(span(seconds), "for a while"),
            3 => held.claim.fail("for good"),
            4 => held.claim.release(),
            5 => held.claim.snooze(span(seconds)),
            6 => (held.claim.extend(span(seconds)), self.held.push(held)).0,
            7 => (drop(held), if is_held { Ok(()) } else { Err(Error::LeaseLost) }).1,
            _ => held.claim.ack(),
        };
        if !is_held {
            self.log.tally.add("lost leases", 1);
            return assert!(matches!(outcome, Err(Error::LeaseLost)));
        }
        outcome.unwrap();
        let model = &mut self.model[queue];
        match choice {
            1 | 7 => model.attempt_failed(id, Some(BACKOFF), now),
            2 => model.attempt_failed(id, Some(seconds), now),
            3 => model.attempt_failed(id, None, now),
            4 => model.give_back(id, 0, now),
            5 => model.give_back(id, seconds, now),
            6 => drop(
                model
                    .leases
                    .entry(id)
                    .and_modify(|lease| lease.expiry = lease.expiry.max(now.tick + seconds)),
            ),
            _ => {
                model.job(id).result = (choice == 0).then_some(choice);
                model.finish(id, State::Completed, now);
            }
        }
    }

    fn change_by_id(&mut self) {
        let id: JobId =
            self.rng.u64(self.ids.0.saturating_sub(600)..self.ids.0 + 3).to_string().parse().unwrap();
        let model = &mut self.model[usize::from(self.model[1].jobs.contains_key(&id))];
        let job = model.jobs.get(&id);
        assert_eq!(self.store.job(id).unwrap().as_ref().map(as_model).as_ref(), job);
        let (state, now, number) = (job.map(|job| job.state), self.now, self.rng.i64(-20..40));
        let is_waiting = matches!(state, Some(State::Ready | State::Scheduled));
        let choice = self.rng.u32(0..4);
        let (changed, may_change) = match choice {
            0 => (self.store.cancel(id), is_waiting || state == Some(State::Running)),
            1 => (
                self.store.retry(id),
                matches!(state, Some(State::Failed | State::Cancelled)) && model.revive(id, now),
            ),
            2 => (self.store.reschedule(id, moment(now.wall + number)), is_waiting),
            _ => (self.store.set_score(id, number), is_waiting),
        };
        assert_eq!(changed.unwrap(), may_change);
        match choice {
            _ if !may_change => {}
            0 => model.finish(id, State::Cancelled, now),
            1 => {}
            2 => model.enqueue(id, now.wall + number, now),
            _ => model.job(id).score = number,
        }
    }

    fn test_key(&mut self, queue: usize) {
        let key = self.random_key();
        let (real, model) = (&self.real[queue], &mut self.model[queue]);
        assert_eq!(real.key_holder(&key).unwrap(), model.keys.get(&key).map(|(id, _)| *id));
        if self.rng.bool() {
            assert_eq!(real.forget_key(&key).unwrap(), model.keys.remove(&key).is_some());
        }
    }

    fn steer(&mut self, queue: usize) {
        let (group, max_running) = (self.random_group(), self.rng.bool().then(|| self.rng.usize(1..6)));
        let min_interval = Some(self.rng.i64(-6..12)).filter(|&seconds| seconds > 0);
        let limits = reference::Limits { max_running, min_interval };
        match self.rng.u32(0..6) {
            0 => {
                self.model[queue].paused = self.rng.u32(0..8) == 0;
                if self.model[queue].paused { self.real[queue].pause() } else { self.real[queue].resume() }
                    .unwrap();
            }
            1 => {
                // A long interval for a whole queue would keep it from ever running dry.
                let limits =
                    reference::Limits { min_interval: min_interval.filter(|&seconds| seconds < 3), ..limits };
                self.model[queue].set_limits(limits, self.now);
                self.real[queue].set_limits(limits.into()).unwrap();
            }
            2 => {
                let until = self.now.wall + self.rng.i64(-5..40);
                self.model[1].group_pauses.insert(group.clone(), until);
                self.real[1].pause_group(&group, moment(until)).unwrap();
            }
            choice => self.limit_groups((choice > 3).then_some(group), limits),
        }
    }

    /// Sets the limits of one group, or the default.
    fn limit_groups(&mut self, group: Option<String>, limits: reference::Limits) {
        let (real, model) = (&self.real[1], &mut self.model[1]);
        let is_concerned = |name: &String| group.as_ref().is_none_or(|group| group == name);
        let names = model.last_starts.keys().filter(|name| is_concerned(name));
        let in_doubt = Vec::from_iter(names.filter(|name| !model.must_remember(name, self.now)).cloned());
        match &group {
            Some(group) => real
                .set_group_limits(group, limits.into())
                .map(|()| _ = model.group_limits.insert(group.clone(), limits)),
            None => {
                real.set_default_group_limits(limits.into()).map(|()| model.default_group_limits = limits)
            }
        }
        .unwrap();
        let statuses = real.groups(99).unwrap();
        for name in in_doubt {
            let rests = statuses.iter().any(|status| status.name == name && status.throttled_for.is_some());
            self.log.open_answers.push(format!("group {name:?} rests: {rests}"));
            if model.is_group_resting(&name, self.now) && !rests {
                model.last_starts.remove(&name);
            }
        }
    }

    fn change_schedule(&mut self) {
        let (real, model, now) = (&self.real[0], &mut self.model[0], self.now);
        if self.rng.u32(0..4) == 0 {
            return assert_eq!(real.remove_schedule("tick").unwrap(), model.schedule.take().is_some());
        }
        let (interval, catch_up) = ([10, 25][self.rng.usize(..2)], [1, 4][self.rng.usize(..2)]);
        let missed = if catch_up == 1 { MissedSlots::RunOnce } else { MissedSlots::CatchUp(catch_up as u32) };
        real.schedule("tick", Schedule::every(span(interval)).unwrap().missed(missed), &"tick".to_owned())
            .unwrap();
        let next =
            model.schedule.filter(|old| old.interval == interval).map_or(now.wall + interval, |old| old.next);
        model.schedule = Some(reference::Schedule { interval, catch_up, next, armed: true });
        model.fire_schedule(now, || self.ids.next());
    }

    fn change_in_bulk(&mut self, queue: usize) {
        let (real, model, now) = (&self.real[queue], &mut self.model[queue], self.now);
        let state = [State::Ready, State::Scheduled, State::Completed, State::Failed, State::Cancelled]
            [self.rng.usize(..5)];
        let age = self.rng.i64(-100..600).max(0);
        let mut ids = model.ids(|job| job.state == state && (age == 0 || job.updated <= now.wall - age));
        ids.sort_by_key(|id| (model.jobs[id].updated, *id));
        if matches!(state, State::Failed | State::Cancelled) && self.rng.bool() {
            let revived = ids.into_iter().filter(|&id| model.revive(id, now)).count();
            return assert_eq!(real.retry_all(state, span(age)).unwrap(), revived as u64);
        }
        let removed = if self.rng.u32(0..8) == 0 {
            ids = model.ids(|job| matches!(job.state, State::Ready | State::Scheduled));
            real.clear()
        } else {
            real.purge(state, span(age))
        };
        assert_eq!(removed.unwrap(), ids.len() as u64);
        ids.into_iter().for_each(|id| model.remove(id));
    }
}
