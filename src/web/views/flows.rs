//! Batches and their progress.

use maud::{Markup, html};
use sledq::{BatchStatus, Counts, State};

use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::graph::{self, outcome};
use super::parts::{PAGE_ROWS, button, empty, job_link, paged, payload_cell, queue_link, state_badge};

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
    let (batches, pager) = paged(visit, "flows", &all)?;
    let body = html! {
        h1 { "Flows" }
        div #batches .card.flush data-live {
            @if batches.is_empty() {
                (empty("There are no batches", "Push jobs with --batch or in_batch, and their progress appears here. A job's prerequisites are on its own page."))
            } @else {
                table {
                    thead { tr { th { "Batch" } th { "State" } th { "Progress" } th.num.optional { "Completed" } } }
                    tbody {
                        @for status in batches {
                            tr {
                                th.name scope="row" { a href=(Params::of("batch", &status.name).url("batch")) { bdi { (status.name) } } }
                                td { (badge(status)) }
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

pub fn batch(visit: &Visit) -> Result<Page> {
    /// How many members are looked at for those in one state.
    const MAX_LOOKS: usize = 1000;
    let batch = visit.store().existing_batch(visit.params.require("batch")?)?;
    let (status, state, this) =
        (batch.status()?, visit.params.parse::<State>("state")?, Params::of("batch", batch.name()));
    let is_wanted = |job: &sledq::Result<sledq::Job>| {
        job.as_ref().map_or(true, |job| state.is_none_or(|state| job.state() == state))
    };
    let members = batch
        .all_jobs()
        .take(MAX_LOOKS)
        .filter(is_wanted)
        .take(PAGE_ROWS)
        .collect::<sledq::Result<Vec<_>>>()?;
    let (counts, dependents) = (status.counts, graph::around_batch(visit, &batch)?);
    let in_state = state.map_or(total(counts), |state| counts.of(state));
    let first = batch.all_jobs().next().transpose()?;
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
            section.card { (bar(counts)) p.muted { (format::number(counts.completed)) " of " (format::jobs(total(counts))) " completed" } }
            @if let Some(dependents) = dependents { section.card { h2 { "What waits for it" } (dependents) } }
            nav.states aria-label="States" {
                a href=(this.url("batch")) aria-current=[state.is_none().then_some("true")] { "all" b { (format::number(total(counts))) } }
                @for other in STATES.into_iter().filter(|&other| counts.of(other) > 0) {
                    a class=(other) href=(this.with("state", other).url("batch")) aria-current=[(state == Some(other)).then_some("true")] { (other) b { (format::number(counts.of(other))) } }
                }
            }
            div.card.flush {
                @if in_state == 0 { (empty("No members here", "Members appear as they are pushed.")) }
                table hidden[members.is_empty()] {
                    thead { tr { th { "Id" } th.optional { "Queue" } th { "Payload and last error" } th { "State" } } }
                    tbody {
                        @for job in &members { tr { td { (job_link(job.id())) } td.optional.name { (queue_link(job.queue())) } (payload_cell(visit, job)) td { (state_badge(job.state())) } } }
                    }
                }
                @if let Some(job) = members.first().or(first.as_ref()).filter(|_| in_state > members.len() as u64) {
                    nav.pager aria-label="More" {
                        span.muted { "This is " (members.len()) " of " (format::number(in_state)) "." }
                        a.button href=(visit.params.only(&["batch", "state"]).with("queue", job.queue()).url("queue")) { "Search its jobs in " bdi { (job.queue()) } }
                    }
                }
            }
        }
    };
    Ok(Page { title: status.name, section: "flows", body })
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
