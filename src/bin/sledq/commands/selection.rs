//! Choosing jobs: by a filter, or by their ids.

use std::str::FromStr;
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;
use sledq::{Filter, Job, JobId, State, UntypedQueue};

use super::by_id::find;
use crate::args;
use crate::exit::{CommandError, Result, Status};
use crate::input::lines::{Next, Separator};
use crate::input::{Source, for_each_line};
use crate::output::job::print_jobs;
use crate::output::{conclude, count};

const MAX_LINE_OF_IDS_BYTES: usize = 64 << 20;

/// Empty text is refused, since it would match every job when a script's variable is unset.
#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only jobs whose payload holds this text
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), allow_hyphen_values = true)]
    payload: Option<String>,
    /// Only jobs whose last error holds this text
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), allow_hyphen_values = true)]
    error: Option<String>,
    /// Compare those texts in their letter case and with their spaces, as `purge` always does
    #[arg(long)]
    exact: bool,
    /// Only jobs of this group
    #[arg(long, value_name = "NAME", value_parser = args::name())]
    group: Option<String>,
    /// Only members of this batch
    #[arg(long, value_name = "NAME", value_parser = args::name())]
    batch: Option<String>,
    /// Only jobs that have been in their state for this long
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    older_than: Option<Duration>,
    /// Only jobs that have been in their state for less than this
    #[arg(long, value_name = "TIME", value_parser = args::duration)]
    newer_than: Option<Duration>,
}

impl FilterArgs {
    /// Without any states, all match.
    pub fn filter(&self, states: &[State]) -> Filter {
        if self.exact { self.exact_filter(states) } else { self.exact_filter(states).loosely() }
    }

    /// For what cannot be undone.
    pub fn exact_filter(&self, states: &[State]) -> Filter {
        let mut filter = states.iter().copied().fold(Filter::new(), Filter::state);
        filter = self.payload.iter().fold(filter, Filter::payload_contains);
        filter = self.error.iter().fold(filter, Filter::error_contains);
        filter = self.group.iter().fold(filter, Filter::group);
        filter = self.batch.iter().fold(filter, Filter::batch);
        filter = self.older_than.into_iter().fold(filter, Filter::older_than);
        self.newer_than.into_iter().fold(filter, Filter::newer_than)
    }

    /// The least age, if nothing else is asked for. The store can then choose the jobs without reading payloads.
    pub fn age_alone(&self) -> Option<Duration> {
        let age = self.older_than.unwrap_or_default();
        (self.exact_filter(&[]) == Filter::new().older_than(age)).then_some(age)
    }
}

#[derive(Clone, Copy)]
pub enum IdArg {
    Id(JobId),
    StandardInput,
}

impl FromStr for IdArg {
    type Err = <JobId as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "-" { Ok(Self::StandardInput) } else { text.parse().map(Self::Id) }
    }
}

/// `None` if there are no such arguments. Empty input gives no ids, and so selects no job.
pub fn read_ids(arguments: &[IdArg]) -> Result<Option<Vec<JobId>>> {
    let mut ids = Vec::new();
    for argument in arguments {
        match argument {
            IdArg::Id(id) => ids.push(*id),
            IdArg::StandardInput => {
                for_each_line(&Source::open(None)?, Separator::LineBreak, MAX_LINE_OF_IDS_BYTES, |next| {
                    let Next::Line { number, text } = next else { return Ok(()) };
                    for word in text.split_whitespace() {
                        ids.push(word.parse().map_err(|_| {
                            CommandError::new(format!(
                                "line {number} holds more than ids; take them from `sledq list --ids`"
                            ))
                        })?);
                    }
                    Ok(())
                })?
            }
        }
    }
    Ok((!arguments.is_empty()).then_some(ids))
}

/// The jobs with those ids. One that is not in the queue is reported, and sets `status`.
pub fn named<'a>(
    queue: &'a UntypedQueue,
    ids: &'a [JobId],
    status: &'a mut Status,
) -> impl Iterator<Item = Result<Job>> {
    ids.iter().filter_map(|&id| match find(queue, id) {
        Ok(Err(missing)) => {
            *status = missing.report();
            None
        }
        found => Some(found.flatten()),
    })
}

/// What `retry`, `cancel` and `purge` have in common.
#[derive(Args)]
#[command(next_help_heading = None::<&str>)]
pub struct ChangeArgs {
    /// List the jobs that would be changed, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print the summary as an object
    #[arg(long)]
    json: bool,
}

impl ChangeArgs {
    /// `done` is the change's past participle, and `states` are those that it applies to.
    pub fn preview(
        &self,
        queue: &UntypedQueue,
        ids: Option<&[JobId]>,
        filter: Filter,
        states: &[State],
        done: &str,
    ) -> Result {
        let mut status = Status::Done;
        let jobs: Box<dyn Iterator<Item = Result<Job>>> = match ids {
            Some(ids) => Box::new(named(queue, ids, &mut status)),
            None => Box::new(queue.find(filter).map(|job| Ok(job?))),
        };
        let mut jobs = jobs.filter(|job| job.as_ref().map_or(true, |job| states.contains(&job.state())));
        let found = if self.json {
            jobs.try_fold(0, |found, job| job.map(|_| found + 1))?
        } else {
            print_jobs(&mut jobs, false)?
        };
        drop(jobs);
        conclude(
            self.json,
            &json!({ done: found, "dry_run": true }),
            format_args!("{} would be {done}", count(found, "job")),
        )?;
        Ok(status)
    }

    pub fn conclude(&self, done: &str, (jobs, status): (u64, Status)) -> Result {
        conclude_change(self.json, done, (jobs, status))
    }
}

pub fn conclude_change(json: bool, done: &str, (jobs, status): (u64, Status)) -> Result {
    conclude(json, &json!({ done: jobs }), format_args!("{done} {}", count(jobs, "job"))).map(|_| status)
}
