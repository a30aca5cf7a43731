//! A queue on fjall, and the logs of okaywal and walrus: what a careful program would build for itself on a storage crate.

use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};
use okaywal::{Configuration, LogVoid};
use walrus_rust::{FsyncSchedule, ReadConsistency, Walrus};

use crate::threads::on_threads;
use crate::trial::{ALL, Outcome, Trial};

type ReadyKey = [u8; 16];

/// Payloads are written once, under their id, and a claim moves only keys. Each step is one atomic
/// batch that reaches the operating system before it returns.
struct FjallQueue {
    db: Database,
    payloads: Keyspace,
    ready: Keyspace,
    running: Keyspace,
    next_id: u64,
    /// No ready key is lower, so a claim never scans the tombstones of those before it.
    head: ReadyKey,
}

impl FjallQueue {
    fn open(trial: &Trial) -> Outcome<Self> {
        let db = Database::builder(trial.path()).open()?;
        let keyspace = |name| db.keyspace(name, KeyspaceCreateOptions::default);
        let (payloads, ready, running) = (keyspace("payloads")?, keyspace("ready")?, keyspace("running")?);
        Ok(Self { db, payloads, ready, running, next_id: 0, head: ReadyKey::default() })
    }

    fn batch(&self) -> fjall::OwnedWriteBatch {
        self.db.batch().durability(Some(PersistMode::Buffer))
    }

    fn push(&mut self, score: u64, payload: &str) -> Outcome<()> {
        self.next_id += 1;
        let key = (u128::from(score) << 64 | u128::from(self.next_id)).to_be_bytes();
        self.head = self.head.min(key);
        let mut batch = self.batch();
        batch.insert(&self.payloads, self.next_id.to_be_bytes(), payload);
        batch.insert(&self.ready, key, []);
        Ok(batch.commit()?)
    }

    fn claim_and_ack(&mut self, trial: &Trial) -> Outcome<()> {
        let key = self.ready.range(self.head..).next().ok_or("a job is missing")?.key()?;
        self.head = key.as_ref().try_into()?;
        let id = &key[8..];
        let mut claim = self.batch();
        // Each key is written once, so its tombstone can go as soon as the two meet.
        claim.remove_weak(&self.ready, key.clone());
        claim.insert(&self.running, id, 1u32.to_be_bytes());
        claim.commit()?;
        trial.check(self.payloads.get(id)?)?;

        let mut ack = self.batch();
        ack.remove_weak(&self.running, id);
        ack.remove_weak(&self.payloads, id);
        Ok(ack.commit()?)
    }
}

pub fn fjall(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let mut queue = FjallQueue::open(trial)?;
        trial.cycle(
            &mut queue,
            ALL,
            |queue| queue.push(0, &trial.payload),
            |queue| queue.claim_and_ack(trial),
        )?;
        Ok(queue.db.persist(PersistMode::SyncData)?)
    })
}

/// Each entry is synced before its commit returns, and threads share syncs. Nothing is kept or indexed.
pub fn okaywal(trial: &Trial, threads: usize) -> Outcome {
    trial.rate(|| {
        let log = Configuration::default_for(trial.path()).open(LogVoid)?;
        on_threads(threads, |_| {
            (0..trial.jobs / threads).try_for_each(|_| {
                let mut entry = log.begin_entry()?;
                entry.write_chunk(trial.payload.as_bytes())?;
                Ok(entry.commit().map(drop)?)
            })
        })?;
        Ok(log.shutdown()?)
    })
}

/// It syncs once a second, as sledq does here. It saves its read position every thousand entries, and so repeats up to
/// as many after a crash.
pub fn walrus(trial: &Trial) -> Outcome {
    // Its files go to the working directory.
    std::env::set_current_dir(&trial.dir)?;
    trial.rate(|| {
        let reads = ReadConsistency::AtLeastOnce { persist_every: 1000 };
        trial.cycle(
            &mut Walrus::with_consistency_and_schedule(reads, FsyncSchedule::Milliseconds(1000))?,
            ALL,
            |log| Ok(log.append_for_topic("jobs", trial.payload.as_bytes())?),
            |log| trial.check(log.read_next("jobs", true)?.map(|entry| entry.data)),
        )
    })
}
