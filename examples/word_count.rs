//! Counts the words of every file under a directory, and merges the counts in one final step.
//! Kill it at any time, and it resumes. It never prints the counts of a part.
//!
//! ```sh
//! cargo run --release --example word_count -- DIR STATE
//! ```

mod support;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use sledq::{Durability, Failure, Hold, JobOptions, QueueOptions, State, Work};
use walkdir::WalkDir;

use crate::support::{Result, Supervisor};

/// Prints how often each word occurs in the files under DIR. A word is a row of letters and digits.
#[derive(Parser)]
struct Args {
    /// The directory to read
    dir: PathBuf,
    /// Where to keep the progress: a new directory, or that of an earlier run on DIR
    state: PathBuf,
}

type Words = BTreeMap<String, u64>;

fn main() -> ExitCode {
    support::exit_code("word_count", run(&Args::parse()))
}

fn run(Args { dir, state }: &Args) -> Result<ExitCode> {
    let dir = dir.canonicalize().map_err(|error| format!("cannot open {dir:?}: {error}; check the path"))?;
    let store = support::open_state(state, "word_count", dir.as_os_str())?;
    // Each kill costs the running jobs an attempt.
    let patient = QueueOptions::new().max_attempts(u32::MAX);
    let files = store.queue_with::<OsString>("files", patient.clone())?;
    let merges = store.queue_with::<()>("merges", patient)?;

    let (batch, once) = (store.batch("files")?, JobOptions::new().hold_key(Hold::Forever));
    let merge = merges.push_unique("merge", &(), once.clone().after_batch(&batch))?.id();
    if !batch.is_sealed()? {
        let state = state.canonicalize()?;
        // The seal syncs them all.
        let files = files.with_durability(Durability::ProcessCrash);
        for entry in WalkDir::new(&dir).into_iter().filter_entry(|entry| entry.path() != state) {
            if let Some(file) = Some(entry?).filter(|entry| entry.file_type().is_file()) {
                let path = file.into_path().into_os_string();
                files.push_unique(format!("{path:?}"), &path, once.clone().in_batch(&batch))?;
            }
        }
        batch.seal()?;
    }
    batch.retry()?;

    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let pool = store.pool(threads).serve(&files, count).serve(&merges, add_up);
    Supervisor::new().run(pool, || format!("{} files to go", files.counts().unfinished()))?;

    let Some(words) = store.job(merge)?.ok_or("the merge was purged; name a new STATE")?.result::<Words>()?
    else {
        batch
            .jobs(State::Failed)
            .try_for_each(|job| job.map(|job| support::note(job.last_error().unwrap_or_default())))?;
        return Err("nothing was merged, since some files cannot be read; fix that and run it again".into());
    };
    let mut out = BufWriter::new(std::io::stdout().lock());
    words.iter().try_for_each(|(word, count)| writeln!(out, "{count} {word}"))?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn count(path: OsString, work: &mut Work) -> std::result::Result<(), Failure> {
    let bytes =
        std::fs::read(&path).map_err(|error| Failure::permanent(format!("cannot read {path:?}: {error}")))?;
    let (text, mut words) = (encoding_rs::UTF_8.decode(&bytes).0, Words::new());
    for word in text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()) {
        *words.entry(word.to_lowercase()).or_default() += 1;
    }
    Ok(work.set_result(&words)?)
}

fn add_up((): (), work: &mut Work) -> std::result::Result<(), Failure> {
    let mut total = Words::new();
    for file in work.prerequisites() {
        for (word, count) in file?.result::<Words>()?.unwrap_or_default() {
            *total.entry(word).or_default() += count;
        }
    }
    Ok(work.set_result(&total)?)
}
