//! Batches and their progress.

use maud::{Markup, html};
use sledq::{Batch, BatchStatus, Counts, Standstill, State};

use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::selection::{looked_at, slice_jobs};
use super::super::visit::Visit;
use super::frame::Page;
use super::graph::{self, outcome};
use super::paging::{PAGE_ROWS, as_found, paged, pager, search_progress};
use super::parts::{button, empty, job_link, payload_cell, queue_link, state_badge};
use super::standstill::{self, explain};

/// In the order of their bar.
const STATES: [State; 7] = [
    State::Completed,
    State::Failed,
    State::Cancelled,
    State::Running,
    State::Ready,
    State::Scheduled,
    State::Waiting,
];

pub fn batches(visit: &Visit) -> Result<Page> {
    let mut all = visit.store().batches()?;
    all.sort_by_key(|status| (status.is_finished(), status.has_succeeded()));
    let (batches, pager) = paged(visit, &all)?;
    let body = html! {
        h1 { "Flows" }
        div #batches .card.flush data-live {
            (pager)
            @if batches.is_empty() {
                (empty("There are no batches", "Push jobs with --batch or in_batch, and their progress appears here. A job's prerequisites are on its own page."))
            } @else {
                table {
                    thead { tr { th { "Batch" } th { "State" } th { "Progress" } th.num.optional { "Completed" } } }
                    tbody {
                        @for status in batches {
                            tr {
                                th.name scope="row" { a href=(Params::of("batch", &status.name).url("batch")) { bdi { (status.name) } } }
                                td.status { (badge(status)) @if let Some(cause) = cause_for(visit, status)? { " " (standstill::badge(&cause)) } }
                                td.wide { (bar(status.counts)) }
                                td.num.optional { (format::number(status.counts.completed)) " of " (format::number(total(status.counts))) }
                            }
                        }
                    }
                }
            }
            (pager)
        }
    };
    Ok(Page { title: "Flows".to_owned(), section: "flows", body })
}

/// Only what the batch's own badge does not tell.
fn cause_for(visit: &Visit, status: &BatchStatus) -> Result<Option<Standstill>> {
    let cause = if status.is_finished() {
        None
    } else {
        Standstill::of_batch(&visit.store().existing_batch(&status.name)?)?
    };
    Ok(cause.filter(Standstill::needs_action))
}

pub fn batch(visit: &Visit) -> Result<Page> {
    let batch = visit.store().existing_batch(visit.params.require("batch")?)?;
    let (status, state, this) =
        (batch.status()?, visit.params.parse::<State>("state")?, Params::of("batch", batch.name()));
    let (counts, dependents) = (status.counts, graph::around_batch(visit, &batch)?);
    let body = html! {
        div #batch data-live {
            div.heading {
                h1 { bdi { (status.name) } " " (badge(&status)) }
                div.buttons {
                    @if !status.sealed && !status.cancelled { (button(visit, "seal_batch", &this, "Seal")) }
                    @if status.cancelled || counts.failed + counts.cancelled > 0 { (button(visit, "retry_batch", &this, "Retry")) }
                    @if status.is_finished() { (button(visit, "delete_batch", &this, "Delete")) } @else { (button(visit, "cancel_batch", &this, "Cancel")) }
                }
            }
            (explain(visit, Standstill::of_batch(&batch)?.as_ref()))
            section.card { (bar(counts)) p.muted { (format::number(counts.completed)) " of " (format::jobs(total(counts))) " completed" } }
            @if let Some(dependents) = dependents {
                section.card { h2 { "What waits for it" } (dependents) }
            } @else if status.has_succeeded() {
                p #released .muted { "No job waits for it. Each that did has completed, or was removed." }
            }
            nav.states aria-label="States" {
                a href=(this.url("batch")) aria-current=[state.is_none().then_some("true")] { "all" b { (format::number(total(counts))) } }
                @for other in STATES.into_iter().filter(|&other| counts.of(other) > 0) {
                    a class=(other) href=(this.with("state", other).url("batch")) aria-current=[(state == Some(other)).then_some("true")] { (other) b { (format::number(counts.of(other))) } }
                }
            }
        }
        (members(visit, &batch, state, total(counts))?)
    };
    Ok(Page { title: status.name, section: "flows", body })
}

fn members(visit: &Visit, batch: &Batch, state: Option<State>, among: u64) -> Result<Markup> {
    let (params, list) = (&visit.params, visit.params.only(&["batch", "state"]));
    let (looks, wanted) =
        (slice_jobs(params)?, params.parse("rows")?.unwrap_or(PAGE_ROWS).clamp(1, PAGE_ROWS));
    let all = state.map_or_else(|| batch.all_jobs(), |state| batch.jobs(state));
    let mut slice = params.parse("after")?.into_iter().fold(all, sledq::Members::after).look_at_most(looks);
    let jobs = slice.by_ref().take(wanted).collect::<sledq::Result<Vec<_>>>()?;
    // One more look tells whether this page is the last.
    let cursor = slice.cursor().filter(|_| slice.next().is_some() || slice.cursor().is_some());
    let (position, looked_at) = (visit.position(list.clone()), looked_at(params, looks)?);
    let (further, links) =
        (cursor.filter(|_| jobs.len() < wanted), pager(&position, cursor.filter(|_| jobs.len() == wanted)));
    Ok(html! {
        div #jobs .card.flush data-live[further.is_none()] {
            @if further.is_some() { (as_found(&list.url("batch"))) }
            div #top { (links) }
            table hidden[jobs.is_empty()] {
                thead { tr { th { "Id" } th.optional { "Queue" } th { "Payload and last error" } th { "State" } } }
                tbody {
                    @for job in &jobs { tr { td { (job_link(job.id())) } td.optional.name { (queue_link(job.queue())) } (payload_cell(visit, job)) td { (state_badge(job.state())) } } }
                }
            }
            div #tail {
                @match further {
                    Some(cursor) => (search_progress(&position.further(cursor, looked_at), looked_at, among)),
                    None if jobs.is_empty() => (empty("No members here", "Those that were popped or purged are counted, and cannot be listed.")),
                    None => {},
                }
                (links)
            }
        }
    })
}

fn total(counts: Counts) -> u64 {
    STATES.iter().map(|&state| counts.of(state)).sum()
}

fn badge(status: &BatchStatus) -> Markup {
    let (word, state) = outcome(status);
    html! { span class={ "badge " (state) } { (word) } }
}

fn bar(counts: Counts) -> Markup {
    let share = |jobs: u64| 100.0 * jobs as f64 / total(counts).max(1) as f64;
    let before = |index| STATES[..index].iter().map(|&state| counts.of(state)).sum();
    html! {
        svg.stack viewBox="0 0 100 1" preserveAspectRatio="none" role="img" aria-label={ (format!("{:.0}", share(counts.completed).floor())) "% completed" } {
            @for (index, state) in STATES.into_iter().enumerate().filter(|(_, state)| counts.of(*state) > 0) {
                rect class=(state) x=(share(before(index))) width=(share(counts.of(state))) height="1" { title { (format::number(counts.of(state))) " " (state) } }
            }
        }
    }
}
