use std::time::Duration;

use clap::Args;
use sledq::State;

use super::by_id::OneJob;
use crate::args;
use crate::exit::{CommandError, Result, Status};
use crate::output::job::JobJson;
use crate::output::{json_line, note, print};

/// Wait for a job to finish, and print its result if it has one
#[derive(Args)]
#[command(after_help = "\
The exit code is 3 if the job failed or was cancelled.

Example:
  sledq wait jobs 42 --timeout 10m")]
pub struct Wait {
    #[command(flatten)]
    target: OneJob,
    /// Give up after this long, with exit code 1
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    timeout: Option<Duration>,
    /// Print the whole job as an object
    #[arg(long)]
    json: bool,
}

impl Wait {
    pub fn run(self) -> Result {
        let id = self.target.id;
        let job = self.target.store.with(|store| {
            self.target.find(store)?;
            Ok(store.wait_for_job(id, self.timeout.unwrap_or(Duration::MAX))?)
        })?;
        let job = job.ok_or_else(|| {
            CommandError::new(format!("job {id} is not finished; work on its queue, or wait longer"))
        })?;
        if self.json {
            print(&json_line(&JobJson::new(&job))?)?;
        } else if let Some(result) = job.any_result() {
            print(&format!("{result}\n"))?;
        }
        if job.state() == State::Completed {
            return Ok(Status::Done);
        }
        let cause = job.last_error().map(|error| format!(": {error}")).unwrap_or_default();
        note(format_args!("job {id} is {}{cause}", job.state()));
        Ok(Status::JobsFailed)
    }
}
