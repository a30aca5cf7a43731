//! Several times a store's cap goes through it, and its files are measured before each step on the disk.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use sledq::internal::{DiskObserver, DiskStep};
use sledq::{Durability, Error, JobOptions, PersistentQueue, QueueOptions, State, Store, Take, WhenFull};
use tempfile::TempDir;

use crate::campaign::{self, Case, Tally, size};
use crate::disk::allocated_bytes;
use crate::files;

const MIB: u64 = 1 << 20;
/// A push has about this much, so that small jobs fill a store soon.
const BATCH_BYTES: usize = 16 << 10;

struct Gauge {
    root: PathBuf,
    peak: Mutex<u64>,
}

impl DiskObserver for Gauge {
    fn before(&self, step: DiskStep, _: &Path) -> io::Result<()> {
        // The files are largest just before one of these. The lock keeps other threads from beginning a step meanwhile.
        let mut peak = self.peak.lock();
        if matches!(step, DiskStep::Remove | DiskStep::Truncate | DiskStep::Rename) {
            *peak = allocated_bytes(&self.root).max(*peak);
        }
        Ok(())
    }
}

struct CappedStore {
    dir: TempDir,
    cap: u64,
    gauge: Arc<Gauge>,
}

impl CappedStore {
    fn new(cap: u64) -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { gauge: Arc::new(Gauge { root: dir.path().to_owned(), peak: Mutex::new(0) }), dir, cap }
    }

    fn open(&self, when_full: WhenFull) -> PersistentQueue<String> {
        let options = Store::options().max_disk_bytes(self.cap).durability(Durability::ProcessCrash);
        let store = options.observe_disk(self.gauge.clone()).open(self.dir.path()).unwrap();
        store.queue_with("capped", QueueOptions::new().when_full(when_full)).unwrap()
    }

    #[track_caller]
    fn assert_within_cap(&self) {
        let peak = allocated_bytes(self.dir.path()).max(*self.gauge.peak.lock());
        assert!(peak <= self.cap, "{peak} bytes under a cap of {}", self.cap);
    }
}

/// It says how long it is, so any job can be checked by itself.
fn payload(len: usize) -> String {
    format!("{len:08}") + &"x".repeat(len - 8)
}

fn take(queue: &PersistentQueue<String>, jobs: usize, rng: &mut Rng) -> usize {
    let set = queue.claim_many(Take::up_to(jobs).timeout(Duration::ZERO)).unwrap().unwrap();
    assert!(set.iter().all(|job| *job == payload(job.len())));
    let taken = set.len();
    if rng.u32(0..8) == 0 { set.release() } else { set.ack() }.unwrap();
    taken
}

fn churn(Case { number, mut rng }: Case) -> Tally {
    let (store, mut tally) =
        (CappedStore::new(size(16, [16, 16, 24, 40, 100][rng.usize(..5)]) * MIB), Tally::default());
    let lens = [size(400, 20)..600, 2000..30_000, 40_000..400_000, 100..60_000][number as usize % 4].clone();
    let (has_scores, has_groups, has_keys) = (number % 3 != 0, number % 5 == 1, number % 5 == 2);
    let when_full = if number % 7 % 3 == 2 { WhenFull::Refuse } else { WhenFull::DropOldest };
    let (mut queue, mut pushed, mut bytes) = (store.open(when_full), 0, 0);
    while bytes < size(2, 4) * store.cap {
        let (len, mut commit) = (rng.usize(lens.clone()), queue.store().transaction());
        let jobs = BATCH_BYTES.div_ceil(len);
        for job in 0..jobs {
            let options = JobOptions::new().score(if has_scores { rng.i64(0..1000) } else { 0 });
            let options = if has_groups { options.group(rng.u32(0..20).to_string()) } else { options };
            match has_keys {
                true => commit.push_unique(&queue, format!("key-{pushed}-{job}"), &payload(len), options),
                false => commit.push_with(&queue, &payload(len), options),
            }
            .unwrap();
        }
        match commit.commit() {
            Ok(_) => (pushed, bytes) = (pushed + jobs as u64, bytes + (jobs * len) as u64),
            Err(Error::Full { .. }) if when_full == WhenFull::Refuse => {
                assert!(take(&queue, 20 * jobs, &mut rng) > 0, "an empty store is full");
                tally.add("refusals", 1);
            }
            Err(error) => panic!("{error}"),
        }
        match rng.usize(..(store.cap as usize / len.max(BATCH_BYTES)).max(50)) {
            0 => (queue.store().compact().unwrap(), tally.add("compactions", 1)).0,
            1 => queue = (queue.store().close().unwrap(), tally.add("reopens", 1), store.open(when_full)).2,
            _ if rng.u32(0..8) == 0 => drop(take(&queue, jobs, &mut rng)),
            _ => {}
        }
    }
    queue.store().verify().unwrap();
    while take(&queue, 1000, &mut rng) > 0 {}
    let totals = queue.stats().unwrap().totals;
    assert_eq!((totals.pushed, totals.completed + totals.dropped), (pushed, pushed));
    store.assert_within_cap();
    tally.add("jobs", pushed);
    tally.add("dropped", totals.dropped);
    tally
}

#[test]
fn the_files_never_pass_the_cap() {
    campaign::run("disk cap", |tally| tally.get("cases") >= size(4, 140), churn);
}

/// Does one thing to every job of a full store. No move may be refused, and what adds data may only be refused cleanly.
fn move_all(Case { number, mut rng }: Case) -> Tally {
    let (store, mut tally) =
        (CappedStore::new(size(16, [16, 16, 24, 100][rng.usize(..4)]) * MIB), Tally::default());
    let len = size(
        [300, 1000, 1000, 2000, 1000, 1000][number as usize % 6],
        [20, 100, 300, 1000, 40_000][rng.usize(..5)],
    );
    let (queue, has_scores, mut pushed) = (store.open(WhenFull::Refuse), size(number % 6 > 0, rng.bool()), 0);
    loop {
        let (mut commit, jobs) = (queue.store().transaction(), BATCH_BYTES.div_ceil(len));
        for _ in 0..jobs {
            let score = if has_scores { rng.i64(0..1000) } else { 0 };
            commit.push_with(&queue, &payload(len), JobOptions::new().score(score)).unwrap();
        }
        match commit.commit() {
            Err(Error::Full { .. }) => break,
            committed => pushed += committed.map(|_| jobs as u64).unwrap(),
        }
    }
    let (error, hour) = ("e".repeat(size(2000, rng.usize(30..2000))), Duration::from_secs(3600));
    let take = Take::up_to(size(500, [20, 500, usize::MAX][rng.usize(..3)])).timeout(Duration::ZERO);
    let mut sets = std::iter::from_fn(|| queue.claim_many(take).unwrap().filter(|set| !set.is_empty()));
    let mut held = Vec::new();
    match number % 6 {
        0 => sets.for_each(|set| assert!(set.retry_after(hour, &error).unwrap().is_empty())),
        1 => sets.for_each(|set| assert!(set.fail(&error).unwrap().is_empty())),
        2 => assert_eq!(queue.jobs(State::Ready).cancel().unwrap(), pushed),
        3 => Vec::from_iter(sets).into_iter().for_each(|set| assert!(set.release().unwrap().is_empty())),
        4 => held.extend(&mut sets),
        _ => {
            let result = "r".repeat(len.max(1000));
            let refusal = std::iter::from_fn(|| queue.try_claim().unwrap())
                .find_map(|claim| claim.ack_with(&result).err());
            assert!(matches!(refusal, Some(Error::DiskFull { .. })), "{refusal:?}");
        }
    }
    queue.store().close().unwrap();
    drop(held);

    let queue = store.open(WhenFull::Refuse);
    queue.store().verify().unwrap();
    let counts = queue.stats().unwrap().counts;
    assert_eq!(State::ALL.iter().map(|&state| counts.of(state)).sum::<u64>(), pushed);
    if number % 6 < 2 {
        let first = queue
            .jobs([State::Scheduled, State::Failed][number as usize % 6])
            .find(|job| job.as_ref().unwrap().last_error() == Some(&error));
        assert!(first.is_some(), "no job has kept its error");
    }
    for job in queue.jobs(State::Scheduled) {
        assert!(queue.store().reschedule(job.unwrap().id(), std::time::UNIX_EPOCH).unwrap());
    }
    for state in [State::Failed, State::Cancelled] {
        queue.jobs(state).retry().unwrap();
    }
    queue.jobs(State::Completed).purge().unwrap();
    while self::take(&queue, 1000, &mut rng) > 0 {}
    assert_eq!(queue.stats().unwrap().totals.completed, pushed);
    queue.push(&payload(len)).unwrap();
    store.assert_within_cap();
    tally.add("jobs", pushed);
    tally
}

#[test]
fn a_full_store_takes_any_move_and_then_opens_and_drains() {
    campaign::run("moves at the cap", |tally| tally.get("cases") >= size(6, 120), move_all);
}

/// The least share of the cap that holds payloads, in percent, while pushes of one size overrun it.
fn payload_share(cap: u64, len: usize) -> u64 {
    let (store, batch) = (CappedStore::new(cap), vec![payload(len); BATCH_BYTES.div_ceil(len)]);
    let (queue, mut least) = (store.open(WhenFull::DropOldest), cap);
    for _ in 0..size(1, 2) * cap as usize / (batch.len() * len) {
        queue.push_batch(&batch).unwrap();
        if queue.stats().unwrap().totals.dropped > 0 {
            least = least.min((queue.len() * len) as u64);
        }
    }
    store.assert_within_cap();
    println!("{} MiB, payloads of {len} bytes: {}%", cap / MIB, 100 * least / cap);
    100 * least / cap
}

#[test]
fn most_of_the_cap_holds_payloads() {
    let long = [
        (100, 1000, 60),
        (100, 100, 45),
        (100, 256, 60),
        (100, 100_000, 60),
        (16, 256, 35),
        (1024, 1000, 70),
    ];
    for &(mib, len, least) in size(&long[..1], &long) {
        assert!((least..100).contains(&payload_share(mib * MIB, len)));
    }
}

#[test]
fn an_upgrade_stays_within_the_cap() {
    for fixture in ["format-1", "format-1-two-volumes", "format-2-killed"] {
        let store = CappedStore::new(16 * MIB);
        files::write(
            store.dir.path(),
            &files::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(fixture)),
        );
        let queue = store.open(WhenFull::Wait);
        queue.store().compact().unwrap();
        queue.store().verify().unwrap();
        store.assert_within_cap();
    }
}
