//! What is particular to a store on a server. The behaviour that it shares with the other backends is
//! tried by `SLEDQ_BACKEND=postgres`. All of these need PostgreSQL installed.
#![cfg(unix)]

mod ahead;
#[path = "../support/buffer_sample.rs"]
mod buffer_sample;
#[path = "../support/built.rs"]
mod built;
mod campaign;
mod certificates;
mod command;
mod connecting;
mod databases;
#[path = "../maintenance/defaults.rs"]
mod defaults;
mod frozen;
mod like_psql;
mod machines;
mod moving;
mod outages;
mod own_transaction;
#[path = "../campaigns/pipeline.rs"]
mod pipeline;
mod races;
mod relay;
#[path = "../support/server.rs"]
mod server;
mod upgrades;
mod waiting;

use std::time::{Duration, Instant};

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Only a hang takes this long.
const WATCHDOG: Duration = Duration::from_secs(60);

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < WATCHDOG, "the condition never came true");
        // Each look is a query, which would starve what is being waited for.
        std::thread::park_timeout(Duration::from_millis(5));
    }
}

fn drain(queue: &sledq::PersistentQueue<u32>) -> Vec<u32> {
    std::iter::from_fn(|| (!queue.is_empty()).then(|| queue.pop_batch(500).unwrap())).flatten().collect()
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// What a failed statement says.
#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, postgres::Error>) -> String {
    result.unwrap_err().as_db_error().unwrap().message().to_owned()
}
