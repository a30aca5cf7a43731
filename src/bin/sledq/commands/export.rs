use std::io::{self, ErrorKind};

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
        self.store.look(|store| match store.export(io::stdout()) {
            Err(sledq::Error::Stream { cause, .. }) if cause.kind() == ErrorKind::BrokenPipe => {
                Err(CommandError::ClosedPipe)
            }
            exported => Ok(exported.map(|()| Status::Done)?),
        })
    }
}
