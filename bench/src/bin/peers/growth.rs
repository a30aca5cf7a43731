//! What must not get dearer as it grows. Each trial runs at one size and at ten times that.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;
use sledq::{JobOptions, ManualClock, Schedule};

use crate::threads::on_threads;
use crate::trial::{Outcome, Trial, figures, unsynced};

/// Microseconds for one job or call.
pub const COST: &str = "µs";

fn cost_of(count: usize, work: impl FnOnce() -> Outcome<()>) -> Outcome<f64> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64() * 1e6 / count as f64)
}

/// A pusher for every thousand jobs of the trial, at a bound of 10.
pub fn pushers(trial: &Trial) -> Outcome {
    const JOBS: usize = 20_000;
    let (queue, pushers) = (trial.store()?.sized_queue::<String>("jobs", 10)?, trial.jobs / 1000);
    let cost = cost_of(JOBS, || {
        on_threads(pushers + 1, |index| match index {
            0 => (0..JOBS).try_for_each(|_| trial.check(queue.pop()?)),
            _ => (0..JOBS / pushers).try_for_each(|_| Ok(queue.push(&trial.payload).map(drop)?)),
        })
    })?;
    Ok(figures([(COST, cost)]))
}

/// The longest claim with a timeout of 100 ms, beside a schedule of 10 ms for every 200 jobs of the trial.
pub fn schedules(trial: &Trial) -> Outcome {
    let queue = trial.store()?.queue::<()>("ticks")?;
    let every = Schedule::every(Duration::from_millis(10))?;
    (0..trial.jobs / 200).try_for_each(|number| queue.schedule(&number.to_string(), every.clone(), &()))?;
    let (started, mut longest) = (Instant::now(), 0.0_f64);
    while started.elapsed() < Duration::from_secs(1) {
        let claim =
            || Ok(queue.claim_timeout(Duration::from_millis(100))?.ok_or("a job is missing")?.ack()?);
        longest = longest.max(cost_of(1, claim)?);
    }
    Ok(figures([(COST, longest)]))
}

/// The first claim after all jobs have fallen due.
pub fn due_at_once(trial: &Trial) -> Outcome {
    let (clock, hour) = (ManualClock::new(SystemTime::now()), Duration::from_secs(3600));
    let queue = unsynced().clock(clock.clone()).open(trial.path())?.queue::<String>("jobs")?;
    (0..trial.jobs)
        .try_for_each(|_| queue.push_with(&trial.payload, JobOptions::new().delay(hour)).map(drop))?;
    queue.store().sync()?;
    clock.advance(hour);
    Ok(figures([(COST, cost_of(1, || trial.check(queue.try_claim()?.as_deref()))?)]))
}

/// A tenth of the trial's jobs, which are each met by a batch that could take all of them.
pub fn undecodable(trial: &Trial) -> Outcome {
    let (store, jobs) = (trial.store()?, trial.jobs / 10);
    store.queue("jobs")?.push_batch(vec![&trial.payload; jobs])?;
    let numbers = store.queue::<u32>("jobs")?;
    let fail_one = |_| numbers.claim_batch(jobs).err().map(drop).ok_or("a job was misread".into());
    Ok(figures([(COST, cost_of(jobs, || (0..jobs).try_for_each(fail_one))?)]))
}

/// A queue for every ten jobs of the trial, with one job each.
pub fn queues(trial: &Trial) -> Outcome {
    let (store, count) = (trial.store()?, trial.jobs / 10);
    let queues =
        (0..count).map(|number| store.queue::<String>(&number.to_string())).collect::<Result<Vec<_>, _>>()?;
    let mut ids = queues.iter().map(|queue| queue.push(&trial.payload)).collect::<Result<Vec<_>, _>>()?;
    Rng::with_seed(1).shuffle(&mut ids);
    let look_up = |id| Ok(store.job(id)?.map(drop).ok_or("a job is missing")?);
    // Enough of them that one pause for a checkpoint does not decide the figure.
    ids.truncate(10_000);
    let lookup = cost_of(ids.len(), || ids.iter().copied().try_for_each(look_up))?;
    let verify = cost_of(count, || Ok(store.verify().map(drop)?))?;
    let pool = queues.iter().fold(store.pool(2), |pool, queue| pool.serve(queue, |_, _| Ok(())));
    // With the close, so that the smaller run pays for its checkpoint too.
    let pool = cost_of(count, || Ok(pool.start()?.wait_until_finished().and_then(|_| store.close())?))?;
    Ok(figures([("lookup", lookup), ("verify", verify), ("pool", pool)]))
}

/// A thread for every 500 jobs of the trial, each waiting for a job of its own.
pub fn waiters(trial: &Trial) -> Outcome {
    let (queue, count) = (trial.store()?.queue::<String>("jobs")?, trial.jobs / 500);
    // So that none is evicted before its waiter has run.
    queue
        .store()
        .queue_with::<String>("jobs", sledq::QueueOptions::new().keep_completed(sledq::Retention::all()))?;
    let ids = queue.push_batch(vec![&trial.payload; count])?;
    thread::scope(|scope| {
        let wait = |&id| {
            let store = queue.store();
            scope.spawn(move || store.wait_for_job(id, Duration::MAX))
        };
        let waiters = Vec::from_iter(ids.iter().map(wait));
        thread::sleep(Duration::from_millis(200));
        let cost = cost_of(count, || {
            waiters.into_iter().try_for_each(|waiter| {
                queue.claim()?.ok_or("a job is missing")?.ack()?;
                Ok(waiter.join().map_err(|_| "a thread panicked")?.map(drop)?)
            })
        })?;
        Ok(figures([(COST, cost)]))
    })
}

/// All jobs are claimed, and 20,000 of them are then acked in random order. At both sizes the
/// cache holds every record. The close releases the others.
pub fn random_acks(trial: &Trial) -> Outcome {
    let queue = unsynced().memory_bytes(1 << 30).open(trial.path())?.queue::<u32>("jobs")?;
    (0..trial.jobs).try_for_each(|_| queue.push(&0).map(drop))?;
    let mut claims = queue.claims().take(trial.jobs).collect::<Result<Vec<_>, _>>()?;
    Rng::with_seed(1).shuffle(&mut claims);
    let count = claims.len().min(20_000);
    let cost = cost_of(count, || Ok(claims.drain(..count).try_for_each(|claim| claim.ack())?))?;
    let close = cost_of(trial.jobs, || Ok(queue.store().close()?))?;
    Ok(figures([(COST, cost), ("close", close)]))
}
