use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use serde::Serialize;
use sledq::internal::PendingPop;
use sledq::{AnyPayload, JobId, UntypedQueue};

use crate::args::{self, QueueArgs};
use crate::exit::{CommandError, Result, Status};
use crate::output::{json_line, note, print_bytes, standstill};
use crate::template::Input;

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
struct Popped<'a> {
    id: JobId,
    payload: &'a AnyPayload,
}

impl Pop {
    pub fn run(self) -> Result {
        let popped = self.target.with(|queue| self.pop_all(queue))?;
        Ok(if popped == 0 { Status::NothingToPop } else { Status::Done })
    }

    fn pop_all(&self, queue: &UntypedQueue) -> Result<u64> {
        let (started, mut popped) = (Instant::now(), 0);
        while popped < self.count {
            let time_left = self.wait.unwrap_or_default().saturating_sub(started.elapsed());
            let Some(job) = PendingPop::begin(queue, time_left)? else { break };
            self.deliver(job)?;
            popped += 1;
        }
        if popped < self.count {
            standstill(queue)?.into_iter().for_each(note);
        }
        Ok(popped)
    }

    fn deliver(&self, job: PendingPop) -> Result<()> {
        let id = job.id();
        print_bytes(&self.line(id, job.payload())?)?;
        match job.finish() {
            Err(sledq::Error::LeaseLost) => {
                note(format_args!("job {id} was cancelled while it was printed, and stays"))
            }
            finished => finished?,
        }
        Ok(())
    }

    fn line(&self, id: JobId, payload: &AnyPayload) -> Result<Vec<u8>> {
        if self.json {
            return json_line(&Popped { id, payload }).map(String::into_bytes);
        }
        let text = Input::of_job(id, payload).map_err(|_| {
            CommandError::new(format!("job {id} is not text, and stays queued; pop it as base64 with --json"))
        })?;
        Ok([text.into_bytes(), vec![if self.null { 0 } else { b'\n' }]].concat())
    }
}
