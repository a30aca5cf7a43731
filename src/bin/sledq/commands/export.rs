use std::io::{self, ErrorKind, Write};

use clap::Args;

use crate::args::StoreArgs;
use crate::exit::{CommandError, Result, Status};

/// Print the whole store as JSON Lines
#[derive(Args)]
#[command(after_help = "Example:\n  sledq export jobs | gzip > jobs.jsonl.gz")]
pub struct Export {
    #[command(flatten)]
    store: StoreArgs,
}

impl Export {
    pub fn run(self) -> Result {
        let mut out = Stdout { is_closed: false };
        self.store.look(|client| match client.export(&mut out) {
            Ok(()) => Ok(Status::Done),
            Err(_) if out.is_closed => Err(CommandError::ClosedPipe),
            Err(fault) => Err(fault.into()),
        })
    }
}

/// Remembers a closed pipe, which the export's error no longer tells from other causes.
struct Stdout {
    is_closed: bool,
}

impl Stdout {
    fn watch<T>(&mut self, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|error| self.is_closed |= error.kind() == ErrorKind::BrokenPipe)
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.watch(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.watch(io::stdout().flush())
    }
}
