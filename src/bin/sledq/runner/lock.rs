//! Runs that overlap take turns to set up a queue, to number inputs and to take those of one command. The lock
//! dies with its process. Each thread needs a value of its own.

use std::fs::File;

use sledq::internal::{ClaimPool, OnDeath};
use sledq::{AnyPayload, Claim, Codec, JobOptions, QueueOptions, Retention, Store, UntypedQueue};

use crate::exit::{CommandError, Result};

const QUEUE: &str = "sledq-run-lock";

pub enum RunLock {
    /// The store's manifest, which the library neither locks nor replaces while the store is open.
    File(File),
    /// A store on a server has no directory. There, whoever has claimed the only job of this queue has the lock.
    Queue(UntypedQueue),
}

impl RunLock {
    pub fn of(store: &Store) -> Result<Self> {
        if store.path().is_dir() {
            return File::open(store.path().join("sledq.manifest")).map(Self::File).map_err(cannot_lock);
        }
        let options = QueueOptions::new().codec(Codec::Json).keep_completed(Retention::newest(0));
        let options = options.description("Processes of `sledq run` take turns by this queue");
        Ok(Self::Queue(store.untyped_queue_with(QUEUE, options)?))
    }

    pub fn hold<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match self {
            Self::File(file) => {
                file.lock().map_err(cannot_lock)?;
                let outcome = work();
                file.unlock().map_err(cannot_lock).and(outcome)
            }
            Self::Queue(queue) => {
                let (turn, outcome) = (await_turn(queue)?, work());
                turn.ack().map_err(Into::into).and(outcome)
            }
        }
    }
}

fn await_turn(queue: &UntypedQueue) -> Result<Claim<AnyPayload>> {
    let payload = queue.store().payload_rules(QUEUE)?.text("turn")?;
    loop {
        queue.push_batch([(Some("turn"), &payload)], JobOptions::new())?;
        let mut pool = ClaimPool::start(queue, OnDeath::RefundAttempt)?;
        if let Some(turn) = pool.try_claim()? {
            return Ok(turn);
        }
        pool.end_when_finished();
        pool.waiter()()?;
    }
}

fn cannot_lock(cause: std::io::Error) -> CommandError {
    CommandError::new(format!("cannot lock the store's manifest: {cause}; keep the store on a local disk"))
}
