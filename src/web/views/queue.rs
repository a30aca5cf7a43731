//! A queue's jobs: listing, searching and selecting them.

use maud::{Markup, html};
use sledq::{Job, State, Stats};

use super::super::actions::JobChange;
use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::selection::{CONDITIONS, Search, looked_at};
use super::super::typed;
use super::super::visit::Visit;
use super::frame::Page;
use super::paging::{PAGE_ROWS, as_found, pager, search_progress};
use super::parts::{empty, field, hidden_fields, job_link, moment, payload_cell, state_badge};
use super::queue_head::queue_page;

const STATES: [State; 7] = [
    State::Ready,
    State::Scheduled,
    State::Waiting,
    State::Running,
    State::Completed,
    State::Failed,
    State::Cancelled,
];

pub fn page(visit: &Visit) -> Result<Page> {
    let (params, queue, search) = (&visit.params, visit.queue()?, Search::of(visit)?);
    let (stats, asked) = (queue.stats()?, params.only(&[&["queue", "state"], &CONDITIONS[..]].concat()));
    let mut slice = search.slice(&queue, params)?;
    let wanted = params.parse("rows")?.unwrap_or(PAGE_ROWS).clamp(1, PAGE_ROWS);
    let jobs = match params.read("id", typed::job_id)? {
        Some(id) => Vec::from_iter(visit.store().job(id)?.filter(|job| {
            job.queue() == queue.name() && search.state.is_none_or(|state| state == job.state())
        })),
        None => slice.by_ref().take(wanted).collect::<sledq::Result<_>>()?,
    };
    let (cursor, looked_at) = (slice.cursor(), looked_at(params, slice.looked_at())?);
    // One more look tells whether this page is the last.
    let cursor = cursor.filter(|_| slice.next().is_some() || slice.cursor().is_some());
    let (position, is_whole) = (visit.position(asked.clone()), jobs.len() == wanted);
    let links = pager(&position, cursor.filter(|_| is_whole));
    // A search would start over at each update, and lose what its later slices had found.
    let is_live = !search.has_conditions;
    let body = html! {
        (states(&stats, &search, &asked))
        (search_form(visit))
        form #selection method="post" action="act" {
            (hidden_fields(&asked))
            div.card.flush {
                @if visit.may_change() { (toolbar(&search, !params.has("id"))) }
                div #jobs data-live[is_live] {
                    @if !is_live { (as_found(&asked.url("queue"))) }
                    div #top { (links) }
                    table hidden[jobs.is_empty()] {
                        thead {
                            tr {
                                @if visit.may_change() { th.pick { input #all type="checkbox" aria-label="Select all on this page"; } }
                                th { "Id" } th { "Payload and last error" } th.optional { "Group" } th.num.optional { "Attempts" } th { "State" } th.optional { "When" }
                            }
                        }
                        tbody { @for job in &jobs { (row(visit, job)) } }
                    }
                    div #tail {
                        @match cursor {
                            Some(cursor) if !is_whole => (search_progress(&position.further(cursor, looked_at), looked_at, search.among(stats.counts))),
                            None if jobs.is_empty() => (nothing(search.has_conditions || params.has("id") || params.has("after"))),
                            _ => {},
                        }
                        (links)
                    }
                }
            }
        }
    };
    queue_page(visit, &queue, &stats, &body)
}

fn nothing(has_looked: bool) -> Markup {
    match has_looked {
        true => empty("No job matches", "Try another state, or fewer conditions."),
        false => empty(
            "No jobs here",
            "They appear as they reach this state, for as long as the queue's retention keeps them.",
        ),
    }
}

fn states(stats: &Stats, search: &Search, asked: &Params) -> Markup {
    let all: u64 = STATES.iter().map(|&state| stats.counts.of(state)).sum();
    html! {
        nav #states .states aria-label="States" data-live {
            a href=(asked.without(&["state"]).url("queue")) aria-current=[search.state.is_none().then_some("true")] { "all" b { (format::number(all)) } }
            @for state in STATES {
                a class=(state) href=(asked.with("state", state).url("queue")) aria-current=[(search.state == Some(state)).then_some("true")] {
                    (state) b { (format::number(stats.counts.of(state))) }
                }
            }
        }
    }
}

fn search_form(visit: &Visit) -> Markup {
    let params = &visit.params;
    let condition = |name, hint| field(name, params.get(name), hint);
    html! {
        form.search action="queue" role="search" {
            (hidden_fields(&params.only(&["queue", "state"])))
            @if visit.shows_payloads() { (condition("payload", "")) (condition("error", "")) }
            @if params.has("error_summary") { (condition("error_summary", "")) }
            @if params.has("batch") { (condition("batch", "")) }
            (condition("group", ""))
            (condition("id", ""))
            (condition("older_than", "such as 2h"))
            (condition("newer_than", "such as 10m"))
            button { "Search" }
            @if CONDITIONS.iter().chain(&["id"]).any(|name| params.has(name)) { a href=(params.only(&["queue", "state"]).url("queue")) { "Clear" } }
        }
    }
}

fn toolbar(search: &Search, offers_all: bool) -> Markup {
    html! {
        div.toolbar {
            // Enter presses a form's first button. This one does nothing, since the form is in no dialog.
            input type="submit" formmethod="dialog" hidden;
            label.check hidden[!offers_all] { input #matching type="checkbox" name="all" value="1"; "All that match, on every page" }
            span #picked .muted role="status" {}
            @for change in JobChange::ALL.into_iter().filter(|change| search.state.is_none_or(|state| change.applies_to(state))) {
                button.danger[change == JobChange::Purge] name="do" value=(change.name()) { (change.verb()) }
            }
        }
    }
}

fn row(visit: &Visit, job: &Job) -> Markup {
    html! {
        tr {
            @if visit.may_change() { td.pick { input type="checkbox" name="id" value=(job.id()) aria-label={ "Select job " (job.id()) }; } }
            td { (job_link(job.id())) }
            (payload_cell(visit, job))
            td.optional.name { bdi { (job.group().unwrap_or_default()) } }
            td.num.optional { (job.attempts()) " / " (job.max_attempts()) }
            td { (state_badge(job.state())) @if job.due().is_some_and(|due| due <= std::time::SystemTime::now()) { span.muted { " due" } } }
            td.optional.muted { (moment(job.due().unwrap_or(job.updated()))) }
        }
    }
}
