//! The changes that a form can ask for. Its field `do` names one.

mod batches;
mod job_question;
mod jobs;
mod queues;
mod schedules;

use sledq::State;

use super::params::Params;
use super::problem::{Problem, Result};
use super::visit::Visit;

pub use self::jobs::JobChange;

struct Action {
    name: &'static str,
    /// What to ask first, if it is destructive this time.
    ask: fn(&Visit) -> Result<Option<Question>>,
    /// Gives the page to go to, with `n` if that is to tell of a number.
    perform: Perform,
    /// What that page says. `{}` stands for so many jobs.
    notice: &'static str,
}

pub struct Question {
    /// It has the number of jobs.
    pub text: String,
    pub consequence: &'static str,
    pub button: &'static str,
    /// The fields to post.
    pub form: Params,
    /// Set while the jobs are still being counted: the next slice, the jobs looked at, and those in all.
    pub counting: Option<(Params, u64, u64)>,
    /// Empty unless it is about jobs that were chosen.
    pub by_state: Vec<(State, u64)>,
    pub warning: Option<String>,
}

const ACTIONS: &[Action] = &[
    asking("retry", job_question::ask, jobs::change, "Retried {}."),
    asking("cancel", job_question::ask, jobs::change, "Cancelled {}."),
    asking("purge", job_question::ask, jobs::change, "Purged {}."),
    plain("run_now", jobs::run_now, "Made {} ready."),
    plain("score", jobs::set_score, "Changed the score of {}."),
    plain("push", queues::push, "Pushed this job."),
    plain("pause", queues::pause, "Paused."),
    plain("resume", queues::resume, "Resumed."),
    plain("limit", queues::set_limits, "Saved the limits."),
    plain("retries", queues::set_retries, "Saved the settings."),
    asking("retain", queues::ask_retention, queues::set_retention, "Saved the retention."),
    plain("save_schedule", schedules::save, "Saved the schedule."),
    plain("run_schedule", schedules::run, "The schedule has pushed this job."),
    asking("remove_schedule", schedules::ask_removal, schedules::remove, "Removed the schedule."),
    plain("seal_batch", batches::seal, "Sealed the batch."),
    asking("retry_batch", batches::ask, batches::retry, "Retried {}."),
    asking("cancel_batch", batches::ask, batches::cancel, "Cancelled the batch and {}."),
    asking("delete_batch", batches::ask, batches::delete, "Deleted the batch."),
];

type Perform = fn(&Visit) -> Result<Destination>;
/// A page and its fields.
type Destination = (&'static str, Params);

const fn plain(name: &'static str, perform: Perform, notice: &'static str) -> Action {
    asking(name, |_| Ok(None), perform, notice)
}

const fn asking(
    name: &'static str,
    ask: fn(&Visit) -> Result<Option<Question>>,
    perform: Perform,
    notice: &'static str,
) -> Action {
    Action { name, ask, perform, notice }
}

fn named(name: &str) -> Result<&'static Action> {
    ACTIONS.iter().find(|action| action.name == name).ok_or(Problem::bad_input("There is no such action."))
}

/// Returns the page to go to: that of the question, if one is still to be answered.
pub fn perform(visit: &Visit) -> Result<String> {
    let action = named(visit.params.require("do")?)?;
    if !visit.params.has("confirmed") && (action.ask)(visit)?.is_some() {
        return Ok(visit.params.url("confirm"));
    }
    let (page, params) = (action.perform)(visit)?;
    Ok(params.with("done", action.name).url(page))
}

pub fn question(visit: &Visit) -> Result<Question> {
    (named(visit.params.require("do")?)?.ask)(visit)?
        .ok_or(Problem::bad_input("There is nothing to confirm any more."))
}

/// A URL can only choose among these, so a link cannot put its own words on a page.
pub fn notice(name: &str) -> Option<&'static str> {
    named(name).ok().map(|action| action.notice)
}

impl Question {
    fn new(visit: &Visit, text: String, consequence: &'static str, button: &'static str) -> Self {
        Self {
            text,
            consequence,
            button,
            form: visit.params.clone(),
            counting: None,
            by_state: Vec::new(),
            warning: None,
        }
    }
}
