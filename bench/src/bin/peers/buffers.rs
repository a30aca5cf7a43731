//! Caps, sets and expiry.

use std::time::Duration;

use fastrand::Rng;
use sledq::{JobOptions, QueueOptions, Take, WhenFull};

use crate::neighbours::beside;
use crate::ours::{Queue, Scores};
use crate::trial::{Outcome, Trial, unsynced};

pub const SET: usize = 500;
const CAP_BYTES: u64 = 100 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Cap {
    None,
    Queue,
    Store,
}

/// Only the pushes after the cap is reached are timed.
pub fn pushes(trial: &Trial, cap: Cap) -> Outcome {
    let limit = |of| if cap == of { CAP_BYTES } else { u64::MAX };
    let store = unsynced().max_disk_bytes(limit(Cap::Store)).open(trial.path())?;
    let options = QueueOptions::new().max_bytes(limit(Cap::Queue)).when_full(WhenFull::DropOldest);
    let queue: Queue = store.queue_with("jobs", options)?;
    let push = |jobs| (0..jobs).try_for_each(|_| queue.push(&trial.payload).map(drop));
    push(CAP_BYTES as usize / trial.payload.len())?;
    trial.rate(|| Ok(push(trial.jobs).and_then(|()| store.close())?))
}

/// Pushes all, and then claims and acks all, [`SET`] jobs to a call.
pub fn sets(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let queue = trial.queue()?;
        (0..trial.jobs / SET).try_for_each(|_| queue.push_batch([&trial.payload; SET]).map(drop))?;
        for _ in 0..trial.jobs / SET {
            let set = queue
                .claim_many(Take::up_to(SET))?
                .filter(|set| set.len() == SET)
                .ok_or("a job is missing")?;
            set.iter().try_for_each(|job| trial.check(Some(job)))?;
            set.ack()?;
        }
        Ok(queue.store().close()?)
    })
}

/// All jobs of a queue expire at once.
pub fn beside_expiry(trial: &Trial, scores: Scores) -> Outcome {
    let (store, mut rng) = (trial.store()?, Rng::with_seed(1));
    let busy: Queue = store.queue("busy")?;
    (0..trial.jobs).try_for_each(|_| {
        busy.push_with(&trial.payload, JobOptions::new().score(scores.next(&mut rng))).map(drop)
    })?;
    store.close()?;
    beside(trial, |busy| {
        busy.store()
            .queue_with::<String>("busy", QueueOptions::new().expire_after(Duration::from_nanos(1)))?;
        while busy.stats()?.totals.expired < trial.jobs as u64 {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(busy.store().sync()?)
    })
}
