//! A store in a temporary directory, and short ways to look into it.

use std::ops::Deref;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use sledq::{Claim, ClaimSet, Job, JobId, ManualClock, PersistentQueue, State, Store, StoreOptions, Take};
use tempfile::TempDir;

pub use crate::backend::Backend;
use crate::backend::Opened;

/// Where every fixture's clock starts: Monday, 1 January 2024, at midnight UTC.
pub fn start() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_704_067_200)
}

pub struct Fixture {
    store: Opened,
    backend: Backend,
    pub clock: ManualClock,
    options: StoreOptions,
    dir: TempDir,
}

impl Fixture {
    /// Its checkpoints are tiny, so that any test of some size goes through sled.
    pub fn new() -> Self {
        Self::with(Store::options().tiny_checkpoints(64 << 10))
    }

    pub fn with(options: StoreOptions) -> Self {
        let clock = ManualClock::new(start());
        Self::open(Backend::chosen(), options.clock(clock.clone()), clock)
    }

    /// For what a handle works out by itself, the same on every backend.
    pub fn local() -> Self {
        let clock = ManualClock::new(start());
        Self::open(Backend::Local, Store::options().clock(clock.clone()), clock)
    }

    /// Its `clock` moves nothing.
    pub fn on_real_time() -> Self {
        Self::open(Backend::chosen(), Store::options(), ManualClock::new(start()))
    }

    fn open(backend: Backend, options: StoreOptions, clock: ManualClock) -> Self {
        let dir = TempDir::new().unwrap();
        Self { store: backend.open(&options, dir.path()), backend, clock, options, dir }
    }

    pub fn close(&self) -> sledq::Result<()> {
        self.store.close()
    }

    /// Handles from before stay closed.
    pub fn reopen(&mut self) {
        self.reopen_after(Duration::ZERO);
    }

    pub fn reopen_with(&mut self, options: StoreOptions) {
        self.options = options.clock(self.clock.clone());
        self.reopen();
    }

    pub fn reopen_after(&mut self, downtime: Duration) {
        self.close().unwrap();
        self.clock.advance(downtime);
        self.store = self.backend.open(&self.options, self.dir.path());
    }

    /// The queue for tests that need just one.
    pub fn numbers(&self) -> PersistentQueue<u32> {
        self.store.queue("numbers").unwrap()
    }

    /// The same queue, with a lease of five minutes.
    pub fn leased_numbers(&self) -> PersistentQueue<u32> {
        self.store.queue_with("numbers", sledq::QueueOptions::new().lease(5 * super::MINUTE)).unwrap()
    }

    #[track_caller]
    pub fn stored(&self, id: JobId) -> Job {
        self.store.job(id).unwrap().expect("the job is stored")
    }
}

impl Deref for Fixture {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

/// How often a long test repeats a call. That is less often where each call crosses a socket.
pub fn many(times: u32) -> u32 {
    match Backend::chosen() {
        Backend::Local => times,
        Backend::Shared | Backend::Socket => times / 10,
        Backend::Postgres => times / 50,
    }
}

/// Pops all that can start now.
#[track_caller]
pub fn drain<T: DeserializeOwned>(queue: &PersistentQueue<T>) -> Vec<T> {
    queue.try_iter().collect::<sledq::Result<_>>().unwrap()
}

#[track_caller]
pub fn claim_now<T: DeserializeOwned>(queue: &PersistentQueue<T>) -> Claim<T> {
    queue.try_claim().unwrap().expect("a job can start")
}

/// Claims all that can start now, as one set.
#[track_caller]
pub fn set_now<T: DeserializeOwned>(queue: &PersistentQueue<T>, max: usize) -> ClaimSet<T> {
    queue.claim_many(Take::up_to(max).timeout(Duration::ZERO)).unwrap().expect("the queue is open")
}

pub fn values<T: Clone>(set: &ClaimSet<T>) -> Vec<T> {
    set.iter().cloned().collect()
}

pub fn listed<T: DeserializeOwned>(queue: &PersistentQueue<T>, state: State) -> Vec<T> {
    queue.jobs(state).map(|job| job.unwrap().payload().unwrap()).collect()
}

/// The states that have any jobs, as in `"2 ready, 1 failed"`.
pub fn census<T>(queue: &PersistentQueue<T>) -> String {
    let counts = queue.counts();
    let states = State::ALL.iter().filter(|&&state| counts.of(state) > 0);
    states.map(|&state| format!("{} {state}", counts.of(state))).collect::<Vec<_>>().join(", ")
}

pub fn errors_of(job: &Job) -> Vec<&str> {
    job.errors().iter().map(|error| error.message()).collect()
}

/// Fills an empty store with job 1, in bincode and without a shape, as format 1 stored it.
pub fn import_shapeless(store: &Store, queue: &str, base64: &str) -> sledq::Result<()> {
    let lines = [
        serde_json::json!({ "store": { "format": 1, "next_id": 2 } }),
        serde_json::json!({ "queue": { "settings": { "name": queue } } }),
        serde_json::json!({ "job": { "queue": queue, "id": 1, "state": "ready", "payload": { "base64": base64 } } }),
        serde_json::json!({ "end": {} }),
    ];
    store.import(lines.map(|line| line.to_string()).join("\n").as_bytes()).map(drop)
}

pub fn export_of(store: &Store) -> String {
    let mut text = Vec::new();
    store.export(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}
