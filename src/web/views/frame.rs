//! What is around every page.

use maud::{DOCTYPE, Markup, html};

use super::super::notice::Notice;
use super::super::problem::Problem;
use super::super::visit::Visit;

const SECTIONS: [(&str, &str); 5] = [
    ("overview", "Queues"),
    ("flows", "Flows"),
    ("groups", "Groups"),
    ("schedules", "Schedules"),
    ("workers", "Workers"),
];

pub struct Page {
    pub title: String,
    /// The page of the top bar that it belongs to.
    pub section: &'static str,
    pub body: Markup,
}

pub fn frame(visit: &Visit, page: &Page) -> Markup {
    let store = visit.store().path();
    document(
        &page.title,
        &html! {
            a.skip href="#main" { "Skip to the content" }
            header.bar {
                a.brand href="overview" { img src="icon.svg" alt=""; "sledq" }
                span.store title=(store.display()) { (store.file_name().unwrap_or_default().display()) }
                @if !visit.may_change() { span.badge { "read-only" } }
                nav aria-label="Sections" {
                    @for (name, label) in SECTIONS {
                        a href=(name) aria-current=[(name == page.section).then_some("page")] { (label) }
                    }
                }
                form action="job" role="search" {
                    input #find name="id" inputmode="numeric" placeholder="Go to job id" aria-label="Go to job id" required;
                }
            }
            p #offline .notice.bad role="status" hidden {}
            p #held .notice.scheduled role="status" hidden { "Part of this page is out of date. It holds still while you select or type in it." }
            noscript { p.muted.as-found { "Without scripts, this page does not update." } }
            main #main {
                (page.body)
                @if let Some(notice) = Notice::of(&visit.params, &visit.dashboard.guard) { p #notice .notice.good[notice.has_changed] role="status" { (notice.text) } }
            }
        },
    )
}

/// It shows nothing of the store, since a stranger may get it.
pub fn problem(problem: &Problem) -> Markup {
    let title = problem.status.canonical_reason().unwrap_or("Error");
    document(
        title,
        &html! {
            main.narrow {
                section.card {
                    h1 { (title) }
                    p #problem { (problem.message) }
                    p { a href="overview" { "Go to the overview" } }
                }
            }
        },
    )
}

fn document(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · sledq" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="style.css";
                script src="script.js" defer {}
            }
            body { (body) }
        }
    }
}
