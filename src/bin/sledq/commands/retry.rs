use std::time::Duration;

use clap::Args;
use serde_json::json;
use sledq::{JobId, State, Store};

use super::by_id::change_each;
use crate::args::{self, QueueArgs};
use crate::exit::{Result, Status};
use crate::output::{conclude, count};

/// Make failed or cancelled jobs ready, with all their attempts
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq retry jobs mail
  sledq retry jobs mail 42 43")]
pub struct Retry {
    #[command(flatten)]
    target: QueueArgs,
    /// Without any, all jobs in the state
    #[arg(value_name = "ID", conflicts_with_all = ["state", "older_than"])]
    ids: Vec<JobId>,
    /// Which jobs
    #[arg(long, default_value = "failed", value_parser = args::state(&["failed", "cancelled"]))]
    state: State,
    /// Only those that have been in the state for this long
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    older_than: Option<Duration>,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Retry {
    pub fn run(self) -> Result {
        let (retried, status) = self.target.with(|queue| {
            if self.ids.is_empty() {
                Ok((queue.retry_all(self.state, self.older_than.unwrap_or_default())?, Status::Done))
            } else {
                let refusal = "is neither failed nor cancelled, so there is nothing to retry";
                change_each(queue, &self.ids, refusal, Store::retry)
            }
        })?;
        conclude(
            self.json,
            &json!({ "retried": retried }),
            format_args!("retried {}", count(retried, "job")),
        )?;
        Ok(status)
    }
}
