//! The changes that a form can ask for. Its field `do` names one.

mod backlog;
mod batches;
mod job_change;
mod job_question;
mod jobs;
mod queues;
mod schedules;

use sledq::State;

use super::format;
use super::notice::Notice;
use super::params::Params;
use super::problem::{Problem, Result};
use super::visit::Visit;

pub use self::backlog::WHEN_FULL;
pub use self::job_change::JobChange;

struct Action {
    name: &'static str,
    /// What to ask first, if it is destructive this time.
    ask: fn(&Visit) -> Result<Option<Question>>,
    /// Gives the page to go to, with `n` if that is to tell of a number.
    perform: Perform,
    /// What that page says. `{}` stands for so many jobs, and `{it}` for what was changed.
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
    asking("retry", job_question::ask, jobs::change, "Retried {} in {it}."),
    asking("cancel", job_question::ask, jobs::change, "Cancelled {} in {it}."),
    asking("purge", job_question::ask, jobs::change, "Purged {} from {it}."),
    plain("run_now", jobs::run_now, "Made {} ready in {it}."),
    plain("score", jobs::set_score, "Changed the score of {} in {it}."),
    plain("push", queues::push, "Pushed this job to {it}."),
    plain("pause", queues::pause, "Paused {it}."),
    plain("resume", queues::resume, "Resumed {it}."),
    plain("limit", queues::set_limits, "Saved the limits of {it}."),
    plain("retries", queues::set_retries, "Saved the settings of {it}."),
    asking("backlog", backlog::ask, backlog::set, "Saved the settings of {it}."),
    asking("retain", queues::ask_retention, queues::set_retention, "Saved the retention of {it}."),
    plain("save_schedule", schedules::save, "Saved {it}."),
    plain("run_schedule", schedules::run, "Pushed this job for {it}."),
    asking("remove_schedule", schedules::ask_removal, schedules::remove, "Removed {it}."),
    plain("seal_batch", batches::seal, "Sealed {it}."),
    asking("retry_batch", batches::ask, batches::retry, "Retried {} in {it}."),
    asking("cancel_batch", batches::ask, batches::cancel, "Cancelled {it} and {}."),
    asking("delete_batch", batches::ask, batches::delete, "Deleted {it}."),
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
    let object = object(visit)?;
    let (page, params) = (action.perform)(visit)?;
    let count = params.parse("n")?;
    let mut text = action.notice.replace("{}", &format::jobs(count.unwrap_or(0))).replace("{it}", &object);
    let has_changed = count != Some(0) || action.name == "cancel_batch";
    if !has_changed {
        text += " None was in a state that this applies to.";
    }
    Ok(Notice { text, has_changed }.add_to(&params.without(&["n"]), visit).url(page))
}

/// What the form is about, in words.
fn object(visit: &Visit) -> Result<String> {
    let params = &visit.params;
    let queue = match (params.get("queue"), params.parse("id")?) {
        (None, Some(id)) => visit.store().job(id)?.map(|job| job.queue().to_owned()).unwrap_or_default(),
        (queue, _) => queue.unwrap_or_default().to_owned(),
    };
    Ok(match (params.get("do").unwrap_or_default(), params.get("group")) {
        ("pause" | "resume" | "limit", Some(group)) => format!("the group “{group}” of “{queue}”"),
        ("limit", None) if params.get("scope") == Some("each_group") => format!("each group of “{queue}”"),
        (action, _) if action.ends_with("_schedule") => {
            format!("the schedule “{}” of “{queue}”", params.require("name")?)
        }
        (action, _) if action.ends_with("_batch") => format!("the batch “{}”", params.require("batch")?),
        _ => format!("the queue “{queue}”"),
    })
}

pub fn question(visit: &Visit) -> Result<Question> {
    (named(visit.params.require("do")?)?.ask)(visit)?
        .ok_or(Problem::bad_input("There is nothing to confirm any more."))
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
