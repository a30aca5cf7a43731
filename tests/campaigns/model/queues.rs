//! Random operations, clock jumps and reopens, against a plain queue in memory. Checkpoints are
//! tiny, so that an episode crosses many seals, merges and volumes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use sledq::{
    Backoff, Claim, Codec, JobId, ManualClock, PersistentQueue, QueueOptions, Retention, State, Store,
    StoreOptions,
};

use super::reference::{self, Clocks, Job, Time};
use super::{Log, Setup};
use crate::backend::{Backend, Opened};

const START: Time = 1_000_000_000;

pub(super) fn episode(setup: Setup, rng: Rng) -> Log {
    let dir = tempfile::tempdir().unwrap();
    let mut episode = Episode::new(setup, dir.path().to_owned(), rng);
    for _ in 0..setup.operations {
        episode.operate();
        episode.model[1].note_empty_groups();
    }
    episode.compare_everything();
    episode.store.close().unwrap();
    episode.log
}

pub(super) fn span(seconds: Time) -> Duration {
    Duration::from_secs(seconds.try_into().unwrap())
}

pub(super) fn moment(time: Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + span(time)
}

fn time_of(moment: SystemTime) -> Time {
    moment.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() as Time
}

/// Hands out the ids that the store must.
pub(super) struct Ids(pub u64);

impl Ids {
    pub fn next(&mut self) -> JobId {
        self.0 += 1;
        self.0.to_string().parse().unwrap()
    }
}

pub(super) struct Held {
    pub queue: usize,
    pub token: u64,
    pub claim: Claim<String>,
}

pub(super) struct Episode {
    setup: Setup,
    path: PathBuf,
    options: StoreOptions,
    pub store: Opened,
    clock: ManualClock,
    pub now: Clocks,
    /// The first is plain, and the second has groups.
    pub real: [PersistentQueue<String>; 2],
    pub model: [reference::Queue; 2],
    pub held: Vec<Held>,
    pub ids: Ids,
    pub tokens: u64,
    /// Out of 100 operations. Some episodes build a backlog, and some run dry.
    pub push_share: u32,
    pub rng: Rng,
    pub log: Log,
}

fn open_queues(store: &Store) -> [PersistentQueue<String>; 2] {
    [("plain", Codec::Bincode), ("grouped", Codec::Json)].map(|(name, codec)| {
        let options = QueueOptions::new()
            .codec(codec)
            .lease(span(reference::LEASE))
            .max_attempts(3)
            .backoff(Backoff::fixed(span(reference::BACKOFF)))
            .keep_completed(Retention::newest(reference::KEPT_COMPLETED as u64))
            .keep_cancelled(Retention::newest(reference::KEPT_CANCELLED as u64))
            .keep_results(Retention::all().max_age(span(reference::KEPT_RESULTS_AGE)));
        store.queue_with(name, options).unwrap()
    })
}

pub(super) fn as_model(job: &sledq::Job) -> Job {
    Job {
        state: job.state(),
        score: job.score(),
        group: job.group().unwrap_or_default().to_owned(),
        attempts: job.attempts(),
        max_attempts: job.max_attempts(),
        created: time_of(job.created()),
        updated: time_of(job.updated()),
        due: job.due().map(time_of),
        errors: job.errors().len(),
        payload: job.payload().unwrap(),
        result: job.result().unwrap(),
    }
}

impl Episode {
    fn new(setup: Setup, path: PathBuf, mut rng: Rng) -> Self {
        let clock = ManualClock::new(moment(START));
        let options = Store::options().clock(clock.clone()).tiny_checkpoints(rng.u64(16 << 10..256 << 10));
        let store = setup.backend.open(&options, &path);
        let (real, now, push_share) = (open_queues(&store), Clocks { wall: START, tick: 0 }, rng.u32(12..40));
        Self {
            setup,
            path,
            options,
            store,
            clock,
            now,
            real,
            model: Default::default(),
            held: Vec::new(),
            ids: Ids(0),
            tokens: 0,
            push_share,
            rng,
            log: Log::default(),
        }
    }

    pub fn pass_time(&mut self, seconds: Time) {
        self.now = Clocks { wall: self.now.wall + seconds, tick: self.now.tick + seconds };
        self.clock.advance(span(seconds));
        self.do_chores();
    }

    pub fn jump_wall_clock(&mut self) {
        self.now.wall += self.rng.i64(-200..400);
        self.clock.set(moment(self.now.wall));
        self.do_chores();
        self.log.tally.add("clock jumps", 1);
    }

    fn do_chores(&mut self) {
        self.model.iter_mut().for_each(|queue| queue.do_chores(self.now, || self.ids.next()));
    }

    pub fn reopen(&mut self) {
        if !self.setup.reopens {
            return;
        }
        self.store.close().unwrap();
        self.held.clear();
        let closed_for = self.rng.i64(0..100);
        for queue in &mut self.model {
            queue.end_expired_leases(self.now);
            queue.leases.clone().into_keys().for_each(|id| queue.give_back(id, 0, self.now));
            if self.setup.backend != Backend::Postgres {
                queue.last_starts.clear();
                queue.last_start = None;
            }
            queue
                .schedule
                .iter_mut()
                .for_each(|schedule| schedule.armed = schedule.next > self.now.wall + closed_for);
        }
        self.pass_time(closed_for);
        self.store = self.setup.backend.open(&self.options, &self.path);
        // Without options, so that the stored ones must serve.
        self.real = ["plain", "grouped"].map(|name| self.store.queue(name).unwrap());
        self.pass_time(0);
        self.log.tally.add("reopens", 1);
    }

    pub fn compare_counts(&self, index: usize) {
        let (counts, model) = (self.real[index].counts(), &self.model[index]);
        let mut expected = BTreeMap::new();
        model.jobs.values().for_each(|job| *expected.entry(job.state).or_insert(0) += 1);
        State::ALL.iter().for_each(|state| {
            assert_eq!(counts.of(*state), expected.get(state).copied().unwrap_or(0), "{state}")
        });
    }

    pub fn compare_everything(&mut self) {
        for (index, (real, model)) in self.real.iter().zip(&self.model).enumerate() {
            self.compare_counts(index);
            let mut listed: Vec<_> =
                real.all_jobs().map(Result::unwrap).map(|job| (job.id(), as_model(&job))).collect();
            let mut expected: Vec<_> = model.jobs.clone().into_iter().collect();
            expected.sort_by_key(|(id, job)| match job.state {
                State::Ready => (job.state, job.group.clone(), job.score, *id),
                State::Running => (job.state, String::new(), 0, *id),
                _ => (job.state, String::new(), job.due.unwrap_or(job.updated), *id),
            });
            // The order among groups is not promised, and this keeps the order within each.
            let ready = listed.iter().take_while(|(_, job)| job.state == State::Ready).count();
            listed[..ready].sort_by(|(_, a), (_, b)| a.group.cmp(&b.group));
            assert_eq!(listed.len(), expected.len());
            listed.iter().zip(&expected).for_each(|(listed, expected)| assert_eq!(listed, expected));
            self.log.open_answers.push(format!("{:?}", real.stats().unwrap().totals));
            let next_slots: Vec<_> =
                real.schedules().unwrap().iter().map(|info| info.next_slot().map(time_of)).collect();
            assert_eq!(next_slots, Vec::from_iter(model.schedule.map(|schedule| Some(schedule.next))));
        }
        assert_eq!(
            self.store.verify().unwrap().keys,
            self.model.iter().map(|queue| queue.keys.len() as u64).sum::<u64>()
        );
        self.log.tally.add("whole comparisons", 1);
    }
}
