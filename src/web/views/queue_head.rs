//! What all pages of one queue begin with.

use maud::{Markup, html};
use sledq::Stats;

use super::super::format;
use super::super::params::Params;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{button, job_link};

const TABS: [(&str, &str); 6] = [
    ("queue", "Jobs"),
    ("errors", "Errors"),
    ("charts", "Charts"),
    ("groups", "Groups"),
    ("settings", "Settings"),
    ("push", "Push"),
];

pub fn queue_page(visit: &Visit, stats: &Stats, tab: &str, body: &Markup) -> Page {
    let queue = Params::of("queue", &stats.name);
    let (action, label) = if stats.paused { ("resume", "Resume") } else { ("pause", "Pause") };
    let body = html! {
        div #head .heading data-live {
            h1 { bdi { (stats.name) } @if stats.paused { " " span.badge.scheduled { "paused" } } }
            (button(visit, action, &visit.params.only(&["queue", "state"]), label))
        }
        div #standing data-live {
            @if let Some(id) = stats.held_up_by {
                p #held-up .error { "Job " (job_link(id)) " has failed, and holds up the ordered jobs behind it. Retry or purge it to let them go on." }
            }
            @if let Some(removed) = removed_unrun([stats]) { p #removed .muted { (removed) } }
        }
        nav.tabs aria-label="Pages of this queue" {
            @for (page, label) in TABS.into_iter().filter(|(page, _)| *page != "push" || visit.may_change()) {
                a href=(queue.url(page)) aria-current=[(page == tab).then_some("page")] { (label) }
            }
        }
        (body)
    };
    Page { title: stats.name.clone(), section: "overview", body }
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
