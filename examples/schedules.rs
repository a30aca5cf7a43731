//! One schedule for each tenant, added, changed and removed while a pool runs their jobs.
//!
//! ```text
//! cargo run --example schedules
//! ```

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use sledq::{JobOptions, PersistentQueue, Schedule, Store};

const ACT: Duration = Duration::from_millis(1600);

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("schedules: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let store = Store::open(dir.path())?;
    let syncs = store.queue::<String>("syncs")?;
    let (report, synced) = mpsc::channel();
    let pool = store.pool(2).serve(&syncs, move |tenant, _| Ok(report.send(tenant)?)).start()?;

    set_plan(&syncs, "bakery", Schedule::every(Duration::from_millis(500))?)?;
    set_plan(&syncs, "florist", Schedule::every(Duration::from_millis(750))?)?;
    watch("Two tenants sign up.", &syncs, &synced)?;

    set_plan(&syncs, "florist", Schedule::every(Duration::from_millis(250))?)?;
    set_plan(&syncs, "garage", each_second()?)?;
    watch("The florist upgrades, and a garage signs up.", &syncs, &synced)?;

    syncs.remove_schedule("bakery")?;
    syncs.remove_schedule("florist")?;
    watch("The bakery and the florist leave.", &syncs, &synced)?;

    pool.shutdown()?;
    Ok(store.close()?)
}

/// A schedule's name is its identity, so this both adds and changes one.
fn set_plan(syncs: &PersistentQueue<String>, tenant: &str, schedule: Schedule) -> sledq::Result<()> {
    // A slow sync must not pile up behind itself.
    let schedule = schedule.skip_if_unfinished(true);
    syncs.schedule_with(tenant, schedule, &tenant.to_owned(), JobOptions::new().group(tenant))
}

#[cfg(feature = "cron")]
fn each_second() -> sledq::Result<Schedule> {
    Schedule::cron("* * * * * *", "UTC")
}

#[cfg(not(feature = "cron"))]
fn each_second() -> sledq::Result<Schedule> {
    Schedule::every(Duration::from_secs(1))
}

/// Lists the schedules, then prints their jobs as they run, for one act.
fn watch(title: &str, syncs: &PersistentQueue<String>, synced: &Receiver<String>) -> Result<()> {
    let mut out = io::stdout();
    writeln!(out, "{title}")?;
    for info in syncs.schedules()? {
        writeln!(out, "  {:<8} {}", info.name(), info.schedule())?;
    }
    let started = Instant::now();
    while let Ok(tenant) = synced.recv_timeout(ACT.saturating_sub(started.elapsed())) {
        writeln!(out, "    {:.2} s  synced {tenant}", started.elapsed().as_secs_f32())?;
    }
    Ok(())
}
