//! 64 threads on bounded queues and transactions, ended by close, stop or shutdown. A round that
//! stops making progress trips the campaign's watchdog.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use sledq::{Backoff, Error, JobOptions, QueueOptions, Result, ServeOptions, SizedQueue, Store};

use crate::campaign::{self, Case, Tally, size};

const THREADS_PER_ROLE: u64 = 8;
const JOBS_PER_PRODUCER: u64 = 400;

/// The sums of the numbers that went in and came out. They differ by what is still stored.
#[derive(Default)]
struct Sums {
    pushed: AtomicU64,
    popped: AtomicU64,
}

#[test]
fn many_threads_never_stop_making_progress() {
    let (dir, started) = (Arc::new(tempfile::tempdir().unwrap()), Instant::now());
    let sums = Arc::new([Sums::default(), Sums::default()]);
    let sizes = Arc::new(Mutex::new(Vec::new()));
    let is_enough =
        |tally: &Tally| size(tally.get("cases") >= 4, started.elapsed() >= Duration::from_secs(600));
    let measured = sizes.clone();
    campaign::run("threads", is_enough, move |Case { number, mut rng }| {
        // Two stores, since sled's threads and epochs are shared by all of a process.
        let disk_bytes = std::thread::scope(|scope| {
            let rounds: Vec<_> = (sums.iter().enumerate())
                .map(|(index, sums)| (dir.path().join(index.to_string()), rng.fork(), sums))
                .map(|(path, rng, sums)| scope.spawn(move || round(&path, number, rng, sums)))
                .collect();
            rounds.into_iter().map(|round| round.join().unwrap()).sum::<u64>()
        });
        measured.lock().unwrap().push([disk_bytes, resident_bytes()]);
        Tally::default()
    });

    let sizes = sizes.lock().unwrap();
    for (index, what) in ["disk", "memory"].into_iter().enumerate().filter(|_| size(false, true)) {
        let peak = |sizes: &[[u64; 2]]| sizes.iter().map(|size| size[index] >> 20).max().unwrap();
        let (early, late) = (peak(&sizes[..sizes.len() / 3]), peak(&sizes[sizes.len() / 3 * 2..]));
        println!("{what}: at most {early} MiB in the first third, {late} MiB in the last");
        assert!(late <= early * 3 / 2, "{what} keeps growing");
    }
}

/// Zero where the system does not tell.
fn resident_bytes() -> u64 {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    statm.split(' ').nth(1).map_or(0, |pages| pages.parse::<u64>().unwrap() * 4096)
}

/// Producers feed `first`, threads move jobs to `second`, a pool moves them to `third`, and
/// consumers empty that. Returns the store's size.
fn round(path: &std::path::Path, number: u64, mut rng: Rng, sums: &Sums) -> u64 {
    let options = Store::options().tiny_checkpoints(256 << 10);
    let store = options.open(path).unwrap();
    let _deaf_listener = store.events(4);
    let at_once = QueueOptions::new().max_attempts(u32::MAX).backoff(Backoff::fixed(Duration::ZERO));
    let mut open = |name| store.sized_queue_with::<u64>(name, rng.usize(2..40), at_once.clone()).unwrap();
    let queues = [open("first"), open("second"), open("third")];
    let [first, second, third] = &queues;
    let next = third.clone();
    let pool = store.pool(THREADS_PER_ROLE as usize);
    let pool =
        pool.serve_with(second, ServeOptions::new().feeds(third), move |value, work| {
            Ok(work.push(&next, &value)?)
        })
        .start()
        .unwrap();

    std::thread::scope(|scope| {
        let mut producers = Vec::new();
        for thread in 0..THREADS_PER_ROLE {
            let (seeds, store) = ([rng.fork(), rng.fork()], &store);
            let [producer_rng, mover_rng] = seeds;
            producers.push(scope.spawn(move || tolerate_ending(produce(first, producer_rng, sums))));
            scope.spawn(move || tolerate_ending(forward(store, first, second, mover_rng)));
            scope.spawn(move || tolerate_ending(consume(third, thread, sums)));
        }
        if !number.is_multiple_of(3) {
            producers.swap_remove(0).join().unwrap();
        }
        match number % 3 {
            0 => {
                producers.into_iter().for_each(|producer| producer.join().unwrap());
                store.close_when_finished(&["first", "second", "third"]).unwrap();
                assert_eq!(pool.wait().unwrap().unfinished(), []);
            }
            1 => {
                assert_eq!(pool.shutdown().unwrap().unfinished(), []);
                queues.iter().for_each(|queue| queue.stop());
            }
            _ => {
                store.close().unwrap();
                assert!(matches!(pool.wait(), Err(Error::StoreClosed)));
            }
        }
    });
    store.close().unwrap();

    let store = options.open(path).unwrap();
    let jobs = queues
        .iter()
        .flat_map(|queue| store.queue::<u64>(queue.name()).unwrap().all_jobs())
        .map(Result::unwrap);
    let stored: u64 =
        jobs.filter(|job| !job.state().is_finished()).map(|job| job.payload::<u64>().unwrap()).sum();
    assert_eq!(sums.pushed.load(Relaxed), sums.popped.load(Relaxed) + stored);
    assert!(!number.is_multiple_of(3) || stored == 0);
    store.disk_bytes().unwrap()
}

fn tolerate_ending(outcome: Result<()>) {
    assert!(matches!(outcome, Ok(()) | Err(Error::Stopped { .. } | Error::StoreClosed)), "{outcome:?}");
}

fn produce(queue: &SizedQueue<u64>, mut rng: Rng, sums: &Sums) -> Result<()> {
    for _ in 0..JOBS_PER_PRODUCER {
        let value = rng.u64(1..1 << 20);
        let copies = match rng.u32(0..50) {
            0 => queue.push_with(&value, JobOptions::new().delay(Duration::from_micros(300))).map(|_| 1)?,
            1..10 => queue.push_batch(&[value; 2])?.len() as u64,
            _ => queue.push(&value).map(|_| 1)?,
        };
        sums.pushed.fetch_add(copies * value, Relaxed);
    }
    Ok(())
}

fn forward(store: &Store, from: &SizedQueue<u64>, to: &SizedQueue<u64>, mut rng: Rng) -> Result<()> {
    loop {
        to.wait_for_room()?;
        let Some(claim) = from.claim()? else { return Ok(()) };
        match rng.u32(0..20) {
            0 => drop(claim),
            1 => claim.snooze(Duration::from_micros(200))?,
            _ => {
                let mut tx = store.transaction();
                tx.push(to, &*claim)?;
                tx.ack(claim);
                tx.commit()?;
            }
        }
    }
}

fn consume(queue: &SizedQueue<u64>, thread: u64, sums: &Sums) -> Result<()> {
    loop {
        let values =
            if thread.is_multiple_of(2) { queue.pop_batch(5)? } else { Vec::from_iter(queue.pop()?) };
        if values.is_empty() {
            return Ok(());
        }
        sums.popped.fetch_add(values.iter().sum(), Relaxed);
    }
}
