use clap::Args;
use sledq::{Job, State, UntypedQueue};

use crate::args::{self, QueueArgs};
use crate::exit::Result;
use crate::output::job::print_jobs;
use crate::output::{Align, Table, moment, shorten};

/// List a queue's jobs
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq list jobs mail --state failed
  sledq list jobs mail --json | jq .id")]
pub struct List {
    #[command(flatten)]
    target: QueueArgs,
    /// Only jobs in these states
    #[arg(long, value_delimiter = ',',
          value_parser = args::state(args::ALL_STATES))]
    state: Vec<State>,
    /// At most this many
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Print one object a line, with nothing cut short
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn run(self) -> Result {
        self.target.look(|queue| self.list(queue))
    }

    fn list(&self, queue: &UntypedQueue) -> Result {
        use Align::{Left, Right};
        let mut table = Table::new(&[
            ("ID", Right),
            ("STATE", Left),
            ("ATTEMPTS", Right),
            ("DUE OR SINCE", Left),
            ("PAYLOAD", Left),
            ("LAST ERROR", Left),
        ]);
        let states = State::ALL.iter().filter(|state| self.state.is_empty() || self.state.contains(state));
        let jobs = states.flat_map(|&state| queue.jobs(state)).take(self.limit.unwrap_or(usize::MAX));
        print_jobs(jobs, (!self.json).then_some(&mut table), row)
    }
}

fn row(job: &Job) -> [String; 6] {
    [
        job.id().to_string(),
        job.state().to_string(),
        format!("{}/{}", job.attempts(), job.max_attempts()),
        moment(job.due().unwrap_or(job.updated())),
        shorten(&job.any_payload().to_string()),
        shorten(job.last_error().unwrap_or_default()),
    ]
}
