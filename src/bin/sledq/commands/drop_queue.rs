use clap::Args;
use serde_json::json;
use sledq::State;

use crate::args::QueueArgs;
use crate::exit::Result;
use crate::input::confirm;
use crate::output::{conclude, count};

/// Remove a queue for good, with its jobs, keys, schedules and settings
#[derive(Args)]
#[command(after_help = "Example:\n  sledq drop jobs mail")]
pub struct DropQueue {
    #[command(flatten)]
    target: QueueArgs,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl DropQueue {
    pub fn run(self) -> Result {
        let name = &self.target.queue;
        if !self.yes {
            let counts = self.target.with(|queue| Ok(queue.stats()?))?.counts;
            let jobs = count(State::ALL.iter().map(|&state| counts.of(state)).sum(), "job");
            confirm(
                "drop",
                &format!("Remove queue {name:?} and its {jobs} for good?"),
                "nothing was dropped",
            )?;
        }
        self.target.with(|queue| Ok(queue.store().delete_queue(name)?))?;
        conclude(self.json, &json!({ "dropped": true }), format_args!("dropped queue {name:?}"))
    }
}
