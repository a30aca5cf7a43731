//! Pushes that replace the job of their key.

use std::time::Instant;

use fastrand::Rng;
use sledq::{JobOptions, OnDuplicate};

use crate::trial::{Outcome, Trial, figures};

pub const COST: &str = "unique pushes";
pub const GROWTH: &str = "disk growth";

fn replace(score: i64) -> JobOptions {
    JobOptions::new().on_duplicate(OnDuplicate::Replace).score(score)
}

/// In a queue of `trial.jobs` keyed jobs, the time of replacing any one over that of pushing a new one.
pub fn deep(trial: &Trial) -> Outcome {
    let (queue, mut rng) = (trial.queue()?, Rng::with_seed(1));
    let mut push = |key: usize, is_new| -> Outcome<()> {
        let pushed = queue.push_unique(format!("page-{key}"), &trial.payload, replace(rng.i64(0..20)))?;
        if pushed.is_new() == is_new { Ok(()) } else { Err("a push got the wrong answer".into()) }
    };
    (0..trial.jobs).try_for_each(|key| push(key, true))?;
    let (samples, mut keys) = (trial.jobs / 50, Rng::with_seed(2));
    let began = Instant::now();
    (trial.jobs..trial.jobs + samples).try_for_each(|key| push(key, true))?;
    let new = began.elapsed();
    (0..samples).try_for_each(|_| push(keys.usize(..trial.jobs), false))?;
    let replaced = began.elapsed() - new;
    let micros = |time: std::time::Duration| time.as_secs_f64() * 1e6 / samples as f64;
    Ok(figures([
        (COST, replaced.div_duration_f64(new)),
        ("new µs", micros(new)),
        ("replaced µs", micros(replaced)),
    ]))
}

/// The most disk in the second half of the replacements over the most in the first.
pub fn one_key(trial: &Trial) -> Outcome {
    let (queue, mut peaks) = (trial.queue()?, [0; 2]);
    for index in 0..trial.jobs {
        queue.push_unique("key", &trial.payload, replace(index as i64))?;
        if index % 1000 == 0 {
            let peak = &mut peaks[2 * index / trial.jobs];
            *peak = queue.store().disk_bytes()?.max(*peak);
        }
    }
    trial.check(queue.try_pop()?)?;
    Ok(figures([
        (GROWTH, peaks[1] as f64 / peaks[0] as f64),
        ("disk MiB", peaks[1] as f64 / f64::from(1 << 20)),
    ]))
}
