//! A web service whose slow reports are jobs. The server and the worker are two processes on one
//! shared store, and either can be stopped or killed at any time without losing a report.
//!
//! ```sh
//! cargo run --features async --example service -- web STATE &
//! cargo run --features async --example service -- worker STATE &
//! curl localhost:3000/reports --json '{"primes_below": 5000000}'
//! curl localhost:3000/reports/1
//! ```
//!
//! With `--features async,web`, the server also has the dashboard under `/queues`.
//!
//! With `--features async,postgres`, STATE may be a `postgres://` URL. The server then stores each order in a table of
//! its own, in one transaction with its job.

#[cfg(feature = "postgres")]
mod orders;
mod report;
mod web;
mod worker;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use sledq::{QueueOptions, Retention, Store};
use tokio::sync::watch;

/// Counts primes on request.
#[derive(Parser)]
struct Args {
    role: Role,
    /// Where to keep the jobs: the same directory or URL for all processes
    state: PathBuf,
    /// The web server's port on the loopback address; 0 picks a free one
    #[arg(long, default_value_t = 3000)]
    port: u16,
}

#[derive(Clone, Copy, ValueEnum)]
enum Role {
    Web,
    Worker,
}

fn main() -> ExitCode {
    run(Args::parse()).map_or_else(
        |error| {
            eprintln!("service: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(Args { role, state, port }: Args) -> Result<(), Box<dyn Error>> {
    let (stop, mut stopped) = watch::channel(());
    ctrlc::set_handler(move || stop.send_replace(()))?;
    let stopped = async move { drop(stopped.changed().await) };

    // Opening blocks, so it comes before the executor.
    let url =
        state.to_str().filter(|state| state.starts_with("postgres://") || state.starts_with("postgresql://"));
    let store = match url {
        #[cfg(feature = "postgres")]
        Some(url) => Store::connect_postgres(url)?,
        _ => Store::options().shared(true).open(&state)?,
    };
    let options = QueueOptions::new().keep_results(Retention::newest(100_000));
    let reports = store.queue_with("reports", options)?;
    let runtime = tokio::runtime::Runtime::new()?;
    match role {
        Role::Web => runtime.block_on(web::serve(reports, url, port, stopped))?,
        Role::Worker => runtime.block_on(worker::work(&reports, stopped))?,
    }
    Ok(store.close()?)
}
