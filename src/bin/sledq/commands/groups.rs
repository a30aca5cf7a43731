use std::collections::HashSet;

use clap::Args;
use serde::Serialize;
use sledq::{GroupStatus, JobId, Standstill, UntypedQueue};

use crate::args::QueueArgs;
use crate::exit::{Result, Status};
use crate::output::{Align, Listing, moment, shorten};

/// The most that the library lists in one call.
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
        let (groups, causes) = self.target.look(|queue| {
            let groups = match self.names.is_empty() {
                true => all_groups(queue)?,
                false => self.names.iter().map(|name| queue.group(name)).collect::<sledq::Result<_>>()?,
            };
            Ok((Standstill::of_groups(queue, &groups).map(|causes| (groups, causes)))?)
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
            groups
                .iter()
                .zip(&causes)
                .try_for_each(|(group, cause)| listing.add(|| json(group), || row(group, cause.as_ref())))
        })?;
        Ok(Status::Done)
    }
}

/// Those that are held back come first.
fn all_groups(queue: &UntypedQueue) -> Result<Vec<GroupStatus>> {
    let mut groups = queue.groups(MAX_GROUPS)?;
    let listed = HashSet::<String>::from_iter(groups.iter().map(|group| group.name.clone()));
    let mut next = (groups.len() == MAX_GROUPS).then(String::new);
    while let Some(first) = next {
        let mut page = queue.groups_from(&first, MAX_GROUPS)?;
        next = (page.len() == MAX_GROUPS).then(|| page.pop()).flatten().map(|group| group.name);
        groups.extend(page.into_iter().filter(|group| !listed.contains(&group.name)));
    }
    Ok(groups)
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

fn row(group: &GroupStatus, cause: Option<&Standstill>) -> [String; 6] {
    let obstacle = cause.map(|cause| match cause {
        Standstill::HeldUp { by, .. } => format!("failed job {by}"),
        Standstill::Paused { until: Some(until), .. } => format!("a pause until {}", moment(*until)),
        Standstill::BudgetSpent { .. } => "its budget".to_owned(),
        Standstill::AtLimit { group: Some(_), .. } => "its limit".to_owned(),
        Standstill::Throttled { group: Some(_), at_most, .. } => format!("a rest of {at_most:.1?}"),
        of_queue => of_queue.to_string(),
    });
    [
        shorten(&group.name),
        group.backlog.to_string(),
        group.running.to_string(),
        group.used.to_string(),
        group.limits.get_budget().map_or("none".to_owned(), |budget| budget.to_string()),
        obstacle.unwrap_or_default(),
    ]
}
