use sledq::{MissedSlots, Schedule};

use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::typed;
use super::super::visit::Visit;
use super::outcome::{Done, Question};
use super::queues;

/// An edit keeps the job options and all that was not edited. An empty payload counts as not edited.
pub fn save(visit: &Visit) -> Result<Done> {
    let params = &visit.params;
    // Spaces around a name that was typed are a slip.
    let (queue, name) = match params.has("edit") {
        true => (visit.queue()?, params.require("name")?),
        false => {
            let trimmed =
                || Ok::<_, Problem>(visit.store().existing_untyped_queue(params.require("queue")?.trim())?);
            (visit.queue().or_else(|_| trimmed())?, params.require("name")?.trim())
        }
    };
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
        unless_edited(&["every", "cron", "zone"]),
        params.read("every", typed::duration)?,
        params.get("cron"),
    ) {
        (Some(stored), ..) => stored.clone(),
        (None, Some(interval), None) => Schedule::every(interval)?,
        (None, None, Some(expression)) => {
            Schedule::cron(expression, params.get("zone").map_or("UTC", str::trim))?
        }
        _ => return Err(Problem::bad_input("Give either an interval or a cron expression.")),
    };
    let missed = match (unless_edited(&["missed", "most_jobs"]), params.get("missed")) {
        (Some(stored), _) => stored.get_missed(),
        (None, Some("skip")) => MissedSlots::Skip,
        (None, Some("catch_up")) => MissedSlots::CatchUp(params.read_required("most_jobs", typed::positive)?),
        _ => MissedSlots::RunOnce,
    };
    let skips = unless_edited(&["skip_if_unfinished"])
        .map_or(params.has("skip_if_unfinished"), Schedule::get_skip_if_unfinished);
    let payload = match queue.schedule_payload(name)? {
        Some(old) if !params.has("payload") || unless_edited(&["payload", "format"]).is_some() => old,
        _ => queues::payload(visit, queue.name())?,
    };
    let options = old.as_ref().map(|old| old.options().clone()).unwrap_or_default();
    queue.schedule_with(name, schedule.missed(missed).skip_if_unfinished(skips), &payload, options)?;
    Ok(Done::changed(
        "schedules",
        Params::default(),
        format!("Saved the schedule “{name}” of “{}”.", queue.name()),
    ))
}

fn in_words(visit: &Visit) -> Result<String> {
    Ok(format!("schedule “{}” of “{}”", visit.params.require("name")?, visit.params.require("queue")?))
}

pub fn run(visit: &Visit) -> Result<Done> {
    let id = visit.queue()?.run_schedule(visit.params.require("name")?)?;
    let job = Params::of("id", id.ok_or(Problem::missing("That schedule was removed."))?);
    Ok(Done::changed("job", job, format!("Pushed this job for the {}.", in_words(visit)?)))
}

pub fn ask_removal(visit: &Visit) -> Result<Option<Question>> {
    let (queue, name) = (visit.queue()?, visit.params.require("name")?);
    let text = format!("Remove the {}", in_words(visit)?);
    let exists = queue.schedules()?.iter().any(|info| info.name() == name);
    Ok(exists.then(|| Question::new(visit, text, "It pushes no more. No job is touched.")))
}

pub fn remove(visit: &Visit) -> Result<Done> {
    let (it, was_there) = (in_words(visit)?, visit.queue()?.remove_schedule(visit.params.require("name")?)?);
    Ok(Done::changed("schedules", Params::default(), format!("Removed the {it}."))
        .or_unless(was_there, format!("The {it} was gone already.")))
}
