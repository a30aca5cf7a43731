//! The question before a destructive action.

use maud::html;

use super::super::actions;
use super::super::format;
use super::super::labels::label;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::selection::CONDITIONS;
use super::super::visit::Visit;
use super::frame::Page;
use super::paging::search_progress;
use super::parts::hidden_fields;

pub fn page(visit: &Visit) -> Result<Page> {
    let (params, question) = (&visit.params, actions::question(visit)?);
    let scope = params.only(&[&["queue", "state"], &CONDITIONS[..]].concat());
    let back = match (visit.back(), params.get("do").unwrap_or_default()) {
        (Some((page, params)), _) => params.url(page),
        (_, "retain" | "backlog") => params.only(&["queue"]).url("settings"),
        (_, "remove_schedule") => Params::default().url("schedules"),
        _ => scope.url(if params.has("queue") { "queue" } else { "batch" }),
    };
    let body = html! {
        section #tail .card.narrow {
            @if let Some((next, looked_at, among)) = &question.counting {
                h1 { "Counting the jobs that match" }
                (search_progress(&next.url("confirm"), *looked_at, *among))
            } @else {
                h1 { (question.text) "?" }
                ul #by-state .legend { @for (state, count) in &question.by_state { li class=(state) { b { (format::number(*count)) } " " (state) } } }
                @if let Some(warning) = &question.warning { p.error { (warning) } }
                dl.facts { @for (name, value) in scope.iter() { dt { (label(name)) } dd { bdi { (value) } } } }
                @if params.has("id") && !params.has("all") { p.muted { "Selected: " (Vec::from_iter(question.form.only(&["id"]).iter().map(|(_, id)| id)).join(", ")) } }
                p { (question.consequence) }
                form.buttons method="post" action="act" {
                    (hidden_fields(&question.form.with("confirmed", 1)))
                    @if visit.may_change() { button.primary.danger { (question.text) } }
                    a.button href=(back) autofocus { "Go back" }
                }
            }
        }
    };
    Ok(Page { title: "Confirm".to_owned(), section: "", body })
}
