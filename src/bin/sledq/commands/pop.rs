use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use serde::Serialize;
use sledq::JobId;
use sledq::internal::command::{
    Access, Claimed, Client, Content, Fault, ShownPayload, TakePurpose, TakeReply, WireSettlement,
};

use crate::args::{self, QueueArgs, with_client};
use crate::exit::{CommandError, Result, Status};
use crate::output::{json_line, note, print};

/// Print the next payloads and remove their jobs
#[derive(Args)]
#[command(after_help = "\
A job is removed only after it was written out. The exit code is 4 if there was none.

Examples:
  sledq pop jobs mail
  sledq pop jobs mail -n 100 --wait 30s")]
pub struct Pop {
    #[command(flatten)]
    target: QueueArgs,
    /// The most jobs to pop
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    count: u64,
    /// Wait up to this long in all for jobs that are not there yet
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    wait: Option<Duration>,
    /// Print an object with the id and the payload, which need not be text
    #[arg(long)]
    json: bool,
    /// End each payload with NUL, not a line break
    #[arg(short = '0', long, conflicts_with = "json")]
    null: bool,
}

#[derive(Serialize)]
struct Popped {
    id: JobId,
    payload: ShownPayload,
}

impl Pop {
    pub fn run(self) -> Result {
        // Whoever pushes what this waits for, or reads what it prints, may need the store.
        let access = Access { serve: self.wait.is_some() || self.count > 1, ..self.target.store.access() };
        let popped = with_client(access, |client| self.pop_all(client))?;
        Ok(if popped == 0 { Status::NothingToPop } else { Status::Done })
    }

    fn pop_all(&self, client: &mut Client) -> Result<u64> {
        let (queue, started, mut popped) = (&self.target.queue, Instant::now(), 0);
        while popped < self.count {
            let time_left = self.wait.unwrap_or_default().saturating_sub(started.elapsed());
            match client.take(queue, TakePurpose::Pop)? {
                TakeReply::Job(job) => {
                    self.deliver(client, &job)?;
                    popped += 1;
                }
                TakeReply::Nothing | TakeReply::Finished if !time_left.is_zero() => {
                    client.wait_for_work(queue, false, time_left).or_else(Fault::unless_owner_left)?;
                }
                TakeReply::Nothing | TakeReply::Finished | TakeReply::Ended => break,
            }
        }
        Ok(popped)
    }

    fn deliver(&self, client: &mut Client, job: &Claimed) -> Result<()> {
        let printed = self.line(job).and_then(|line| print(&line));
        let settlement = if printed.is_ok() { WireSettlement::Pop } else { WireSettlement::Release };
        if !client.settle(&settlement, job.id)? && printed.is_ok() {
            note(format_args!("job {} was cancelled or released while it was printed, and stays", job.id));
        }
        printed
    }

    fn line(&self, job: &Claimed) -> Result<String> {
        if self.json {
            return json_line(&Popped {
                id: job.id,
                payload: ShownPayload::of(&job.encoding(), &job.payload.0),
            });
        }
        let content = Content::of(&job.encoding(), &job.payload.0);
        let text = content.text().ok_or_else(|| {
            CommandError::new(format!(
                "job {} is not text, and stays queued; pop it as base64 with --json",
                job.id
            ))
        })?;
        Ok(format!("{text}{}", if self.null { '\0' } else { '\n' }))
    }
}
