//! sledq on one thread, with no wait for the disk.

use std::time::{Duration, Instant};

use fastrand::Rng;
use sledq::{JobOptions, PersistentQueue, Store};

use crate::trial::{ALL, BATCH, Outcome, RATE, Trial, figures, percentile, unsynced};

pub type Queue = PersistentQueue<String>;

#[derive(Clone, Copy)]
pub enum Scores {
    Equal,
    Random,
}

impl Scores {
    pub fn next(self, rng: &mut Rng) -> i64 {
        match self {
            Self::Equal => 0,
            Self::Random => rng.i64(0..1 << 40),
        }
    }
}

pub fn pop(trial: &Trial, queue: &Queue) -> Outcome<()> {
    trial.check(queue.try_pop()?)
}

pub fn claim_and_ack(trial: &Trial, queue: &Queue) -> Outcome<()> {
    let claim = queue.try_claim()?.ok_or("a job is missing")?;
    trial.check(Some(&*claim))?;
    Ok(claim.ack()?)
}

fn push(trial: &Trial, queue: &Queue, scores: Scores, rng: &mut Rng) -> Outcome<sledq::JobId> {
    Ok(queue.push_with(&trial.payload, JobOptions::new().score(scores.next(rng)))?)
}

pub fn filled(trial: &Trial, scores: Scores) -> Outcome<Queue> {
    let (queue, mut rng) = (trial.queue()?, Rng::with_seed(1));
    (0..trial.jobs).try_for_each(|_| push(trial, &queue, scores, &mut rng).map(drop))?;
    Ok(queue)
}

pub fn cycle(
    trial: &Trial,
    depth: usize,
    scores: Scores,
    take: fn(&Trial, &Queue) -> Outcome<()>,
) -> Outcome {
    trial.rate(|| {
        let (mut queue, mut rng) = (trial.queue()?, Rng::with_seed(1));
        trial.cycle(
            &mut queue,
            depth,
            |queue| push(trial, queue, scores, &mut rng).map(drop),
            |queue| take(trial, queue),
        )?;
        Ok(queue.store().close()?)
    })
}

/// Pushes all and pops all within a budget of 16 MiB.
pub fn frugal(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let store = unsynced().memory_bytes(16 << 20).open(trial.path())?;
        let push = |queue: &mut Queue| Ok(queue.push(&trial.payload).map(drop)?);
        trial.cycle(&mut store.queue("jobs")?, ALL, push, |queue| pop(trial, queue))?;
        Ok(store.close()?)
    })
}

/// Pushes to a hundred queues in turn, and pops from them in turn.
pub fn interleaved(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let store = trial.store()?;
        let queues =
            (0..100).map(|number| store.queue(&number.to_string())).collect::<Result<Vec<Queue>, _>>()?;
        let in_turn = || queues.iter().cycle().take(trial.jobs);
        in_turn().try_for_each(|queue| queue.push(&trial.payload).map(drop))?;
        in_turn().try_for_each(|queue| pop(trial, queue))?;
        Ok(store.close()?)
    })
}

/// One job of each thousand fails, and is kept. Also gives the size of the store afterwards.
pub fn few_failures(trial: &Trial) -> Outcome {
    let mut figures = trial.rate(|| {
        let queue = filled(trial, Scores::Equal)?;
        for _ in 0..trial.jobs / 1000 {
            queue.try_claim()?.ok_or("a job is missing")?.fail("on purpose")?;
            (1..1000).try_for_each(|_| claim_and_ack(trial, &queue))?;
        }
        Ok(queue.store().close()?)
    })?;
    figures.insert("disk MiB".to_owned(), trial.store()?.disk_bytes()? as f64 / f64::from(1 << 20));
    Ok(figures)
}

pub fn batches(trial: &Trial) -> Outcome {
    trial.rate(|| in_batches(trial, &trial.store()?))
}

/// Pushes, claims and acks [`BATCH`] jobs to a commit.
pub fn in_batches(trial: &Trial, store: &Store) -> Outcome<()> {
    let queue: Queue = store.queue("jobs")?;
    for _ in 0..trial.jobs / BATCH {
        queue.push_batch([&trial.payload; BATCH])?;
    }
    for _ in 0..trial.jobs / BATCH {
        let (claims, mut acks) = (queue.claim_batch(BATCH)?, store.transaction());
        if claims.len() != BATCH {
            return Err("a job is missing".into());
        }
        for claim in claims {
            trial.check(Some(&*claim))?;
            acks.ack(claim);
        }
        acks.commit()?;
    }
    Ok(store.close()?)
}

/// Pushes, claims and acks in a task on tokio's single thread.
pub fn in_a_task(trial: &Trial) -> Outcome {
    let task = async {
        let queue = trial.queue()?;
        for _ in 0..trial.jobs {
            queue.push_async(&trial.payload).await?;
        }
        for _ in 0..trial.jobs {
            let claim = queue.claim_async().await?.ok_or("a job is missing")?;
            trial.check(Some(&*claim))?;
            claim.ack_async().await?;
        }
        Ok(queue.store().close_async().await?)
    };
    trial.rate(|| tokio::runtime::Builder::new_current_thread().build()?.block_on(task))
}

/// Only the claims and acks are timed. `scheduled` more jobs wait for next year.
pub fn drain(trial: &Trial, scheduled: usize) -> Outcome {
    let queue = filled(trial, Scores::Equal)?;
    let next_year = JobOptions::new().delay(Duration::from_secs(365 * 86_400));
    (0..scheduled).try_for_each(|_| queue.push_with(&trial.payload, next_year.clone()).map(drop))?;
    queue.store().sync()?;
    trial.rate(|| (0..trial.jobs).try_for_each(|_| claim_and_ack(trial, &queue)))
}

/// Fills, closes, reopens, looks jobs up by id, and drains. The lookups are left out of the rate.
pub fn life(trial: &Trial, scores: Scores) -> Outcome {
    let started = Instant::now();
    let queue = filled(trial, scores)?;
    let open_bytes = queue.store().disk_bytes()?;
    queue.store().close()?;
    let fill = started.elapsed();

    let started = Instant::now();
    let queue = trial.queue()?;
    pop(trial, &queue)?;
    let reopen = started.elapsed();

    let (mut rng, mut lookups) = (Rng::with_seed(2), Vec::new());
    for _ in 0..200 {
        let (id, started) = (rng.usize(1..=trial.jobs).to_string().parse()?, Instant::now());
        std::hint::black_box(queue.store().job(id)?);
        lookups.push(started.elapsed());
    }

    let started = Instant::now();
    (1..trial.jobs).try_for_each(|_| pop(trial, &queue))?;
    queue.store().close()?;
    Ok(figures([
        (RATE, trial.jobs as f64 / (fill + reopen + started.elapsed()).as_secs_f64()),
        ("disk", open_bytes as f64 / (trial.jobs * trial.payload.len()) as f64),
        ("reopen %", 100.0 * reopen.div_duration_f64(fill)),
        ("lookup ms", percentile(&mut lookups, 0.5) / 1000.0),
    ]))
}

/// The time of each push while a queue is filled, one job every `interval` or as fast as it will go.
pub fn push_latency(trial: &Trial, interval: Duration) -> Outcome {
    let mut queue = trial.queue()?;
    let (mut samples, mut due) = (Vec::with_capacity(trial.jobs), Instant::now());
    let timed_push = |queue: &mut Queue| {
        due += interval;
        while Instant::now() < due {
            std::thread::yield_now();
        }
        let started = Instant::now();
        queue.push(&trial.payload)?;
        samples.push(started.elapsed());
        Ok(())
    };
    trial.cycle(&mut queue, ALL, timed_push, |_| Ok(()))?;
    Ok(figures(
        [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)]
            .map(|(name, share)| (name, percentile(&mut samples, share))),
    ))
}

/// The processor time that an open store with a backlog and a blocked consumer takes in 5 seconds.
pub fn idle(trial: &Trial) -> Outcome {
    let store: Store = filled(&trial.times(0.1), Scores::Equal)?.store().clone();
    let empty = store.queue::<String>("empty")?;
    std::thread::spawn(move || empty.pop());
    let cpu_nanos = || -> Option<f64> {
        let threads = std::fs::read_dir("/proc/self/task").ok()?.flatten();
        let of = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        };
        Some(threads.filter_map(of).sum())
    };
    // Past the last background sync, and the end of the threads that sled started for the load.
    std::thread::sleep(Duration::from_secs(5));
    let (before, period) = (cpu_nanos(), Duration::from_secs(5));
    std::thread::sleep(period);
    let used = cpu_nanos()
        .zip(before)
        .map(|(after, before)| 100.0 * (after - before).max(0.0) / period.as_nanos() as f64);
    Ok(used.map(|percent| figures([("cpu %", percent)])).unwrap_or_default())
}
