use maud::{Markup, html};
use sledq::{AnyPayload, MissedSlots, Schedule, ScheduleInfo, Standstill};

use super::super::format;
use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::visit::Visit;
use super::frame::Page;
use super::paging::paged;
use super::parts::{
    self, blank_field, button, empty, job_link, moment, original, payload_fields, queue_link, stored_field,
};
use super::standstill::explain;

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
    let (places, pager) = paged(visit, &places)?;
    for of_queue in places.chunk_by(|(a, _), (b, _)| a == b) {
        let (name, first) = of_queue[0];
        let Some(queue) = visit.listed_queue(name)? else { continue };
        for info in queue.schedules()?.into_iter().skip(first).take(of_queue.len()) {
            schedules.push((name, Standstill::of_schedule(&queue, &info)?, info));
        }
    }
    let body = html! {
        div.heading { h1 { "Schedules" } @if visit.may_change() { a.button.primary href="schedule" { "Add a schedule" } } }
        div #schedules .card.flush data-live {
            (pager)
            @if schedules.is_empty() {
                (empty("There are no schedules", "A schedule pushes a job at an interval or by a cron expression, while any process has the store open."))
            } @else {
                table {
                    thead { tr { th { "Name" } th.optional { "Queue" } th.optional { "Rule" } th { "Next" } th.optional { "Last job" } th { span.unseen { "Actions" } } } }
                    tbody {
                        @for (queue, cause, info) in &schedules {
                            @let this = Params::of("queue", queue).with("name", info.name());
                            tr {
                                th.name scope="row" { a href=(this.url("schedule")) { bdi { (info.name()) } } }
                                td.optional.name { (queue_link(queue)) }
                                td.optional { code { (rule(info.schedule())) } }
                                td.wrap { (next_slot(info)) }
                                td.optional { @if let Some(id) = info.last_job() { (job_link(id)) } @else { "–" } }
                                td.num.actions { (button(visit, "run_schedule", &this, "Run now")) " " (button(visit, "remove_schedule", &this, "Remove")) }
                            }
                            @if cause.is_some() { tr.follow-up { td.wrap colspan="6" { (explain(visit, cause.as_ref())) } } }
                        }
                    }
                }
            }
            (pager)
        }
    };
    Ok(Page { title: "Schedules".to_owned(), section: "schedules", body })
}

/// That of a cron schedule also as the clocks of its zone show it.
fn next_slot(info: &ScheduleInfo) -> Markup {
    let Some(next) = info.next_slot() else { return html! { "never" } };
    let zoned = info
        .schedule()
        .get_cron()
        .and_then(|(_, zone)| jiff::Timestamp::try_from(next).ok()?.in_tz(zone).ok());
    html! { (moment(next)) @if let Some(time) = zoned { span.line.muted { (time.strftime("%a %Y-%m-%d %H:%M:%S %Z")) } } }
}

fn rule(schedule: &Schedule) -> String {
    schedule
        .get_interval()
        .map_or_else(|| schedule.to_string(), |interval| format!("every {}", format::exact(interval)))
}

/// For a new one, unless the URL names one.
pub fn form(visit: &Visit) -> Result<Page> {
    let (mut old, mut payload, mut is_text, census) = (None, None, false, visit.census()?);
    if let Some(name) = visit.params.get("name") {
        let queue = visit.queue()?;
        old = Some(
            queue
                .schedules()?
                .into_iter()
                .find(|info| info.name() == name)
                .ok_or(Problem::missing("That schedule was removed."))?,
        );
        if let Some(stored) = queue.schedule_payload(name)? {
            let text;
            (text, is_text) =
                for_editing(&stored, visit.store().payload_rules(queue.name())?.check_takes_json().is_ok());
            payload = Some(text).filter(|text| visit.shows_payloads() && text.len() <= MAX_EDITED_BYTES);
        }
    }
    let schedule = old.as_ref().map(|old| old.schedule());
    let (cron, missed) =
        (schedule.and_then(Schedule::get_cron), schedule.map(Schedule::get_missed).unwrap_or_default());
    let most_jobs = if let MissedSlots::CatchUp(jobs) = missed { Some(jobs) } else { None };
    let (skips, missed_choice) = (
        schedule.is_some_and(Schedule::get_skip_if_unfinished),
        match missed {
            MissedSlots::Skip => "skip",
            MissedSlots::CatchUp(_) => "catch_up",
            _ => "once",
        },
    );
    let fields = html! {
        @if old.is_none() {
            label { span { "Queue" } input name="queue" list="names" required autocomplete="off"; }
            datalist #names { @for stats in census.queues.iter().take(MAX_SUGGESTIONS) { option value=(stats.name) {} } }
            (blank_field("name", ""))
        }
        fieldset.fields.full {
            legend { "Either an interval or a cron expression" }
            (stored_field("every", schedule.and_then(Schedule::get_interval).map(format::exact), "such as 10m"))
            (stored_field("cron", cron.map(|(expression, _)| expression), "such as 0 9 * * 1-5"))
            (stored_field("zone", cron.map(|(_, zone)| zone), "UTC"))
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
        (stored_field("most_jobs", most_jobs, ""))
        label.check.full {
            input type="checkbox" name="skip_if_unfinished" value="1" checked[skips];
            "Skip a slot while the last job is unfinished"
        }
        (original("payload", payload.as_deref()))
        (original("format", Some(if is_text { "text" } else { "json" })))
        (original("missed", Some(missed_choice)))
        (original("skip_if_unfinished", skips.then_some("1")))
    };
    let hidden =
        if old.is_some() { visit.params.only(&["queue", "name"]).with("edit", 1) } else { Params::default() };
    let title = old.as_ref().map_or("Add a schedule", |old| old.name()).to_owned();
    let body = html! {
        @if let Some(queue) = hidden.get("queue") { p.crumb { (queue_link(queue)) } }
        h1 { bdi { (title) } }
        section #schedule .card data-live[old.is_some()] { (parts::form(visit, "save_schedule", &hidden, &fields, "Save")) }
    };
    Ok(Page { title, section: "schedules", body })
}

/// The payload as a text area can hold it, and whether that is in the format Text.
fn for_editing(payload: &AnyPayload, takes_json: bool) -> (String, bool) {
    let (text, shown) = (payload.to_string(), serde_json::to_value(payload).unwrap_or_default());
    let is_string = shown["json"].is_string() || shown["text"].is_string();
    // A browser would turn a carriage return into a line feed, so such a string is written with escapes.
    if is_string && takes_json && text.contains(['\r', '\0']) {
        return (serde_json::Value::from(text).to_string(), false);
    }
    (text, is_string)
}
