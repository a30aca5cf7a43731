//! `pause` and `resume`.

use std::time::Duration;

use clap::Args;
use serde_json::json;

use crate::args::{self, QueueArgs};
use crate::exit::Result;
use crate::output::conclude;

/// Hand out no job until the queue is resumed
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq pause jobs mail
  sledq pause jobs links --group example.com --for 10m")]
pub struct Pause {
    #[command(flatten)]
    switch: Switch,
    /// End the group's pause after this long
    #[arg(long = "for", value_name = "TIME", value_parser = args::duration, requires = "group")]
    time: Option<Duration>,
}

/// End a pause
#[derive(Args)]
#[command(after_help = "Example:\n  sledq resume jobs mail")]
pub struct Resume {
    #[command(flatten)]
    switch: Switch,
}

#[derive(Args)]
struct Switch {
    #[command(flatten)]
    target: QueueArgs,
    /// Only this group of the queue
    #[arg(long, value_name = "NAME", value_parser = args::name())]
    group: Option<String>,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Pause {
    pub fn run(self) -> Result {
        self.switch.target.with(|queue| match &self.switch.group {
            Some(group) => Ok(queue.pause_group(group, args::from_now(self.time.unwrap_or(Duration::MAX)))?),
            None => Ok(queue.pause()?),
        })?;
        self.switch.conclude(true)
    }
}

impl Resume {
    pub fn run(self) -> Result {
        self.switch.target.with(|queue| {
            Ok(self
                .switch
                .group
                .as_ref()
                .map_or_else(|| queue.resume(), |group| queue.resume_group(group))?)
        })?;
        self.switch.conclude(false)
    }
}

impl Switch {
    fn conclude(&self, paused: bool) -> Result {
        let (verb, queue) = (if paused { "paused" } else { "resumed" }, &self.target.queue);
        let group = self.group.as_ref().map(|group| format!("group {group:?} of ")).unwrap_or_default();
        conclude(self.json, &json!({ "paused": paused }), format_args!("{verb} {group}queue {queue:?}"))
    }
}
