//! The changes that a form can ask for. Its field `do` names one.

mod backlog;
mod batches;
mod job_change;
mod job_question;
mod jobs;
mod outcome;
mod queues;
mod schedules;

use self::outcome::{Done, Question};
use super::problem::{Problem, Result};
use super::visit::Visit;

pub use self::backlog::{COMPRESSIONS, WHEN_FULL};
pub use self::job_change::JobChange;
pub use self::queues::ORDERS;

/// Its name, what to ask first if it is destructive this time, and the change.
type Action = (&'static str, fn(&Visit) -> Result<Option<Question>>, fn(&Visit) -> Result<Done>);

const ACTIONS: &[Action] = &[
    ("retry", job_question::ask, jobs::change),
    ("cancel", job_question::ask, jobs::change),
    ("purge", job_question::ask, jobs::change),
    ("run_now", at_once, jobs::run_now),
    ("score", at_once, jobs::set_score),
    ("push", at_once, queues::push),
    ("pause", at_once, queues::pause),
    ("resume", at_once, queues::resume),
    ("limit", at_once, queues::set_limits),
    ("retries", at_once, queues::set_retries),
    ("backlog", backlog::ask, backlog::set),
    ("retain", queues::ask_retention, queues::set_retention),
    ("save_schedule", at_once, schedules::save),
    ("run_schedule", at_once, schedules::run),
    ("remove_schedule", schedules::ask_removal, schedules::remove),
    ("seal_batch", at_once, batches::seal),
    ("retry_batch", batches::ask_retry, batches::retry),
    ("cancel_batch", batches::ask_cancel, batches::cancel),
    ("delete_batch", batches::ask_deletion, batches::delete),
];

fn at_once(_: &Visit) -> Result<Option<Question>> {
    Ok(None)
}

fn named(visit: &Visit) -> Result<&'static Action> {
    let wanted = visit.params.require("do")?;
    ACTIONS.iter().find(|(name, ..)| *name == wanted).ok_or(Problem::bad_input("There is no such action."))
}

/// Returns the page to go to: that of the question, if one is still to be answered.
pub fn perform(visit: &Visit) -> Result<String> {
    let (_, ask, change) = named(visit)?;
    if !visit.params.has("confirmed") && ask(visit)?.is_some() {
        return Ok(visit.params.url("confirm"));
    }
    let Done { page, params, notice } = change(visit)?;
    let (page, params) = visit.back().unwrap_or((page, params));
    Ok(notice.add_to(&params, &visit.dashboard.guard).url(page))
}

pub fn question(visit: &Visit) -> Result<Question> {
    named(visit)?.1(visit)?.ok_or(Problem::bad_input("There is nothing to confirm any more."))
}
