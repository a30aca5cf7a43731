//! A quick pool fetches jobs ahead and acks them in batches, and keeps its promises.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use sledq::{Event, EventKind, JobOptions, PersistentQueue, Pool, QueueOptions, State, Store};

use crate::relay::Relay;
use crate::server::Server;
use crate::{Outcome, WATCHDOG, wait_until};

const JOBS: u32 = 5000;

fn filled(url: &str, options: QueueOptions) -> PersistentQueue<u32> {
    let queue = Store::connect_postgres(url).unwrap().queue_with("q", options).unwrap();
    queue.push_batch(&Vec::from_iter(0..JOBS)).unwrap();
    queue
}

/// One worker, and the jobs that it has run. Before each, `before` is told whether any is fetched ahead.
fn watched_pool(
    queue: &PersistentQueue<u32>,
    schema: &str,
    before: impl Fn(bool) + Send + Sync + 'static,
) -> (Pool, Arc<Mutex<Vec<u32>>>) {
    let (ran, client) = (Arc::new(Mutex::new(Vec::new())), Mutex::new(Server::shared().client()));
    let (seen, ahead) = (
        ran.clone(),
        format!(
            "SELECT FROM {schema}.jobs WHERE is_ahead AND id > $1 + 5::bigint AND lease IS NOT NULL LIMIT 1"
        ),
    );
    let pool = queue.store().pool(1).serve(queue, move |job, work| {
        let id = u64::from(work.id()) as i64;
        before(job % 50 == 0 && !client.lock().query(&ahead, &[&id])?.is_empty());
        seen.lock().push(job);
        Ok(())
    });
    (pool.start().unwrap(), ran)
}

/// Like `watched_pool`. The first job that has others fetched behind it tells, and waits for a word.
fn stalling_pool(
    queue: &PersistentQueue<u32>,
    schema: &str,
) -> (Pool, Arc<Mutex<Vec<u32>>>, crossbeam_channel::Sender<()>) {
    let ((stalled, stall), (resume, resumed)) =
        (crossbeam_channel::bounded(1), crossbeam_channel::bounded(0));
    let (pool, ran) = watched_pool(queue, schema, move |is_ahead| {
        if is_ahead && stalled.send(()).is_ok() {
            _ = resumed.recv();
        }
    });
    stall.recv_timeout(WATCHDOG).expect("it fetches ahead");
    (pool, ran, resume)
}

#[test]
fn each_job_runs_once_in_order_and_is_counted_and_told_of() -> Outcome {
    let queue = filled(&format!("{}&schema=quick", Server::shared().url()), QueueOptions::new());
    let (events, times_ahead) = (queue.store().events(4 * JOBS as usize), Arc::new(AtomicU32::new(0)));
    let counter = times_ahead.clone();
    let (pool, ran) =
        watched_pool(&queue, "quick", move |is_ahead| _ = counter.fetch_add(is_ahead.into(), Relaxed));
    pool.wait_until_finished()?;
    assert!(times_ahead.load(Relaxed) > 0 && *ran.lock() == Vec::from_iter(0..JOBS));
    let (totals, jobs) = (queue.stats()?.totals, u64::from(JOBS));
    assert_eq!(
        (totals.claimed, totals.completed, queue.latency()?.running.timing().count),
        (jobs, jobs, jobs)
    );
    queue.store().verify().and(queue.store().close())?;
    let kinds = Vec::from_iter(
        events.try_iter().map(|event| if let Event::Job(event) = event { Some(event.kind()) } else { None }),
    );
    let count = |kind| kinds.iter().filter(|&&told| told == Some(kind)).count() as u64;
    assert_eq!((count(EventKind::Claimed), count(EventKind::Completed)), (jobs, jobs));
    Ok(())
}

#[test]
fn a_slow_handler_gives_the_rest_back_and_an_urgent_job_goes_next() -> Outcome {
    let url = format!("{}&schema=slow", Server::shared().url());
    let queue = filled(&url, QueueOptions::new());
    let (pool, ran, resume) = stalling_pool(&queue, "slow");
    let (other, stalled_at) = (Store::connect_postgres(&url)?.queue::<u32>("q")?, ran.lock().len());
    wait_until(|| other.counts().running == 1);
    let next = other.claim()?.unwrap();
    assert_eq!((*next as usize, next.attempt()), (stalled_at + 1, 1));
    next.ack().and(other.push_with(&JOBS, JobOptions::new().score(-1)))?;
    drop(resume);
    pool.wait_until_finished()?;
    assert_eq!(ran.lock()[stalled_at + 1], JOBS);
    assert_eq!(queue.stats()?.totals.claimed, u64::from(JOBS) + 1);
    Ok(())
}

#[test]
fn a_death_costs_no_attempt_of_a_job_that_was_only_fetched() -> Outcome {
    let (server, frozen) = (Server::shared(), Arc::new(Mutex::new(None)));
    let relay = Relay::to(server, 1);
    let queue = filled(
        &format!("{}&schema=dead&session_timeout=1", relay.url()),
        QueueOptions::new().max_attempts(2),
    );
    let (freezer, has_frozen) = (frozen.clone(), std::sync::Once::new());
    let (pool, _) = watched_pool(&queue, "dead", move |is_ahead| {
        is_ahead.then(|| has_frozen.call_once(|| *freezer.lock() = Some(relay.freeze())));
    });
    wait_until(|| frozen.lock().is_some());
    let other = Store::connect_postgres(&format!("{}&schema=dead", server.url()))?.queue::<u32>("q")?;
    assert!(other.counts().running > 5);
    wait_until(|| other.counts().running == 0);
    let blamed = other.jobs(State::Ready).filter(|job| job.as_ref().unwrap().attempts() > 0).count();
    assert_eq!((blamed, other.stats()?.totals.leases_lost), (0, 0));
    *frozen.lock() = None;
    pool.wait_until_finished()?;
    assert_eq!(other.stats()?.totals.completed, u64::from(JOBS));
    Ok(other.store().verify().map(drop)?)
}

#[test]
fn a_shutdown_stores_every_ack_and_returns_what_has_not_started() -> Outcome {
    let queue = filled(&format!("{}&schema=stopped", Server::shared().url()), QueueOptions::new());
    let (pool, ran, resume) = stalling_pool(&queue, "stopped");
    pool.stopper().stop();
    drop(resume);
    pool.wait()?;
    let (stats, ran) = (queue.stats()?, ran.lock().len() as u64);
    assert_eq!(
        (stats.totals.claimed, stats.totals.completed, stats.counts.ready),
        (ran, ran, u64::from(JOBS) - ran)
    );
    assert_eq!(queue.claim()?.unwrap().attempt(), 1);
    Ok(())
}

#[test]
fn nothing_is_fetched_ahead_on_its_last_attempt_under_a_limit_or_against_the_url() -> Outcome {
    for (schema, attempts, limits) in [
        ("last", 1, sledq::Limits::new()),
        ("limited", 9, sledq::Limits::new().max_running(500)),
        ("unwanted&prefetch=0", 9, sledq::Limits::new()),
    ] {
        let url = format!("{}&schema={schema}", Server::shared().url());
        let queue =
            Store::connect_postgres(&url)?.queue_with("q", QueueOptions::new().max_attempts(attempts))?;
        queue.set_limits(limits).and(queue.push_batch(&Vec::from_iter(0..400)))?;
        let (pool, _) =
            watched_pool(&queue, schema.split('&').next().unwrap(), |is_ahead| assert!(!is_ahead));
        pool.wait_until_finished()?;
        assert_eq!(queue.stats()?.totals.claimed, queue.stats()?.totals.completed);
    }
    Ok(())
}
