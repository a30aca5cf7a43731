use clap::Args;
use sledq::internal::command::{Access, Client, Content, WireCursor, WireJob};
use sledq::{Job, State};

use crate::args::{self, QueueArgs, with_client};
use crate::exit::{Result, Status};
use crate::output::job::JobJson;
use crate::output::{Align, Table, json_line, moment, print, shorten};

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
        // Its reader may be a pager, or a script that acts on each job.
        with_client(Access { serve: true, only_looks: true, ..self.target.store.access() }, |client| {
            self.list(client)
        })
    }

    fn list(&self, client: &mut Client) -> Result {
        use Align::{Left, Right};
        let mut table = Table::new(&[
            ("ID", Right),
            ("STATE", Left),
            ("ATTEMPTS", Right),
            ("DUE OR SINCE", Left),
            ("PAYLOAD", Left),
            ("LAST ERROR", Left),
        ]);
        let mut left = self.limit.unwrap_or(usize::MAX);
        for &state in State::ALL.iter().filter(|state| self.state.is_empty() || self.state.contains(state)) {
            let mut after = None;
            loop {
                let mut page = client.page(&self.target.queue, state, after)?;
                page.truncate(left);
                left -= page.len();
                let Some(WireJob(last)) = page.last() else { break };
                after = Some(WireCursor(last.cursor()));
                let jobs = page.iter().map(|WireJob(job)| job);
                if self.json {
                    print(&jobs.map(|job| json_line(&JobJson::new(job))).collect::<Result<String>>()?)?;
                } else {
                    jobs.for_each(|job| table.add(row(job)));
                    table.print_if_long()?;
                }
            }
        }
        if !self.json {
            print(&table.draw())?;
        }
        Ok(Status::Done)
    }
}

fn row(job: &Job) -> [String; 6] {
    [
        job.id().to_string(),
        job.state().to_string(),
        format!("{}/{}", job.attempts(), job.max_attempts()),
        moment(job.due().unwrap_or(job.updated())),
        shorten(&Content::of_payload(job).to_string()),
        shorten(job.last_error().unwrap_or_default()),
    ]
}
