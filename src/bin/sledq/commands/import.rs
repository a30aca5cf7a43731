use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::args::StoreArgs;
use crate::exit::Result;
use crate::input::Source;
use crate::output::{conclude, count};

/// Read an export into a new or empty store
#[derive(Args)]
#[command(after_help = "\
If a line is bad, nothing is imported.

Examples:
  sledq import copy --from jobs.jsonl
  sledq export jobs | sledq import copy")]
pub struct Import {
    #[command(flatten)]
    store: StoreArgs,
    /// Read a file, not standard input
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Import {
    pub fn run(self) -> Result {
        let source = Source::open(self.from.as_deref())?;
        let input = source.read()?;
        let jobs = self.store.create(|store| Ok(store.import(input)?))?;
        conclude(self.json, &json!({ "imported": jobs }), format_args!("imported {}", count(jobs, "job")))
    }
}
