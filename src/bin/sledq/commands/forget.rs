use clap::Args;
use serde_json::json;

use super::run::is_of_run;
use crate::args::QueueArgs;
use crate::exit::{CommandError, Result, Status};
use crate::output::{conclude, count};

/// Free unique keys, so that their jobs can be pushed again
#[derive(Args)]
#[command(after_help = "\
In a queue of `run`, a line or word is its own key. Its job goes too, and `run` does it again.

Example:
  sledq forget jobs images photo.png")]
pub struct Forget {
    #[command(flatten)]
    target: QueueArgs,
    /// With `push --unique`, a key is the payload
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Forget {
    pub fn run(self) -> Result {
        let (mut forgotten, mut status) = (0, Status::Done);
        self.target.with_in_bulk(|queue| {
            let is_of_run = is_of_run(queue)?;
            for key in &self.keys {
                // Its old job would otherwise count as failed for ever, or be retried beside the new one.
                if let Some(id) = queue.key_holder(key)?.filter(|_| is_of_run)
                    && !queue.store().purge(id)?
                    && queue.store().job(id)?.is_some()
                {
                    let reason =
                        format!("{key:?} is running as job {id}; wait for it, or use `sledq cancel --kill`");
                    status = CommandError::new(reason).report();
                    continue;
                }
                if queue.forget_key(key)? {
                    forgotten += 1;
                } else {
                    status = CommandError::new(format!(
                        "the key {key:?} is not taken, so there is nothing to forget"
                    ))
                    .report();
                }
            }
            Ok(())
        })?;
        conclude(
            self.json,
            &json!({ "forgotten": forgotten }),
            format_args!("forgot {}", count(forgotten, "key")),
        )
        .map(|_| status)
    }
}
