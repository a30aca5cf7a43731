use sledq::{MissedSlots, Schedule};

use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::visit::Visit;
use super::{Destination, Question, queues};

/// An edit keeps the job options, and the payload if its field is empty.
pub fn save(visit: &Visit) -> Result<Destination> {
    let (params, queue, name) = (&visit.params, visit.queue()?, visit.params.require("name")?);
    let schedule = match (params.duration("interval")?, params.get("cron")) {
        (Some(interval), None) => Schedule::every(interval)?,
        (None, Some(expression)) => Schedule::cron(expression, params.get("zone").unwrap_or("UTC"))?,
        _ => return Err(Problem::bad_input("Give either an interval or a cron expression.")),
    };
    let missed = match params.get("missed") {
        Some("skip") => MissedSlots::Skip,
        Some("catch_up") => MissedSlots::CatchUp(params.parse_required("most_jobs")?),
        _ => MissedSlots::RunOnce,
    };
    let old = queue.schedules()?.into_iter().find(|old| old.name() == name);
    if old.is_some() && !params.has("edit") {
        return Err(Problem::bad_input(
            "The queue has a schedule of that name. Edit it, or choose another name.",
        ));
    }
    let payload = match queue.schedule_payload(name)? {
        Some(old)
            if params.get("payload").is_none_or(|text| visit.reveal(&old).is_some_and(|old| old == text)) =>
        {
            old
        }
        _ => queues::payload(visit)?,
    };
    let schedule = schedule.missed(missed).skip_if_unfinished(params.has("skip_if_unfinished"));
    queue.schedule_with(
        name,
        schedule,
        &payload,
        old.map(|old| old.options().clone()).unwrap_or_default(),
    )?;
    Ok(("schedules", Params::default()))
}

pub fn run(visit: &Visit) -> Result<Destination> {
    let id = visit.queue()?.run_schedule(visit.params.require("name")?)?;
    Ok(("job", Params::of("id", id.ok_or(Problem::missing("That schedule was removed."))?)))
}

pub fn ask_removal(visit: &Visit) -> Result<Option<Question>> {
    let text = format!("Remove the schedule “{}”?", visit.params.require("name")?);
    Ok(Some(Question::new(visit, text, "It pushes no more. No job is touched.", "Remove")))
}

pub fn remove(visit: &Visit) -> Result<Destination> {
    visit.queue()?.remove_schedule(visit.params.require("name")?)?;
    Ok(("schedules", Params::default()))
}
