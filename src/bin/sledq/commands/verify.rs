use clap::Args;

use crate::args::StoreArgs;
use crate::exit::Result;
use crate::output::{conclude, count};

/// Check every checksum, count and invariant
#[derive(Args)]
#[command(after_help = "\
The exit code is 6 if the store is damaged.

Example:
  sledq verify jobs || sledq repair jobs jobs.new")]
pub struct Verify {
    #[command(flatten)]
    store: StoreArgs,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(self) -> Result {
        let found = self.store.look(|store| Ok(store.verify()?))?;
        let parts = [
            (found.queues, "queue"),
            (found.jobs, "job"),
            (found.keys, "key"),
            (found.schedules, "schedule"),
        ];
        let parts = parts.map(|(number, noun)| count(number, noun)).join(", ");
        conclude(self.json, &found, format_args!("the store is sound: {parts}"))
    }
}
