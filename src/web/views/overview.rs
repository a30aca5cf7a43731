use maud::{Markup, html};
use sledq::{State, Stats};

use super::super::format;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::paging::paged;
use super::parts::{count_link, empty, hidden_fields, meter, queue_link, state_url};
use super::queue_head::{progress, removed_unrun};
use super::{charts, troubles};

/// A map has a store of its own, and its queue has this name.
const MAP_QUEUE: &str = "map";
const COLUMNS: [State; 5] = [State::Ready, State::Scheduled, State::Waiting, State::Running, State::Failed];

pub fn page(visit: &Visit) -> Result<Page> {
    let (census, wanted) = (visit.census()?, visit.params.get("name").unwrap_or_default());
    let folded = wanted.trim().to_lowercase();
    let matching =
        Vec::from_iter(census.queues.iter().filter(|stats| stats.name.to_lowercase().contains(&folded)));
    let (queues, pager) = paged(visit, &matching)?;
    let charts = charts::history(visit, None, census.count(State::Ready) + census.count(State::Scheduled))?;
    let body = html! {
        h1.unseen { "Overview" }
        div #summary data-live {
            dl.tiles {
                @for state in COLUMNS { div class=(state) { dt { (state) } dd { (format::number(census.count(state))) } } }
                div.completed { dt { "done so far" } dd { (format::number(census.queues.iter().map(done).sum())) } }
            }
            @if let Some(removed) = removed_unrun(&census.queues) { p #removed .muted { (removed) } }
            @if let Some(cap) = visit.store().max_disk_bytes()? {
                @let used = visit.store().disk_bytes()?;
                (meter("cap", used, cap, html! {
                    "The store's files take " (format::bytes(used)) " of " (format::bytes(cap)) ". To change that, close the store and use " code { "sledq config --max-disk-bytes" } "."
                }))
            }
            @if let Some(stats) = census.queues.iter().find(|stats| stats.name == MAP_QUEUE) {
                @if let Some(queue) = visit.listed_queue(MAP_QUEUE)? { (progress(&queue, stats)?) }
            }
            (troubles::gravest(visit, &census)?)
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
            (pager)
            @if census.queues.is_empty() {
                (empty("This store has no queue yet", "One appears here as soon as a program opens it, or `sledq push` adds a job."))
            } @else if queues.is_empty() {
                (empty("No queue has such a name", "Try a shorter part of it."))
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
