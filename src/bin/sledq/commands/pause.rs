//! `pause` and `resume`.

use clap::Args;
use serde_json::json;

use crate::args::QueueArgs;
use crate::exit::Result;
use crate::output::conclude;

#[derive(Args)]
pub struct Switch {
    #[command(flatten)]
    target: QueueArgs,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Switch {
    pub fn set_paused(self, paused: bool) -> Result {
        let queue = &self.target.queue;
        self.target.with(|queue| Ok(if paused { queue.pause() } else { queue.resume() }?))?;
        let verb = if paused { "paused" } else { "resumed" };
        conclude(self.json, &json!({ "paused": paused }), format_args!("{verb} queue {queue:?}"))
    }
}
