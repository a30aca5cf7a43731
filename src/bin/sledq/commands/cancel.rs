use clap::Args;
use serde_json::json;
use sledq::{JobId, Store};

use super::by_id::change_each;
use crate::args::QueueArgs;
use crate::exit::Result;
use crate::output::{conclude, count};

/// Cancel unfinished jobs, which `retry` can bring back
#[derive(Args)]
#[command(after_help = "\
A job that is running goes on to its end, but its outcome is not stored.

Example:
  sledq cancel jobs mail 42 43")]
pub struct Cancel {
    #[command(flatten)]
    target: QueueArgs,
    /// The jobs, as `list` names them
    #[arg(value_name = "ID", required = true)]
    ids: Vec<JobId>,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Cancel {
    pub fn run(self) -> Result {
        let (cancelled, status) = self.target.with(|queue| {
            let refusal = "is finished, so there is nothing to cancel";
            change_each(queue, &self.ids, refusal, Store::cancel)
        })?;
        let message = format!("cancelled {}", count(cancelled, "job"));
        conclude(self.json, &json!({ "cancelled": cancelled }), message)?;
        Ok(status)
    }
}
