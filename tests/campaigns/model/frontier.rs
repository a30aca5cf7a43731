//! Random keyed pushes, claims and limits on one queue, against the [rules](super::frontier_rules) of a frontier.

use std::path::Path;

use fastrand::Rng;
use sledq::{
    Claim, Compression, CoolDown, Hold, JobId, JobOptions, Limits, ManualClock, OnDuplicate, PersistentQueue,
    QueueOptions, State, Store, StoreOptions,
};

use super::frontier_rules::{Frontier, Push};
use super::queues::{Ids, moment, span};
use super::reference::Time;
use super::{Log, Setup};
use crate::backend::Opened;

const START: Time = 1_000_000_000;

struct Episode<'a> {
    setup: Setup,
    path: &'a Path,
    options: StoreOptions,
    store: Opened,
    clock: ManualClock,
    now: Time,
    real: PersistentQueue<String>,
    model: Frontier,
    held: Vec<Claim<String>>,
    groups: &'static [&'static str],
    /// Keys are drawn from a window that moves on, since those that are held for ever get used up.
    pushes: u32,
    ids: Ids,
    rng: Rng,
    log: Log,
}

pub(super) fn episode(setup: Setup, mut rng: Rng) -> Log {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(moment(START)));
    let options = Store::options().clock(clock.clone()).tiny_checkpoints(rng.u64(16 << 10..256 << 10));
    let store = setup.backend.open(&options, dir.path());
    // A store forgets rests when it closes.
    let cool_down = (!setup.reopens || rng.u32(0..3) == 0).then(|| rng.i64(0..3)).filter(|&times| times > 0);
    let mut episode = Episode {
        real: store.queue_with("frontier", QueueOptions::new().max_attempts(u32::MAX)).unwrap(),
        groups: if rng.u32(0..4) == 0 { &[""] } else { &["", "a", "b", "c"] },
        path: dir.path(),
        now: START,
        model: Frontier { cool_down, ..Frontier::default() },
        held: Vec::new(),
        pushes: 0,
        ids: Ids(0),
        log: Log::default(),
        setup,
        options,
        store,
        clock,
        rng,
    };
    episode.change_settings();
    (0..setup.operations).for_each(|_| episode.operate());
    episode.compare();
    episode.store.verify().unwrap();
    episode.store.close().unwrap();
    episode.log
}

impl Episode<'_> {
    fn operate(&mut self) {
        let mut seconds = 0;
        match self.rng.u32(0..100) {
            0..35 => self.commit(None),
            35..58 => self.take(),
            58..78 => self.settle(),
            78..83 => self.change_by_id(),
            83..91 => seconds = self.rng.i64(1..10),
            91..95 => self.change_settings(),
            95 if self.setup.reopens && self.model.cool_down.is_none() => self.reopen(),
            _ => self.compare(),
        }
        self.clock.advance(span(seconds));
        self.now += seconds;
    }

    /// Of many sizes, and some too large for the journal.
    fn payload(&mut self) -> String {
        format!("{} ", self.rng.u32(..)).repeat([1, 1, 30, 300, 5000][self.rng.usize(..5)])
    }

    /// Some pushes, and perhaps an ack with them.
    fn commit(&mut self, ack: Option<Claim<String>>) {
        let (mut commit, mut pushes) = (self.store.transaction(), Vec::new());
        // With several keys, the order in which successors get their ids is left open.
        let first_key = self.pushes / 10 + self.rng.u32(0..8);
        for _ in 0..[1, 1, 2, 4][self.rng.usize(..4)] {
            let (payload, rng) = (self.payload(), &mut self.rng);
            let (key, delay) =
                (if rng.bool() { first_key } else { u32::MAX - self.pushes / 2 }, rng.i64(-40..20).max(0));
            let is_running = |key: u32| {
                self.model
                    .holders
                    .get(&key.to_string())
                    .and_then(|id| self.model.jobs.get(id))
                    .is_some_and(|job| job.running_since.is_some())
            };
            let key = if is_running(key) { first_key } else { key };
            let push = Push {
                key: key.to_string(),
                is_held_for_ever: key % 3 == 0,
                on_duplicate: [OnDuplicate::Keep, OnDuplicate::Replace, OnDuplicate::IfMoreUrgent]
                    [rng.usize(..3)],
                score: rng.i64(-3..4),
                due: self.now + delay,
                group: self.groups[rng.usize(..self.groups.len())],
                payload,
            };
            let hold = if push.is_held_for_ever { Hold::Forever } else { Hold::Unfinished };
            let options = JobOptions::new().score(push.score).delay(span(delay)).group(push.group);
            commit
                .push_unique(
                    &self.real,
                    &push.key,
                    &push.payload,
                    options.hold_key(hold).on_duplicate(push.on_duplicate),
                )
                .unwrap();
            pushes.push(push);
        }
        self.pushes += 1;
        // An ack that frees its key does so before the pushes.
        let frees_key =
            |id: &JobId| !self.model.jobs[id].push.is_held_for_ever && self.model.successor_of(*id).is_none();
        let (first, last): (Vec<_>, Vec<_>) = ack.iter().map(Claim::id).partition(frees_key);
        first.into_iter().for_each(|id| self.model.finish(id, self.now));
        let expected = self.model.push_all(&pushes, &mut self.ids);
        last.into_iter().for_each(|id| self.model.finish(id, self.now));
        ack.into_iter().for_each(|claim| commit.ack(claim));
        assert_eq!(commit.commit().unwrap(), expected);
    }

    fn take(&mut self) {
        let candidates = self.model.candidates(self.now);
        let Some(claim) = self.real.try_claim().unwrap() else { return assert_eq!(candidates, []) };
        assert!(candidates.contains(&claim.id()), "job {} is not one of {candidates:?}", claim.id());
        let job = self.model.start(claim.id(), self.now);
        assert!(*claim == job.push.payload, "job {} has another payload", claim.id());
        assert_eq!(
            (claim.attempt(), claim.score(), claim.group().unwrap_or("")),
            (job.attempts, job.push.score, job.push.group)
        );
        self.held.push(claim);
    }

    fn settle(&mut self) {
        let Some(index) = self.rng.choice(0..self.held.len()) else { return };
        let (claim, seconds, payload) = (self.held.swap_remove(index), self.rng.i64(0..15), self.payload());
        let (id, now, choice) = (claim.id(), self.now, self.rng.u32(0..12));
        let has_successor = self.model.successor_of(id).is_some();
        self.log.tally.add("successors", has_successor.into());
        match choice {
            0 | 1 => claim.repeat_after(span(seconds)),
            2 | 3 => claim.repeat_with(span(seconds), &payload),
            4 | 5 => claim.retry_after(span(seconds), "for now"),
            6 => claim.snooze(span(seconds)),
            7 => claim.fail("for good"),
            8 | 9 => claim.ack(),
            _ => return self.commit(Some(claim)),
        }
        .unwrap();
        if choice > 6 || choice < 4 && has_successor {
            return self.model.finish(id, now);
        }
        let job = self.model.stop(id, now);
        job.push.due = now + seconds;
        match choice {
            0 | 1 => job.attempts = 0,
            2 | 3 => (job.attempts, job.push.payload) = (0, payload),
            6 => job.attempts -= 1,
            _ => {}
        }
    }

    fn change_by_id(&mut self) {
        let Some(id) = self.rng.choice(Vec::from_iter(self.model.jobs.keys().copied())) else { return };
        let (job, score) = (self.model.jobs.get_mut(&id).unwrap(), self.rng.i64(-3..4));
        if job.running_since.is_none() && job.follows.is_none() && self.rng.bool() {
            job.push.score = score;
            assert!(self.store.set_score(id, score).unwrap());
        } else {
            assert!(self.store.cancel(id).unwrap());
            self.held.retain(|claim| claim.id() != id);
            self.model.finish(id, self.now);
        }
    }

    fn change_settings(&mut self) {
        let most_used = self.model.used.values().copied().max().unwrap_or(0);
        self.model.budget =
            (self.rng.u32(0..4) > 0).then(|| most_used.saturating_add_signed(self.rng.i64(-2..4)));
        let limits = self.model.budget.into_iter().fold(Limits::new(), Limits::budget);
        let cool_down = self.model.cool_down.map(|times| CoolDown::times(times as f64));
        self.real.set_default_group_limits(cool_down.into_iter().fold(limits, Limits::cool_down)).unwrap();
        let compression = if self.rng.bool() { Compression::Lz4 } else { Compression::None };
        self.real = self.store.queue_with("frontier", QueueOptions::new().compression(compression)).unwrap();
    }

    fn reopen(&mut self) {
        self.store.close().unwrap();
        self.held.drain(..).for_each(|claim| self.model.stop(claim.id(), self.now).attempts -= 1);
        self.store = self.setup.backend.open(&self.options, self.path);
        self.real = self.store.queue("frontier").unwrap();
        self.log.tally.add("reopens", 1);
    }

    fn compare(&self) {
        let states = [State::Ready, State::Scheduled, State::Running, State::Waiting];
        let mut listed =
            Vec::from_iter(states.into_iter().flat_map(|state| self.real.jobs(state)).map(Result::unwrap));
        listed.sort_by_key(sledq::Job::id);
        assert_eq!(
            Vec::from_iter(listed.iter().map(sledq::Job::id)),
            Vec::from_iter(self.model.jobs.keys().copied())
        );
        for (real, (&id, job)) in listed.iter().zip(&self.model.jobs) {
            assert!(real.payload::<String>().unwrap() == job.push.payload, "job {id} has another payload");
            assert_eq!(
                (id, real.score(), real.follows(), real.state() == State::Running),
                (id, job.push.score, job.follows, job.running_since.is_some())
            );
            assert_eq!(self.real.key_holder(&job.push.key).unwrap(), Some(job.follows.unwrap_or(id)));
        }
        for &name in self.groups {
            let ready =
                listed.iter().filter(|job| job.state() == State::Ready && job.group().unwrap_or("") == name);
            let group = self.real.group(name).unwrap();
            assert_eq!(
                (name, group.backlog, group.used),
                (name, ready.count() as u64, self.model.used.get(name).copied().unwrap_or(0))
            );
        }
    }
}
