//! Random pushes, sets and settings on one queue, against the [rules](super::buffer_rules) of a buffer.

use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use sledq::{
    ClaimSet, JobId, JobOptions, Limits, ManualClock, PersistentQueue, Pushed, QueueOptions, State, Store,
    StoreOptions, Take, WhenFull,
};

use super::buffer_rules::{Buffer, Job};
use super::queues::{Ids, moment, span};
use super::reference::Time;
use super::{Log, Setup, kind_of};
use crate::backend::Opened;

/// Payloads are whole pages, and a cap is nearly one more than its pages. So the size of a record, which differs between
/// backends, decides nothing.
const PAGE: usize = 10_000;
const START: Time = 1_000_000_000;

struct Episode<'a> {
    setup: Setup,
    path: &'a Path,
    options: StoreOptions,
    store: Opened,
    clock: ManualClock,
    now: Time,
    real: PersistentQueue<String>,
    model: Buffer,
    held: Vec<ClaimSet<String>>,
    groups: &'static [&'static str],
    ids: Ids,
    rng: Rng,
    log: Log,
}

pub(super) fn episode(setup: Setup, mut rng: Rng) -> Log {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(moment(START)));
    let options = Store::options().clock(clock.clone()).tiny_checkpoints(rng.u64(64 << 10..1 << 20));
    let store = setup.backend.open(&options, dir.path());
    let mut episode = Episode {
        real: store.queue_with("buffer", QueueOptions::new().max_attempts(u32::MAX)).unwrap(),
        groups: if rng.bool() { &[""] } else { &["", "a", "b", "c"] },
        path: dir.path(),
        now: START,
        model: Buffer::default(),
        held: Vec::new(),
        ids: Ids(0),
        log: Log::default(),
        setup,
        options,
        store,
        clock,
        rng,
    };
    (0..4).for_each(|_| episode.change_settings());
    (0..setup.operations).for_each(|_| episode.operate());
    episode.compare_jobs();
    episode.store.verify().unwrap();
    episode.store.close().unwrap();
    episode.log.tally.add("dropped", episode.model.dropped);
    episode.log.tally.add("expired", episode.model.expired);
    episode.log
}

impl Episode<'_> {
    fn operate(&mut self) {
        let mut seconds = 0;
        match self.rng.u32(0..100) {
            0..35 => self.push(),
            35..55 => self.take(),
            55..77 => self.settle(),
            77..84 => self.change_by_id(),
            84..93 => seconds = self.rng.i64(1..10),
            93..97 => self.change_settings(),
            97 if self.setup.reopens => self.reopen(),
            _ => self.compare_jobs(),
        }
        // It returns once the work that is due has been done.
        self.clock.advance(span(seconds));
        self.now += seconds;
        self.model.expire(self.now);
        let (stats, model) = (self.real.stats().unwrap(), &self.model);
        assert_eq!(
            (stats.bytes as usize / PAGE, stats.totals.dropped, stats.totals.expired, stats.held_up_by),
            (model.pages(), model.dropped, model.expired, model.held_up_by())
        );
    }

    fn push(&mut self) {
        // The records of all jobs together stay below a page.
        if self.model.jobs.len() > 60 {
            return self.take();
        }
        let rng = &mut self.rng;
        let (delay, key) =
            (rng.i64(-100..20).max(0), (rng.u32(0..4) == 0).then(|| rng.u32(0..20).to_string()));
        let job = Job {
            state: State::Ready,
            due: (delay > 0).then_some(self.now + delay),
            pages: [1, 1, 1, 2, 4][rng.usize(..5)],
            score: [0, 0, 0, rng.i64(-2..3)][rng.usize(..4)],
            group: self.groups[rng.usize(..self.groups.len())],
            pushed: self.now,
            expire_after: (rng.u32(0..6) == 0).then(|| rng.i64(1..100)),
            keeps_place: false,
            key,
        };
        let options = JobOptions::new().score(job.score).group(job.group).delay(span(delay));
        let options = job.expire_after.map(span).into_iter().fold(options, JobOptions::expire_after);
        let (jobs, payload) =
            (if job.key.is_some() { 1 } else { rng.usize(1..4) }, "x".repeat(job.pages * PAGE));
        let mut commit = self.store.transaction();
        for _ in 0..jobs {
            match &job.key {
                Some(key) => commit.push_unique(&self.real, key, &payload, options.clone()).unwrap(),
                None => commit.push_with(&self.real, &payload, options.clone()).unwrap(),
            }
        }
        let answers = commit.try_commit().map_err(|error| kind_of(&error));
        if let Some(holder) = job.key.as_ref().and_then(|key| self.model.holder(key)) {
            return assert_eq!(answers, Ok(vec![Pushed::Duplicate(holder)]));
        }
        let ids = self
            .model
            .make_room(jobs * job.pages)
            .map(|()| Vec::from_iter((0..jobs).map(|_| self.ids.next())));
        self.model.jobs.extend(ids.iter().flatten().map(|id| (*id, job.clone())));
        self.log.tally.add("refusals", ids.is_err().into());
        assert_eq!(answers, ids.map(|ids| ids.into_iter().map(Pushed::New).collect()).map_err(str::to_owned));
    }

    fn take(&mut self) {
        let (max, max_pages, model) = (self.rng.usize(1..7), self.rng.usize(1..12), &mut self.model);
        let take = Take::up_to(max).bytes(max_pages * PAGE + PAGE / 2).timeout(Duration::ZERO);
        let (set, mut last, mut pages) = (self.real.claim_many(take).unwrap().unwrap(), None, 0);
        model.apply_due(self.now);
        for claim in set.claims() {
            assert!(model.candidates(last).contains(&claim.id()), "job {} is out of turn", claim.id());
            let job = model.jobs.get_mut(&claim.id()).unwrap();
            assert_eq!(claim.len(), job.pages * PAGE);
            (job.state, last, pages) = (State::Running, Some(claim.id()), pages + job.pages);
            self.log.open_answers.push(format!("a claim of job {}", claim.id()));
        }
        assert!(set.len() <= max && (pages <= max_pages || set.len() == 1));
        let (next, is_too_large) =
            (model.candidates(last), |id| !set.is_empty() && pages + model.jobs[id].pages > max_pages);
        assert!(
            set.len() == max || next.is_empty() || next.iter().any(is_too_large),
            "the set lacks one of {next:?}"
        );
        self.log.tally.add("empty sets beside ready jobs", (set.is_empty() && model.pages() > 0).into());
        self.held.extend(Some(set).filter(|set| !set.is_empty()));
    }

    fn settle(&mut self) {
        let Some(index) = self.rng.choice(0..self.held.len()) else { return };
        let mut set = self.held.swap_remove(index);
        self.held.extend(Some(set.split_off(self.rng.usize(1..9))).filter(|rest| !rest.is_empty()));
        let (held, lost): (Vec<_>, Vec<_>) =
            set.claims().iter().map(|claim| claim.id()).partition(|id| self.model.jobs.contains_key(id));
        let (seconds, choice) = (self.rng.i64(1..15), self.rng.u32(0..16));
        let (named, state, due) = match choice {
            0 => (set.fail("for good"), State::Failed, None),
            1..3 => (set.release(), State::Ready, None),
            3..6 => (set.retry_after(span(seconds), "for now"), State::Ready, Some(self.now + seconds)),
            6 => (set.snooze(span(seconds)), State::Ready, Some(self.now + seconds)),
            _ => (set.ack(), State::Completed, None),
        };
        assert_eq!(named.unwrap(), lost);
        held.into_iter().for_each(|id| self.model.stop(id, state, due));
        self.model.jobs.retain(|_, job| job.state != State::Completed);
    }

    fn change_by_id(&mut self) {
        let any = self.rng.choice(Vec::from_iter(self.model.jobs.keys().copied()));
        let Some(id) = self.model.held_up_by().or(any) else { return };
        let job = self.model.jobs[&id].clone();
        let (is_failed, is_key_free) =
            (job.state == State::Failed, job.key.is_none_or(|key| self.model.holder(&key).is_none()));
        let (choice, score) = (self.rng.u32(0..4), self.rng.i64(-2..3));
        let (changed, may_change) = match choice {
            0 => (self.store.cancel(id), !is_failed || job.keeps_place),
            1 => (self.store.purge(id), job.state != State::Running),
            2 => (self.store.retry(id), is_failed && is_key_free),
            _ => (self.store.set_score(id, score), job.state == State::Ready),
        };
        assert_eq!(changed.unwrap(), may_change);
        match choice {
            _ if !may_change => {}
            0 | 1 => drop(self.model.jobs.remove(&id)),
            2 => self.model.stop(id, State::Ready, None),
            _ => self.model.jobs.get_mut(&id).unwrap().score = score,
        }
    }

    fn change_settings(&mut self) {
        let (rng, model) = (&mut self.rng, &mut self.model);
        match rng.u32(0..5) {
            0 => model.max_pages = (rng.u32(0..4) > 0).then(|| rng.usize(3..40)),
            1 => {
                model.when_full =
                    [WhenFull::Wait, WhenFull::Refuse, WhenFull::DropOldest, WhenFull::DropOldest]
                        [rng.usize(..4)]
            }
            2 => model.expire_after = rng.bool().then(|| rng.i64(5..80)),
            3 => model.is_ordered = rng.bool(),
            _ => model.has_ordered_groups = rng.bool() && self.groups.len() > 1,
        }
        let options = QueueOptions::new()
            .max_bytes(model.max_pages.map_or(u64::MAX, |pages| ((pages + 1) * PAGE - 1) as u64))
            .when_full(model.when_full)
            .expire_after(model.expire_after.map_or(Duration::MAX, span));
        self.store.queue_with::<String>("buffer", options).unwrap();
        self.real.set_limits(Limits::new().ordered(model.is_ordered)).unwrap();
        if self.groups.len() > 1 {
            self.real.set_default_group_limits(Limits::new().ordered(model.has_ordered_groups)).unwrap();
        }
    }

    fn reopen(&mut self) {
        self.store.close().unwrap();
        for claim in self.held.drain(..).flat_map(ClaimSet::into_claims) {
            self.model.stop(claim.id(), State::Ready, None);
        }
        self.store = self.setup.backend.open(&self.options, self.path);
        self.real = self.store.queue("buffer").unwrap();
        self.log.tally.add("reopens", 1);
    }

    fn compare_jobs(&self) {
        let stands = |job: sledq::Job| {
            (job.id(), if job.state() == State::Scheduled { State::Ready } else { job.state() })
        };
        let states = [State::Ready, State::Scheduled, State::Running, State::Failed];
        let mut listed: Vec<(JobId, State)> = states
            .into_iter()
            .flat_map(|state| self.real.jobs(state))
            .map(Result::unwrap)
            .map(stands)
            .collect();
        listed.sort();
        assert_eq!(listed, Vec::from_iter(self.model.jobs.iter().map(|(id, job)| (*id, job.state))));
    }
}
