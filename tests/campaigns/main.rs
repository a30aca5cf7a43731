//! Fault campaigns. Each runs a short form by default.
//!
//! `SLEDQ_LONG=1` runs the long forms, `SLEDQ_SEED=n` starts from another seed, and
//! `SLEDQ_CASE=n` replays the one case that a failure names. `docs/internals/testing.md` has the commands.

#[path = "../support/backend.rs"]
mod backend;
mod campaign;
mod damage;
#[path = "../maintenance/defaults.rs"]
mod defaults;
#[cfg(unix)]
#[path = "../support/disk.rs"]
mod disk;
#[cfg(unix)]
mod disk_cap;
mod failing_reads;
mod failing_steps;
mod files;
mod flow_crashes;
mod full_disk;
mod hung_disk;
#[cfg(feature = "async")]
mod idle_executor;
mod kills;
mod levelling;
mod model;
mod pipeline;
mod power_cuts;
#[cfg(all(unix, feature = "postgres"))]
#[path = "../support/server.rs"]
mod server;
mod simulated_disk;
#[cfg(unix)]
mod takeovers;
mod threads;
mod upgrade;
mod workload;
