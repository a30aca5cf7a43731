use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use serde::Serialize;
use serde_json::json;
use sledq::{JobId, MissedSlots, QueueOptions};

use crate::args::{self, JobArgs, QueueArgs, StoreArgs};
use crate::exit::{CommandError, Result, Status};
use crate::output::{Align, Table, conclude, json_line, moment, print};

/// Push a job again and again
#[derive(Subcommand)]
pub enum Schedule {
    Add(Box<Add>),
    List(List),
    Run(Run),
    Remove(Remove),
}

impl Schedule {
    pub fn run(self) -> Result {
        match self {
            Self::Add(add) => add.run(),
            Self::List(list) => list.run(),
            Self::Run(run) => run.run(),
            Self::Remove(remove) => remove.run(),
        }
    }
}

/// Add a schedule, or replace the one of that name
#[derive(Args)]
#[command(group = ArgGroup::new("rule").required(true), after_help = "\
Jobs are pushed while some process has the store open, such as `sledq work`.

Examples:
  sledq schedule add jobs chores sweep /var/tmp --every 10m
  sledq schedule add jobs mail digest daily --cron '0 9 * * 1-5' --zone Europe/Berlin")]
pub struct Add {
    #[command(flatten)]
    target: QueueArgs,
    /// The schedule's name within its queue
    #[arg(value_parser = args::name())]
    name: String,
    /// The payload of each job
    payload: String,
    /// At this interval, counted from now
    #[arg(long, value_name = "TIME", value_parser = args::positive_duration, group = "rule")]
    every: Option<Duration>,
    /// At the times of a cron expression: five fields, or six with seconds first
    #[arg(long, value_name = "EXPRESSION", group = "rule")]
    cron: Option<String>,
    /// The IANA time zone of --cron
    #[arg(long, default_value = "UTC", conflicts_with = "every")]
    zone: String,
    /// For slots that pass while the store is closed: once, skip, or the most jobs to push
    #[arg(long, value_name = "POLICY", default_value = "once", value_parser = missed_slots)]
    missed: MissedSlots,
    /// Skip a slot while the schedule's last job is unfinished
    #[arg(long)]
    skip_if_unfinished: bool,
    /// The payload is JSON, not text. The summary is JSON too
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    job: JobArgs,
}

impl Add {
    fn run(self) -> Result {
        let (queue, name) = (&self.target.queue, &self.name);
        let rule = match &self.cron {
            Some(expression) => sledq::Schedule::cron(expression, &self.zone),
            None => sledq::Schedule::every(self.every.unwrap_or_default()),
        };
        let rule = rule?.missed(self.missed).skip_if_unfinished(self.skip_if_unfinished);
        // Before the queue is made, so that a refusal leaves none behind.
        rule.check()?;
        let schedules = self.target.store.with(|store| {
            let rules = store.payload_rules(queue)?;
            let payload = if self.json { rules.json(&self.payload) } else { rules.text(&self.payload) }?;
            let queue = store.untyped_queue_with(queue, QueueOptions::new().codec(rules.codec()))?;
            queue.schedule_with(name, rule, &payload, self.job.options())?;
            Ok(queue.schedules()?)
        })?;
        let next = schedules.iter().find(|info| info.name() == name).and_then(|info| info.next_slot());
        let next = next.map(moment);
        let message = format!("schedule {name:?} is next due at {}", next.as_deref().unwrap_or("no time"));
        conclude(self.json, &json!({ "next": next }), message)
    }
}

fn missed_slots(text: &str) -> Result<MissedSlots, &'static str> {
    match text {
        "once" => Ok(MissedSlots::RunOnce),
        "skip" => Ok(MissedSlots::Skip),
        _ => text.parse().map(MissedSlots::CatchUp).map_err(|_| "write once, skip or a number of jobs"),
    }
}

/// List schedules
#[derive(Args)]
#[command(after_help = "Example:\n  sledq schedule list jobs")]
pub struct List {
    #[command(flatten)]
    store: StoreArgs,
    /// Only this queue's
    queue: Option<String>,
    /// Print one object a line
    #[arg(long)]
    json: bool,
}

/// The field names are a public format.
#[derive(Serialize)]
struct Row {
    queue: String,
    name: String,
    rule: String,
    next: Option<String>,
    last_job: Option<JobId>,
}

impl List {
    fn run(self) -> Result {
        let mut rows = Vec::new();
        self.store.look(|store| {
            let queues = match &self.queue {
                Some(queue) => vec![queue.clone()],
                None => store.queue_names()?,
            };
            for queue in queues {
                rows.extend(store.existing_untyped_queue(&queue)?.schedules()?.iter().map(|info| Row {
                    queue: queue.clone(),
                    name: info.name().to_owned(),
                    rule: info.schedule().to_string(),
                    next: info.next_slot().map(moment),
                    last_job: info.last_job(),
                }));
            }
            Ok(())
        })?;
        print(&if self.json { rows.iter().map(json_line).collect::<Result<_>>()? } else { table(rows) })?;
        Ok(Status::Done)
    }
}

fn table(rows: Vec<Row>) -> String {
    let mut table =
        Table::new(&["QUEUE", "NAME", "RULE", "NEXT", "LAST JOB"].map(|name| (name, Align::Left)));
    for Row { queue, name, rule, next, last_job } in rows {
        let last_job = last_job.map_or("-".to_owned(), |id| id.to_string());
        table.add([queue, name, rule, next.unwrap_or("-".to_owned()), last_job]);
    }
    table.draw()
}

/// Remove a schedule, and leave the jobs that it pushed
#[derive(Args)]
#[command(after_help = "Example:\n  sledq schedule remove jobs chores sweep")]
pub struct Remove {
    #[command(flatten)]
    target: QueueArgs,
    /// The schedule's name
    name: String,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Remove {
    fn run(self) -> Result {
        let (queue, name) = (&self.target.queue, &self.name);
        if !self.target.with(|queue| Ok(queue.remove_schedule(name)?))? {
            return Err(no_such_schedule(queue, name));
        }
        conclude(self.json, &json!({ "removed": 1 }), format_args!("removed schedule {name:?}"))
    }
}

/// Push a schedule's job now, and leave its slots as they are
#[derive(Args)]
#[command(after_help = "Example:\n  sledq schedule run jobs chores sweep")]
pub struct Run {
    #[command(flatten)]
    target: QueueArgs,
    /// The schedule's name
    name: String,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl Run {
    fn run(self) -> Result {
        let pushed = self.target.with(|queue| Ok(queue.run_schedule(&self.name)?))?;
        let id = pushed.ok_or_else(|| no_such_schedule(&self.target.queue, &self.name))?;
        conclude(self.json, &json!({ "id": id }), format_args!("pushed 1 job (id {id})"))
    }
}

fn no_such_schedule(queue: &str, name: &str) -> CommandError {
    CommandError::new(format!("queue {queue:?} has no schedule named {name:?}; see `sledq schedule list`"))
}
