//! What one queue's load costs a small queue in the same store, and what many small stores cost.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::ours::{self, Queue, Scores};
use crate::trial::{Outcome, Trial, figures, memory_mib, percentile};

/// Times a push and a pop on a small queue, a thousand times a second, while `load` uses another queue.
pub fn beside(trial: &Trial, load: impl FnOnce(&Queue) -> Outcome<()> + Send) -> Outcome {
    let store = trial.store()?;
    let (small, busy): (Queue, Queue) = (store.queue("small")?, store.queue("busy")?);
    let (is_done, mut samples) = (AtomicBool::new(false), Vec::new());
    thread::scope(|scope| {
        let loading = scope.spawn(|| {
            let outcome = load(&busy);
            is_done.store(true, Ordering::Relaxed);
            outcome
        });
        while !is_done.load(Ordering::Relaxed) {
            let started = Instant::now();
            small.push(&trial.payload)?;
            let pushed = Instant::now();
            ours::pop(trial, &small)?;
            samples.extend([pushed - started, pushed.elapsed()]);
            thread::sleep(Duration::from_millis(1));
        }
        loading.join().map_err(|_| "the load panicked")?
    })?;
    Ok(figures(
        [("p99.9", 0.999), ("max", 1.0)].map(|(name, share)| (name, percentile(&mut samples, share) / 1e3)),
    ))
}

/// The other queue takes fifty jobs every millisecond.
pub fn beside_steady_pushes(trial: &Trial) -> Outcome {
    beside(trial, |busy| {
        let started = Instant::now();
        for millisecond in 0..trial.jobs as u64 / 50 {
            thread::sleep(Duration::from_millis(millisecond).saturating_sub(started.elapsed()));
            (0..50).try_for_each(|_| busy.push(&trial.payload).map(drop))?;
        }
        Ok(())
    })
}

/// The other queue is filled with payloads at the size limit, and emptied.
pub fn beside_huge_payloads(trial: &Trial) -> Outcome {
    // A few bytes are left for the string's length.
    let payload = "x".repeat((64 << 20) - 16);
    let huge = Trial { payload, jobs: (trial.jobs / 50_000).max(1), ..trial.clone() };
    beside(trial, |busy| {
        (0..huge.jobs).try_for_each(|_| busy.push(&huge.payload).map(drop))?;
        (0..huge.jobs).try_for_each(|_| ours::pop(&huge, busy))
    })
}

/// Twenty stores of one process are filled with a tenth of the jobs each, and then closed.
pub fn twenty_stores(trial: &Trial) -> Outcome {
    let fill = |index| {
        let own = Trial { dir: trial.dir.join(format!("{index}")), ..trial.times(0.1) };
        ours::filled(&own, Scores::Equal)
    };
    let queues = (0..20).map(fill).collect::<Outcome<Vec<_>>>()?;
    queues.into_iter().try_for_each(|queue| queue.store().close())?;
    Ok(memory_mib("VmRSS:").map(|mib| figures([("closed MiB", mib)])).unwrap_or_default())
}
