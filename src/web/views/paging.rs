//! Following a list to its end, and back.

use std::fmt::Display;

use maud::{Markup, html};

use super::super::format;
use super::super::notice;
use super::super::position::Position;
use super::super::problem::Result;
use super::super::visit::Visit;

pub const PAGE_ROWS: usize = 50;

/// The rows of `all` that the URL asks for, and the links to the others. Those belong above the rows too, within reach
/// of the keyboard.
pub fn paged<'a, T>(visit: &Visit, all: &'a [T]) -> Result<(&'a [T], Markup)> {
    let from = visit.params.parse("from")?.unwrap_or(0).min(all.len().saturating_sub(1));
    let to = all.len().min(from + PAGE_ROWS);
    let url = |from| visit.params.without(&notice::FIELDS).with("from", from).url(visit.page);
    let links = html! {
        @if to - from < all.len() {
            nav.pager aria-label="Pages" {
                span.muted { (format::number(from as u64 + 1)) " to " (format::number(to as u64)) " of " (format::number(all.len() as u64)) }
                @if from > 0 { a.button href=(url(from.saturating_sub(PAGE_ROWS))) rel="prev" { "Previous" } }
                @if to < all.len() { a.button href=(url(to)) rel="next" { "Next" } }
            }
        }
    };
    Ok((&all[from..to], links))
}

/// For a list that is read from a cursor. `next` is that of the next page, if there is one.
pub fn pager(position: &Position, next: Option<impl Display>) -> Markup {
    html! {
        nav.pager aria-label="Pages" {
            @if let Some(url) = position.first() { a.button href=(url) { "First page" } }
            @if let Some(url) = position.previous() { a.button href=(url) rel="prev" { "Previous" } }
            @if let Some(cursor) = next { a.button href=(position.next(cursor)) rel="next" { "Next" } }
        }
    }
}

/// A search that goes on at `next`. The script follows the link by itself until it is stopped.
pub fn search_progress(next: &str, looked_at: u64, among: u64) -> Markup {
    html! {
        div.searching {
            progress value=(looked_at) max=(among.max(looked_at)) aria-label="Jobs looked at" {}
            span { "Looked at " (format::number(looked_at)) " of " (format::jobs(among.max(looked_at))) }
            a.button #continue href=(next) { "Go on" }
            button #stop type="button" hidden { "Stop" }
        }
    }
}

/// For a list that would have to start over at each update.
pub fn as_found(url: &str) -> Markup {
    html! { p.muted.as-found { "This list stays as it was found. " a href=(url) { "Look again" } } }
}
