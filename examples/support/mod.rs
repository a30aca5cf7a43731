//! What the resumable programs, `checksum`, `crawl` and `word_count`, have in common.

#![allow(dead_code, unused_imports, reason = "each program uses only a part")]

mod state;
mod status;
mod supervisor;

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

pub use self::state::open_state;
pub use self::status::StatusLine;
pub use self::supervisor::Supervisor;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Like `eprintln!`, except that a closed standard error is no reason to panic.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

pub fn exit_code(program: &str, outcome: Result<ExitCode>) -> ExitCode {
    outcome.unwrap_or_else(|error| {
        match error.downcast_ref::<io::Error>() {
            // The reader has seen enough, as in `| head`.
            Some(error) if error.kind() == ErrorKind::BrokenPipe => {}
            Some(error) => note(format_args!("{program}: cannot print: {error}; run it again to reprint")),
            None => note(format_args!("{program}: {error}")),
        }
        ExitCode::FAILURE
    })
}
