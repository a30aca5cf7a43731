//! The resumable map.

use std::convert::Infallible;
use std::hint::black_box;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use sledq::Map;

use crate::trial::{Outcome, Trial};

const WORK: Duration = Duration::from_micros(100);

/// Arithmetic that takes about [`WORK`] on an idle processor. A busy one makes it longer, as it would real work.
fn work() -> impl Fn(u64) -> u64 + Sync {
    let spin = |rounds: u64, seed| {
        (0..rounds).fold(seed, |state: u64, round| black_box(state.rotate_left(5) ^ round))
    };
    let time = |_| {
        let began = Instant::now();
        spin(1_000_000, 0);
        began.elapsed()
    };
    let rounds = (1e6 * WORK.div_duration_f64((0..20).map(time).min().unwrap_or(WORK))) as u64;
    move |seed| (spin(rounds, seed), seed).1
}

fn map_all(trial: &Trial, work: impl Fn(u64) -> u64 + Sync) -> Outcome<()> {
    let results =
        Map::new(trial.path()).run(0..trial.jobs as u64, |&input| Ok::<_, Infallible>(work(input)))?;
    let mut right = 0;
    for (result, input) in results.zip(0..) {
        right += usize::from(result? == input);
    }
    if right == trial.jobs { Ok(()) } else { Err("a result is wrong or missing".into()) }
}

pub fn working(trial: &Trial) -> Outcome {
    let work = work();
    trial.rate(|| map_all(trial, work))
}

pub fn on_rayon(trial: &Trial) -> Outcome {
    let work = work();
    trial.rate(|| {
        drop(black_box(Vec::from_par_iter((0..trial.jobs as u64).into_par_iter().map(&work))));
        Ok(())
    })
}

pub fn empty(trial: &Trial) -> Outcome {
    trial.rate(|| map_all(trial, |input| input))
}

pub fn replayed(trial: &Trial) -> Outcome {
    map_all(trial, |input| input)?;
    trial.rate(|| map_all(trial, |_| u64::MAX))
}

/// The same numbers through a pool, with no keys and no results.
pub fn on_a_pool(trial: &Trial) -> Outcome {
    trial.rate(|| {
        let (store, threads) = (trial.store()?, std::thread::available_parallelism()?.get());
        let queue = store.queue("numbers")?;
        let pool = store.pool(threads).serve(&queue, |_, _| Ok(())).start()?;
        (0..trial.jobs as u64).try_for_each(|input| queue.push(&input).map(drop))?;
        pool.wait_until_finished()?;
        Ok(store.close()?)
    })
}
