use clap::Args;
use serde::Serialize;
use sledq::{GroupStatus, JobId};

use crate::args::QueueArgs;
use crate::exit::{Result, Status};
use crate::output::{Align, Listing, moment, note, shorten};

/// The most that the library lists.
const MAX_GROUPS: usize = 1024;

/// Show a queue's groups, with their backlogs and budgets
#[derive(Args)]
#[command(after_help = "\
Examples:
  sledq groups jobs links
  sledq groups jobs links example.com --json")]
pub struct Groups {
    #[command(flatten)]
    target: QueueArgs,
    /// Only these groups. Jobs without a group are in ''
    #[arg(value_name = "GROUP")]
    names: Vec<String>,
    /// Print an object for each group
    #[arg(long)]
    json: bool,
}

/// The field names are a public format.
#[derive(Serialize)]
struct GroupJson<'a> {
    name: &'a str,
    backlog: u64,
    running: u32,
    used: u64,
    budget: Option<u64>,
    throttled_for_seconds: Option<f64>,
    paused_until: Option<String>,
    held_up_by: Option<JobId>,
}

impl Groups {
    pub fn run(self) -> Result {
        use Align::{Left, Right};
        let groups = self.target.look(|queue| match self.names.is_empty() {
            true => Ok(queue.groups(MAX_GROUPS)?),
            false => self.names.iter().map(|name| Ok(queue.group(name)?)).collect(),
        })?;
        let headings = [
            ("GROUP", Left),
            ("BACKLOG", Right),
            ("RUNNING", Right),
            ("USED", Right),
            ("BUDGET", Right),
            ("HELD BY", Left),
        ];
        Listing::print(self.json, &headings, |listing| {
            groups.iter().try_for_each(|group| listing.add(|| json(group), || row(group)))
        })?;
        if self.names.is_empty() && groups.len() == MAX_GROUPS {
            note(format_args!("these are the first {MAX_GROUPS} groups; name any other to see it"));
        }
        Ok(Status::Done)
    }
}

fn json(group: &GroupStatus) -> GroupJson<'_> {
    GroupJson {
        name: &group.name,
        backlog: group.backlog,
        running: group.running,
        used: group.used,
        budget: group.limits.get_budget(),
        throttled_for_seconds: group.throttled_for.map(|time| time.as_secs_f64()),
        paused_until: group.paused_until().map(moment),
        held_up_by: group.held_up_by,
    }
}

fn row(group: &GroupStatus) -> [String; 6] {
    let obstacle = (group.held_up_by.map(|id| format!("failed job {id}")))
        .or_else(|| group.paused_until().map(|until| format!("a pause until {}", moment(until))))
        .or_else(|| group.is_spent().then(|| "its budget".to_owned()))
        .or_else(|| group.throttled_for.map(|time| format!("a rest of {time:.1?}")));
    [
        shorten(&group.name),
        group.backlog.to_string(),
        group.running.to_string(),
        group.used.to_string(),
        group.limits.get_budget().map_or("none".to_owned(), |budget| budget.to_string()),
        obstacle.unwrap_or_default(),
    ]
}
