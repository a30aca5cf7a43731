//! sledq on several threads, and the channels that it stands beside.

use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

use crate::ours::{self, Scores};
use crate::trial::{ALL, Outcome, Trial, figures, percentile};

/// Runs `work` on `threads` threads, each told its index.
pub fn on_threads(threads: usize, work: impl Fn(usize) -> Outcome<()> + Sync) -> Outcome<()> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| "a thread panicked")?)
    })
}

pub fn our_channel(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let (tx, rx) = sledq::mpsc::channel::<String>(trial.path())?;
        on_threads(2, |index| {
            (0..trial.jobs).try_for_each(|_| {
                if index == 0 { Ok(tx.send(trial.payload.clone())?) } else { trial.check(rx.recv().ok()) }
            })
        })
    })
}

/// Sends all, and then receives all.
pub fn our_deep_channel(trial: &Trial) -> Outcome {
    trial.rate(|| {
        trial.cycle(
            &mut sledq::mpsc::channel::<String>(trial.path())?,
            ALL,
            |(tx, _)| Ok(tx.send(trial.payload.clone())?),
            |(_, rx)| trial.check(rx.recv().ok()),
        )
    })
}

pub fn std_channel(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let (tx, rx) = std::sync::mpsc::channel();
        let (jobs, payload) = (trial.jobs, trial.payload.clone());
        thread::spawn(move || (0..jobs).try_for_each(|_| tx.send(payload.clone())));
        (0..trial.jobs).try_for_each(|_| trial.check(rx.recv().ok()))
    })
}

/// Four threads push while four claim and ack.
pub fn four_and_four(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let queue = trial.queue()?;
        on_threads(8, |index| {
            (0..trial.jobs / 4).try_for_each(|_| {
                if index < 4 {
                    return Ok(queue.push(&trial.payload).map(drop)?);
                }
                let claim = queue.claim()?.ok_or("a job is missing")?;
                trial.check(Some(&*claim))?;
                Ok(claim.ack()?)
            })
        })?;
        Ok(queue.store().close()?)
    })
}

/// Only the working is timed, as in the loop that it is compared with.
pub fn pool(trial: &Trial, workers: usize) -> Outcome {
    let queue = ours::filled(trial, Scores::Equal)?;
    queue.store().sync()?;
    let rate = trial.rate(|| {
        Ok(queue
            .store()
            .pool(workers)
            .serve(&queue, |_, _| Ok(()))
            .start()?
            .wait_until_finished()
            .map(drop)?)
    });
    if queue.stats()?.totals.completed != trial.jobs as u64 { Err("a job is missing".into()) } else { rate }
}

/// The median time from the start of a send until a receiver that was asleep has its message.
fn wake_latency(
    trial: &Trial,
    send: impl Fn(String) -> Outcome<()>,
    receive: impl Fn() -> Option<String> + Send,
) -> Outcome {
    const WAKES: usize = 2000;
    let (woke, wakes) = sync_channel(1);
    let mut samples = thread::scope(|scope| {
        scope.spawn(move || (0..WAKES).try_for_each(|_| woke.send((receive(), Instant::now()))).is_ok());
        let wake = |_| -> Outcome<Duration> {
            // Long enough for any spinning to have ended.
            thread::sleep(Duration::from_micros(500));
            let (message, sent) = (trial.payload.clone(), Instant::now());
            send(message)?;
            let (message, received) = wakes.recv()?;
            trial.check(message).map(|()| received - sent)
        };
        (0..WAKES).map(wake).collect::<Outcome<Vec<_>>>()
    })?;
    Ok(figures([("wake", percentile(&mut samples, 0.5))]))
}

pub fn our_wake(trial: &Trial) -> Outcome {
    let (tx, rx) = sledq::mpsc::channel(trial.path())?;
    wake_latency(trial, |message| Ok(tx.send(message)?), || rx.recv().ok())
}

pub fn crossbeam_wake(trial: &Trial) -> Outcome {
    let (tx, rx) = crossbeam_channel::unbounded();
    wake_latency(trial, |message| Ok(tx.send(message)?), || rx.recv().ok())
}
