use maud::html;
use sledq::{MissedSlots, Schedule};

use super::super::format;
use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{
    self, blank_field, button, empty, field, job_link, moment, paged, payload_fields, queue_link,
};

/// The most that the field for a queue's name suggests.
const MAX_SUGGESTIONS: usize = 200;
/// A longer payload is not put into the form, which keeps it if its field stays empty.
const MAX_EDITED_BYTES: usize = 64 << 10;

pub fn list(visit: &Visit) -> Result<Page> {
    let (census, mut schedules) = (visit.census()?, Vec::new());
    let places = census
        .queues
        .iter()
        .flat_map(|stats| (0..stats.schedules as usize).map(move |index| (stats.name.as_str(), index)));
    let places = Vec::from_iter(places);
    let (places, pager) = paged(visit, "schedules", &places)?;
    for of_queue in places.chunk_by(|(a, _), (b, _)| a == b) {
        let (queue, first) = of_queue[0];
        let all = visit.store().existing_untyped_queue(queue)?.schedules()?;
        schedules.extend(all.into_iter().skip(first).take(of_queue.len()).map(|info| (queue, info)));
    }
    let body = html! {
        div.heading { h1 { "Schedules" } @if visit.may_change() { a.button.primary href="schedule" { "Add a schedule" } } }
        div #schedules .card.flush data-live {
            @if schedules.is_empty() {
                (empty("There are no schedules", "A schedule pushes a job at an interval or by a cron expression, while any process has the store open."))
            } @else {
                table {
                    thead { tr { th { "Name" } th.optional { "Queue" } th.optional { "Rule" } th { "Next" } th.optional { "Last job" } th { span.unseen { "Actions" } } } }
                    tbody {
                        @for (queue, info) in &schedules {
                            @let this = Params::of("queue", queue).with("name", info.name());
                            tr {
                                th.name scope="row" { a href=(this.url("schedule")) { bdi { (info.name()) } } }
                                td.optional.name { (queue_link(queue)) }
                                td.optional { code { (rule(info.schedule())) } }
                                td { @if let Some(next) = info.next_slot() { (moment(next)) } @else { "never" } }
                                td.optional { @if let Some(id) = info.last_job() { (job_link(id)) } @else { "–" } }
                                td.num.actions { (button(visit, "run_schedule", &this, "Run now")) " " (button(visit, "remove_schedule", &this, "Remove")) }
                            }
                        }
                    }
                }
            }
            (pager)
        }
    };
    Ok(Page { title: "Schedules".to_owned(), section: "schedules", body })
}

fn rule(schedule: &Schedule) -> String {
    schedule
        .get_interval()
        .map_or_else(|| schedule.to_string(), |interval| format!("every {}", format::exact(interval)))
}

/// For a new one, unless the URL names one.
pub fn form(visit: &Visit) -> Result<Page> {
    let (mut old, mut payload, census) = (None, None, visit.census()?);
    if let Some(name) = visit.params.get("name") {
        let queue = visit.queue()?;
        old = Some(
            queue
                .schedules()?
                .into_iter()
                .find(|info| info.name() == name)
                .ok_or(Problem::missing("That schedule was removed."))?,
        );
        payload = queue
            .schedule_payload(name)?
            .and_then(|payload| visit.reveal(&payload))
            .filter(|text| text.len() <= MAX_EDITED_BYTES);
    }
    let schedule = old.as_ref().map(|old| old.schedule());
    let (cron, missed) =
        (schedule.and_then(Schedule::get_cron), schedule.map(Schedule::get_missed).unwrap_or_default());
    let most_jobs = if let MissedSlots::CatchUp(jobs) = missed { Some(jobs) } else { None };
    let is_text =
        payload.as_ref().is_some_and(|text| serde_json::from_str::<serde::de::IgnoredAny>(text).is_err());
    let fields = html! {
        @if old.is_none() {
            label { span { "Queue" } input name="queue" list="names" required autocomplete="off"; }
            datalist #names { @for stats in census.queues.iter().take(MAX_SUGGESTIONS) { option value=(stats.name) {} } }
            (blank_field("Name", "name", ""))
        }
        fieldset.fields.full {
            legend { "Either an interval or a cron expression" }
            (field("Every", "interval", schedule.and_then(Schedule::get_interval).map(format::exact), "such as 10m"))
            (field("Cron", "cron", cron.map(|(expression, _)| expression), "such as 0 9 * * 1-5"))
            (field("Time zone", "zone", cron.map(|(_, zone)| zone), "UTC"))
        }
        (payload_fields(payload.as_deref(), is_text, if old.is_some() { "Leave it empty to keep the stored one." } else { "" }))
        label {
            span { "For missed slots" }
            select name="missed" {
                option value="once" { "Push one job" }
                option value="skip" selected[missed == MissedSlots::Skip] { "Push nothing" }
                option value="catch_up" selected[most_jobs.is_some()] { "Push one for each" }
            }
        }
        (field("If one for each, at most", "most_jobs", most_jobs, ""))
        label.check.full {
            input type="checkbox" name="skip_if_unfinished" value="1" checked[schedule.is_some_and(Schedule::get_skip_if_unfinished)];
            "Skip a slot while the last job is unfinished"
        }
    };
    let hidden =
        if old.is_some() { visit.params.only(&["queue", "name"]).with("edit", 1) } else { Params::default() };
    let title = old.as_ref().map_or("Add a schedule", |old| old.name()).to_owned();
    let body = html! {
        @if let Some(queue) = hidden.get("queue") { p.crumb { (queue_link(queue)) } }
        h1 { bdi { (title) } }
        section.card { (parts::form(visit, "save_schedule", &hidden, &fields, "Save")) }
    };
    Ok(Page { title, section: "schedules", body })
}
