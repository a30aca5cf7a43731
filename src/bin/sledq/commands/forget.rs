use clap::Args;
use serde_json::json;
use sledq::UntypedQueue;

use super::run::is_of_run;
use crate::args::QueueArgs;
use crate::exit::{CommandError, Result, Status};
use crate::output::{conclude, count};
use crate::run_queue::{key_of, key_of_repeat};

/// A purge may have freed some of an input's keys, so the search for them goes past this many in a row.
const MAX_GAP: u64 = 32;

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
                let keys = if is_of_run { keys_of_input(queue, key)? } else { vec![key.clone()] };
                let mut is_known = false;
                for its_key in &keys {
                    // Its old job would otherwise count as failed for ever, or be retried beside the new one.
                    if let Some(id) = queue.key_holder(its_key)?.filter(|_| is_of_run)
                        && !queue.store().purge(id)?
                        && queue.store().job(id)?.is_some()
                    {
                        let reason = format!(
                            "{key:?} is running as job {id}; wait for it, or use `sledq cancel --kill`"
                        );
                        (status, is_known) = (CommandError::new(reason).report(), true);
                        continue;
                    }
                    let was_taken = queue.forget_key(its_key)?;
                    (forgotten, is_known) = (forgotten + u64::from(was_taken), is_known || was_taken);
                }
                if !is_known {
                    let reason = format!("the key {key:?} is not taken, so there is nothing to forget");
                    status = CommandError::new(reason).report();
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

/// An input has a key for each time that it is listed.
fn keys_of_input(queue: &UntypedQueue, input: &str) -> Result<Vec<String>> {
    let (first, mut keys, mut last_taken) = (key_of(input.as_bytes()), Vec::new(), 0);
    for repeat in 1.. {
        let key = key_of_repeat(first.clone(), repeat);
        if queue.key_holder(&key)?.is_some() {
            keys.push(key);
            last_taken = repeat;
        } else if repeat > last_taken + MAX_GAP {
            break;
        }
    }
    Ok(keys)
}
