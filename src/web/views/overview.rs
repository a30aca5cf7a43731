use maud::{Markup, html};
use sledq::{State, Stats};

use super::super::census::{Census, Trouble};
use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::charts;
use super::frame::Page;
use super::parts::{count_link, empty, hidden_fields, paged, queue_link, queue_url};
use super::queue_head::removed_unrun;

const MAX_TROUBLES: usize = 5;
const COLUMNS: [State; 5] = [State::Ready, State::Scheduled, State::Waiting, State::Running, State::Failed];

pub fn page(visit: &Visit) -> Result<Page> {
    let (census, wanted) = (visit.census()?, visit.params.get("name").unwrap_or_default());
    let matching = Vec::from_iter(census.queues.iter().filter(|stats| stats.name.contains(wanted)));
    let (queues, pager) = paged(visit, "overview", &matching)?;
    let charts = charts::history(visit, None, census.count(State::Ready) + census.count(State::Scheduled))?;
    let body = html! {
        h1.unseen { "Overview" }
        div #summary data-live {
            dl.tiles {
                @for state in COLUMNS { div class=(state) { dt { (state) } dd { (format::number(census.count(state))) } } }
                div.completed { dt { "done so far" } dd { (format::number(census.queues.iter().map(done).sum())) } }
            }
            @if let Some(removed) = removed_unrun(&census.queues) { p #removed .muted { (removed) } }
            (troubles(&census))
        }
        (charts)
        div.heading {
            h2 { "Queues" }
            form action="overview" role="search" {
                (hidden_fields(&visit.params.only(&["range"])))
                input name="name" type="search" value=(wanted) placeholder="Filter by name" aria-label="Filter queues by name";
            }
        }
        div #queues .card.flush data-live {
            @if census.queues.is_empty() {
                (empty("This store has no queue yet", "One appears here as soon as a program opens it, or `sledq push` adds a job."))
            } @else if queues.is_empty() {
                (empty("No queue has such a name", "Names are compared in the same letter case."))
            } @else {
                table {
                    thead { tr { th { "Queue" } @for state in COLUMNS { th.num.optional[is_minor(state)] { (state) } } th.num.optional { "Done in all" } th.num.optional { "Next has waited" } } }
                    tbody { @for stats in queues { (row(stats)) } }
                }
            }
            (pager)
        }
    };
    Ok(Page { title: "Overview".to_owned(), section: "overview", body })
}

/// A phone has no room for its column.
fn is_minor(state: State) -> bool {
    matches!(state, State::Scheduled | State::Waiting)
}

fn done(stats: &Stats) -> u64 {
    stats.totals.completed + stats.totals.popped
}

fn state_url(stats: &Stats, state: State) -> String {
    Params::of("queue", &stats.name).with("state", state).url("queue")
}

fn row(stats: &Stats) -> Markup {
    html! {
        tr {
            th.name scope="row" { (queue_link(&stats.name)) @if stats.paused { " " span.badge.scheduled { "paused" } } }
            @for state in COLUMNS {
                td.num.optional[is_minor(state)] { (count_link(stats.counts.of(state), &state_url(stats, state), state == State::Failed)) }
            }
            td.num.optional { (count_link(done(stats), &state_url(stats, State::Completed), false)) }
            td.num.muted.optional { (stats.next_waited.map_or("–".to_owned(), format::duration)) }
        }
    }
}

fn troubles(census: &Census) -> Markup {
    html! {
        @if !census.troubles.is_empty() {
            section.card.troubles {
                h2 { "Needs attention" }
                ul {
                    @for &(trouble, index) in census.troubles.iter().take(MAX_TROUBLES) { (describe(trouble, &census.queues[index])) }
                    @if let Some(more @ 1..) = census.troubles.len().checked_sub(MAX_TROUBLES) { li.muted { "and " (format::number(more as u64)) " more" } }
                }
            }
        } @else if !census.queues.is_empty() {
            p.notice.good { "Nothing needs attention." }
        }
    }
}

fn describe(trouble: Trouble, stats: &Stats) -> Markup {
    let (text, url) = match trouble {
        Trouble::HeldUp(id) => (
            format!("job {id} has failed, and holds up the ordered jobs behind it"),
            Params::of("id", id).url("job"),
        ),
        Trouble::Failed(jobs) => {
            (format!("{} failed", format::jobs(jobs)), Params::of("queue", &stats.name).url("errors"))
        }
        Trouble::Unattended(time) => (
            format!("nothing is running, and the next job has waited {}", format::duration(time)),
            state_url(stats, State::Ready),
        ),
        Trouble::Stuck(time) => (
            format!("a job has been running for {}", format::duration(time)),
            state_url(stats, State::Running),
        ),
        Trouble::Behind(time) => {
            (format!("it is {} behind", format::duration(time)), state_url(stats, State::Ready))
        }
        Trouble::Paused => {
            (format!("paused, with {} ready", format::jobs(stats.counts.ready)), queue_url(&stats.name))
        }
    };
    html! { li class=(if matches!(trouble, Trouble::HeldUp(_) | Trouble::Failed(_)) { "failed" } else { "scheduled" }) { a href=(url) { b { bdi { (stats.name) } } ": " (text) } } }
}
