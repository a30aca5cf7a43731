//! Random operations, clock jumps and reopens, against a plain queue in memory. Checkpoints are
//! tiny, so that an episode crosses many seals, merges and volumes.

mod operations;
mod reference;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use sledq::{
    Backoff, Claim, Codec, JobId, ManualClock, PersistentQueue, QueueOptions, Retention, State, Store,
    StoreOptions,
};

use self::reference::{Clocks, Job, Time};
use crate::campaign::{self, Case, Tally, size};

const OPERATIONS_PER_EPISODE: u64 = 5000;
const START: Time = 1_000_000_000;

#[test]
fn every_operation_agrees_with_a_plain_queue() {
    campaign::run(
        "model",
        |tally| tally.get("operations") >= size(40_000, 10_000_000),
        |Case { rng, .. }| {
            let dir = tempfile::tempdir().unwrap();
            let mut episode = Episode::new(dir.path().to_owned(), rng);
            (0..OPERATIONS_PER_EPISODE).for_each(|_| episode.operate());
            episode.compare_everything();
            episode.tally.add("operations", OPERATIONS_PER_EPISODE);
            episode.store.close().unwrap();
            episode.tally
        },
    );
}

fn span(seconds: Time) -> Duration {
    Duration::from_secs(seconds.try_into().unwrap())
}

fn moment(time: Time) -> SystemTime {
    SystemTime::UNIX_EPOCH + span(time)
}

fn time_of(moment: SystemTime) -> Time {
    moment.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() as Time
}

/// Hands out the ids that the store must.
struct Ids(u64);

impl Ids {
    fn next(&mut self) -> JobId {
        self.0 += 1;
        self.0.to_string().parse().unwrap()
    }
}

struct Held {
    queue: usize,
    token: u64,
    claim: Claim<String>,
}

struct Episode {
    path: PathBuf,
    options: StoreOptions,
    store: Store,
    clock: ManualClock,
    now: Clocks,
    /// The first is plain, and the second has groups.
    real: [PersistentQueue<String>; 2],
    model: [reference::Queue; 2],
    held: Vec<Held>,
    ids: Ids,
    tokens: u64,
    /// Out of 100 operations. Some episodes build a backlog, and some run dry.
    push_share: u32,
    rng: Rng,
    tally: Tally,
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

fn as_model(job: &sledq::Job) -> Job {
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
    fn new(path: PathBuf, mut rng: Rng) -> Self {
        let clock = ManualClock::new(moment(START));
        let options = Store::options().clock(clock.clone()).tiny_checkpoints(rng.u64(16 << 10..256 << 10));
        let store = options.open(&path).unwrap();
        let (real, now, push_share) = (open_queues(&store), Clocks { wall: START, tick: 0 }, rng.u32(12..40));
        Self {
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
            tally: Tally::default(),
        }
    }

    fn pass_time(&mut self, seconds: Time) {
        self.now = Clocks { wall: self.now.wall + seconds, tick: self.now.tick + seconds };
        self.clock.advance(span(seconds));
        self.do_chores();
    }

    fn jump_wall_clock(&mut self) {
        self.now.wall += self.rng.i64(-200..400);
        self.clock.set(moment(self.now.wall));
        self.do_chores();
        self.tally.add("clock jumps", 1);
    }

    fn do_chores(&mut self) {
        self.model.iter_mut().for_each(|queue| queue.do_chores(self.now, || self.ids.next()));
    }

    fn reopen(&mut self) {
        self.store.close().unwrap();
        self.held.clear();
        let closed_for = self.rng.i64(0..100);
        for queue in &mut self.model {
            queue.end_expired_leases(self.now);
            queue.leases.clone().into_keys().for_each(|id| queue.give_back(id, 0, self.now));
            queue.last_starts.clear();
            queue
                .schedule
                .iter_mut()
                .for_each(|schedule| schedule.armed = schedule.next > self.now.wall + closed_for);
        }
        self.pass_time(closed_for);
        self.store = self.options.open(&self.path).unwrap();
        // Without options, so that the stored ones must serve.
        self.real = ["plain", "grouped"].map(|name| self.store.queue(name).unwrap());
        self.pass_time(0);
        self.tally.add("reopens", 1);
    }

    fn compare_counts(&self, index: usize) {
        let (counts, model) = (self.real[index].counts(), &self.model[index]);
        let mut expected = BTreeMap::new();
        model.jobs.values().for_each(|job| *expected.entry(job.state).or_insert(0) += 1);
        State::ALL.iter().for_each(|state| {
            assert_eq!(counts.of(*state), expected.get(state).copied().unwrap_or(0), "{state}")
        });
    }

    fn compare_everything(&mut self) {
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
            let next_slots: Vec<_> =
                real.schedules().unwrap().iter().map(|info| info.next_slot().map(time_of)).collect();
            assert_eq!(next_slots, Vec::from_iter(model.schedule.map(|schedule| Some(schedule.next))));
        }
        assert_eq!(
            self.store.verify().unwrap().keys,
            self.model.iter().map(|queue| queue.keys.len() as u64).sum::<u64>()
        );
        self.tally.add("whole comparisons", 1);
    }
}
