use sledq::{MissedSlots, Schedule};

use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::visit::Visit;
use super::{Destination, Question, queues};

/// An edit keeps the job options and all that was not edited. An empty payload counts as not edited.
pub fn save(visit: &Visit) -> Result<Destination> {
    let (params, queue, name) = (&visit.params, visit.queue()?, visit.params.require("name")?);
    let old = queue.schedules()?.into_iter().find(|old| old.name() == name);
    match (&old, params.has("edit")) {
        (Some(_), false) => {
            return Err(Problem::bad_input(
                "The queue has a schedule of that name. Edit it, or choose another name.",
            ));
        }
        (None, true) => {
            return Err(Problem::missing(
                "That schedule was removed meanwhile. Add it again if it is wanted.",
            ));
        }
        _ => {}
    }
    let stored = old.as_ref().map(|old| old.schedule());
    let unless_edited =
        |fields: &[&str]| stored.filter(|_| !fields.iter().any(|field| params.is_edited(field)));
    let schedule = match (
        unless_edited(&["interval", "cron", "zone"]),
        params.duration("interval")?,
        params.get("cron"),
    ) {
        (Some(stored), ..) => stored.clone(),
        (None, Some(interval), None) => Schedule::every(interval)?,
        (None, None, Some(expression)) => Schedule::cron(expression, params.get("zone").unwrap_or("UTC"))?,
        _ => return Err(Problem::bad_input("Give either an interval or a cron expression.")),
    };
    let missed = match (unless_edited(&["missed", "most_jobs"]), params.get("missed")) {
        (Some(stored), _) => stored.get_missed(),
        (None, Some("skip")) => MissedSlots::Skip,
        (None, Some("catch_up")) => MissedSlots::CatchUp(params.parse_required("most_jobs")?),
        _ => MissedSlots::RunOnce,
    };
    let skips = unless_edited(&["skip_if_unfinished"])
        .map_or(params.has("skip_if_unfinished"), Schedule::get_skip_if_unfinished);
    let payload = match queue.schedule_payload(name)? {
        Some(old) if !params.has("payload") || unless_edited(&["payload", "format"]).is_some() => old,
        _ => queues::payload(visit)?,
    };
    let options = old.as_ref().map(|old| old.options().clone()).unwrap_or_default();
    queue.schedule_with(name, schedule.missed(missed).skip_if_unfinished(skips), &payload, options)?;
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
