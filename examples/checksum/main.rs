//! `sha256sum` for a whole tree, on all cores. Kill it at any time, and it resumes.
//!
//! ```text
//! cargo run --release --example checksum -- DIR STATE
//! ```
//!
//! One queue holds the directories to read and another the files to hash. A digest is its job's
//! result, so it commits with the ack, and the output is a listing of the completed jobs.

mod digest;
mod report;
#[path = "../support/mod.rs"]
mod support;
mod walk;

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;

use clap::Parser;
use sledq::{Durability, Failure, QueueOptions};

use crate::support::{Result, Supervisor};
use crate::walk::Walker;

/// Prints the SHA-256 of each regular file under DIR, as sha256sum does. Symbolic links are not followed.
#[derive(Parser)]
struct Args {
    /// The directory to hash
    dir: PathBuf,
    /// Where to keep the progress: a new directory, or that of an earlier run on DIR
    state: PathBuf,
}

/// Paths relative to DIR. Unlike a `PathBuf`, an `OsString` can be stored even if it is not UTF-8.
type Paths = sledq::PersistentQueue<OsString>;

fn main() -> ExitCode {
    support::exit_code("checksum", run(&Args::parse()))
}

fn run(args: &Args) -> Result<ExitCode> {
    let root = resolve_directory(&args.dir)?;
    let store = support::open_state(&args.state, "checksum", root.as_os_str())?;
    // Each kill costs the running jobs an attempt, and a huge file may see any number of kills.
    let options = QueueOptions::new().max_attempts(u32::MAX);
    let directories: Paths = store.queue_with("directories", options.clone())?;
    let files: Paths = store.queue_with("files", options)?;

    let walker = Walker {
        root: root.clone(),
        state: resolve_directory(&args.state)?,
        // A directory's ack comes after its pushes, so a power cut that takes those has it read again.
        directories: directories.with_durability(Durability::ProcessCrash),
        files: files.with_durability(Durability::ProcessCrash),
    };
    walker.seed()?;

    let supervisor = Supervisor::new();
    let alarm = supervisor.alarm();
    let pool = store
        .pool(thread::available_parallelism().map_or(1, NonZero::get))
        // Directories go first, so that the total is known early.
        .serve(&directories, move |directory, _| {
            walker.read(Path::new(&directory)).inspect_err(&alarm)?.map_err(Failure::permanent)
        })
        .serve(&files, move |file, work| {
            let digest = digest::of_file(&root.join(file)).map_err(Failure::permanent)?;
            Ok(work.set_result(&digest)?)
        });
    supervisor.run(pool, || {
        let counts = files.counts();
        let found = counts.completed + counts.failed + counts.unfinished();
        format!("{} of {found} files hashed", counts.completed)
    })?;

    report::print_digests(&args.dir, &files)?;
    let unreadable =
        report::print_failures(&args.dir, &directories)? + report::print_failures(&args.dir, &files)?;
    store.close()?;
    Ok(if unreadable == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn resolve_directory(path: &Path) -> Result<PathBuf> {
    match path.canonicalize() {
        Ok(resolved) if resolved.is_dir() => Ok(resolved),
        Ok(_) => Err(format!("{path:?} is not a directory; name the one that holds it").into()),
        Err(error) => Err(format!("cannot open {path:?}: {error}; check the path").into()),
    }
}
