//! What all pages of one queue begin with.

use maud::{Markup, html};
use sledq::Stats;

use super::super::params::Params;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::button;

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
        nav.tabs aria-label="Pages of this queue" {
            @for (page, label) in TABS.into_iter().filter(|(page, _)| *page != "push" || visit.may_change()) {
                a href=(queue.url(page)) aria-current=[(page == tab).then_some("page")] { (label) }
            }
        }
        (body)
    };
    Page { title: stats.name.clone(), section: "overview", body }
}
