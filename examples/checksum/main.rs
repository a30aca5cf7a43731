//! `sha256sum` for a whole tree, on all cores. Kill it at any time, and it resumes.
//!
//! ```text
//! cargo run --release --example checksum -- DIR STATE
//! ```

mod digest;
#[path = "../support/mod.rs"]
mod support;
mod tree;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use sledq::{Error, Map};

use crate::support::{Result, StatusLine};
use crate::tree::Tree;

/// Prints the SHA-256 of each regular file under DIR, as sha256sum does. Symbolic links are not followed.
#[derive(Parser)]
struct Args {
    /// The directory to hash
    dir: PathBuf,
    /// Where to keep the progress: a new directory, or that of an earlier run on DIR
    state: PathBuf,
}

fn main() -> ExitCode {
    support::exit_code("checksum", run(&Args::parse()))
}

fn run(Args { dir, state }: &Args) -> Result<ExitCode> {
    let (tree, mut status) = (Tree::open(dir, state)?, StatusLine::new());
    let digests = Map::new(state)
        .on_progress(|files| status.show(format!("{} of {} files hashed", files.done, files.total)))
        .run(tree.files(), |file| tree.digest(file).map(|digest| (digest, file.clone())))?;
    status.finish();

    let mut out = BufWriter::new(io::stdout().lock());
    for hashed in digests {
        match hashed {
            Ok((digest, file)) => digest::write_line(&mut out, &digest, &dir.join(file))?,
            Err(Error::InputFailed { reason, .. }) if reason.starts_with(tree::UNREADABLE) => {
                tree.complain(reason)
            }
            Err(error) => tree.complain(error),
        }
    }
    out.flush()?;
    Ok(tree.exit_code())
}
