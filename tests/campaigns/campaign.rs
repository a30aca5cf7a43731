//! Running seeded cases, and saying how to replay one.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use fastrand::Rng;

/// A case that takes this long has hung.
const WATCHDOG: Duration = Duration::from_secs(300);

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// One of two sizes, by the form that is being run.
pub fn size<T>(short: T, long: T) -> T {
    if setting("SLEDQ_LONG").is_some_and(|long| long != 0) { long } else { short }
}

#[derive(Debug, Default)]
pub struct Tally(BTreeMap<String, u64>);

impl Tally {
    pub fn add(&mut self, what: impl Into<String>, count: u64) {
        *self.0.entry(what.into()).or_default() += count;
    }

    pub fn get(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }
}

pub struct Case {
    pub number: u64,
    pub rng: Rng,
}

/// Runs cases until `is_enough` says so, and prints the counts. A case's seed fixes its operations
/// and faults; what the scheduler does with the threads is not ours to fix.
pub fn run(
    name: &str,
    is_enough: impl Fn(&Tally) -> bool,
    case: impl Fn(Case) -> Tally + Clone + Send + 'static,
) {
    let (seed, only) = (setting("SLEDQ_SEED").unwrap_or(1), setting("SLEDQ_CASE"));
    let mut total = Tally::default();
    for number in only.unwrap_or(0).. {
        let rng = Rng::with_seed(Rng::with_seed(seed).u64(..) ^ number.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let ((done, outcome), case) = (mpsc::channel(), case.clone());
        std::thread::spawn(move || done.send(case(Case { number, rng })));
        match outcome.recv_timeout(WATCHDOG) {
            Ok(tally) => tally.0.into_iter().for_each(|(what, count)| total.add(what, count)),
            Err(end) => {
                let how = if end == RecvTimeoutError::Timeout { "hung" } else { "failed" };
                panic!(
                    "{name} {how}; replay with SLEDQ_LONG={} SLEDQ_SEED={seed} SLEDQ_CASE={number}",
                    size(0, 1)
                );
            }
        }
        total.add("cases", 1);
        if only.is_some() || is_enough(&total) {
            break;
        }
    }
    println!("{name}, seed {seed}: {:?}", total.0);
}
