//! What all pages of one queue begin with.

use maud::{Markup, html};
use sledq::{Standstill, Stats, UntypedQueue, WhenFull};

use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::run_queue;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{button, meter};
use super::standstill::explain;

const TABS: [(&str, &str); 6] = [
    ("queue", "Jobs"),
    ("errors", "Errors"),
    ("charts", "Charts"),
    ("groups", "Groups"),
    ("settings", "Settings"),
    ("push", "Push"),
];
/// The description of a map's queue begins with this.
const MAP_PREFIX: &str = "sledq::map";

pub fn queue_page(visit: &Visit, queue: &UntypedQueue, stats: &Stats, body: &Markup) -> Result<Page> {
    let (this, settings) = (Params::of("queue", &stats.name), queue.settings()?);
    let (action, label) = if stats.paused { ("resume", "Resume") } else { ("pause", "Pause") };
    let body = html! {
        div #head .heading data-live {
            h1 { bdi { (stats.name) } @if stats.paused { " " span.badge.scheduled { "paused" } } }
            (button(visit, action, &this.with("back", visit.here()), label))
        }
        div #standing data-live {
            (explain(visit, Standstill::of_queue(queue)?.as_ref()))
            (progress(queue, stats)?)
            @if let Some(cap) = settings.max_bytes() {
                @let consequence = match settings.when_full() {
                    WhenFull::DropOldest => "the oldest jobs are dropped",
                    WhenFull::Refuse => "a push fails",
                    _ => "a push waits",
                };
                (meter("cap", stats.bytes, cap, html! {
                    "Its backlog has " (format::bytes(stats.bytes)) " of " a href={ (this.url("settings")) "#backlog" } { (format::bytes(cap)) } ". Beyond that, " (consequence) "."
                }))
            }
            @if let Some(removed) = removed_unrun([stats]) { p #removed .muted { (removed) } }
        }
        nav.tabs aria-label="Pages of this queue" {
            @for (page, label) in TABS.into_iter().filter(|(page, _)| *page != "push" || visit.may_change()) {
                a href=(this.url(page)) aria-current=[(page == visit.page).then_some("page")] { (label) }
            }
        }
        (body)
    };
    Ok(Page { title: stats.name.clone(), section: "overview", body })
}

/// Nothing unless it is the queue of a map or of `sledq run`, which keep each input that they have done.
pub fn progress(queue: &UntypedQueue, Stats { counts, .. }: &Stats) -> Result<Markup> {
    let settings = queue.settings()?;
    let kinds = [(MAP_PREFIX, "The map"), (run_queue::PREFIX, "The run")];
    let kind = kinds.into_iter().find(|(prefix, _)| settings.description().starts_with(prefix));
    let (done, total) =
        (counts.completed, counts.completed + counts.failed + counts.cancelled + counts.unfinished());
    Ok(html! {
        @if let Some((_, who)) = kind {
            (meter("inputs", done, total, html! {
                (who) " has done " (format::number(done)) " of the " (format::number(total)) " inputs that it has read"
                @if counts.failed > 0 { ", and " (format::number(counts.failed)) " failed" } "."
            }))
        }
    })
}

/// What these queues have dropped or let expire, if anything.
pub fn removed_unrun<'a>(queues: impl IntoIterator<Item = &'a Stats>) -> Option<String> {
    let add =
        |(dropped, expired), stats: &Stats| (dropped + stats.totals.dropped, expired + stats.totals.expired);
    let (dropped, expired) = queues.into_iter().fold((0, 0), add);
    let parts = [(dropped, "dropped to make room"), (expired, "expired")];
    let parts = parts
        .into_iter()
        .filter(|&(jobs, _)| jobs > 0)
        .map(|(jobs, how)| format!("{} {how}", format::jobs(jobs)));
    Some(Vec::from_iter(parts).join(" and ")).filter(|text| !text.is_empty()).map(|text| text + " so far.")
}
