use clap::Args;
use serde_json::json;
use sledq::{State, Stats, UntypedQueue};

use super::run::is_of_run;
use crate::args::QueueArgs;
use crate::exit::{CommandError, Result, Status};
use crate::output::{conclude, count};
use crate::run_queue::{key_of, key_of_repeat};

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

/// An input has a key for each time that it is listed. The purge of a job that had not completed has freed its key.
fn keys_of_input(queue: &UntypedQueue, input: &str) -> Result<Vec<String>> {
    let Stats { counts, totals, .. } = queue.stats()?;
    let unfinished_or_failed =
        State::ALL.iter().map(|&state| counts.of(state)).sum::<u64>() - counts.completed;
    let mut may_be_free = totals.pushed.saturating_sub(totals.completed + unfinished_or_failed);
    let (first, mut keys) = (key_of(input.as_bytes()), Vec::new());
    for key in (1..).map(|repeat| key_of_repeat(first.clone(), repeat)) {
        match queue.key_holder(&key)? {
            Some(_) => keys.push(key),
            None if may_be_free > 0 => may_be_free -= 1,
            None => break,
        }
    }
    Ok(keys)
}
