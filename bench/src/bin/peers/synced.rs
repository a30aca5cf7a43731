//! sledq with its default durability, which syncs each push.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sledq::{Durability, Store, Work};

use crate::ours::{Queue, claim_and_ack};
use crate::threads::on_threads;
use crate::trial::{ALL, Outcome, Trial};

fn timed(trial: &Trial, durability: Durability, work: impl FnOnce(Queue) -> Outcome<()>) -> Outcome {
    trial.rate(|| {
        let store = Store::options().durability(durability).open(trial.path())?;
        work(store.queue("jobs")?)?;
        Ok(store.close()?)
    })
}

pub fn pushes(trial: &Trial, durability: Durability, threads: usize) -> Outcome {
    timed(trial, durability, |queue| {
        on_threads(threads, |_| {
            (0..trial.jobs / threads).try_for_each(|_| Ok(queue.push(&trial.payload).map(drop)?))
        })
    })
}

/// They all run on one thread.
pub fn pushes_of_tasks(trial: &Trial, tasks: usize) -> Outcome {
    timed(trial, Durability::default(), |queue| {
        let push = async |queue: Queue, trial: Trial| {
            for _ in 0..trial.jobs {
                queue.push_async(&trial.payload).await?;
            }
            Ok::<_, sledq::Error>(())
        };
        tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
            let share = Trial { jobs: trial.jobs / tasks, ..trial.clone() };
            let tasks =
                tokio::task::JoinSet::from_iter((0..tasks).map(|_| push(queue.clone(), share.clone())));
            Ok(tasks.join_all().await.into_iter().collect::<Result<(), _>>()?)
        })
    })
}

pub fn claims(trial: &Trial) -> Outcome {
    timed(trial, Durability::default(), |mut queue| {
        trial.cycle(
            &mut queue,
            ALL,
            |queue| Ok(queue.push(&trial.payload).map(drop)?),
            |queue| claim_and_ack(trial, queue),
        )
    })
}

/// Pushes a thousand jobs to a call.
pub fn batches(trial: &Trial, durability: Durability) -> Outcome {
    timed(trial, durability, |queue| {
        (0..trial.jobs / 1000).try_for_each(|_| Ok(queue.push_batch([&trial.payload; 1000]).map(drop)?))
    })
}

/// Each job of a pool pushes the next.
pub fn follow_ups(trial: &Trial, durability: Durability) -> Outcome {
    timed(trial, durability, |queue| {
        let (next, left) = (queue.clone(), AtomicUsize::new(trial.jobs));
        queue.push(&trial.payload)?;
        let handler = move |payload, work: &mut Work| match left.fetch_sub(1, Relaxed) {
            1 => Ok(()),
            _ => Ok(work.push(&next, &payload)?),
        };
        Ok(queue.store().pool(1).serve(&queue, handler).start()?.wait_until_finished().map(drop)?)
    })
}
