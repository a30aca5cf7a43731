//! The question before a destructive action.

use maud::html;

use super::super::actions;
use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::selection::CONDITIONS;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{hidden_fields, search_progress};

pub fn page(visit: &Visit) -> Result<Page> {
    let (params, question) = (&visit.params, actions::question(visit)?);
    let scope = params.only(&[&["queue", "state"], &CONDITIONS[..]].concat());
    let back = match params.get("do").unwrap_or_default() {
        "retain" => params.only(&["queue"]).url("settings"),
        "remove_schedule" => Params::default().url("schedules"),
        _ if params.has("stay") => params.only(&["id"]).url("job"),
        _ => scope.url(if params.has("queue") { "queue" } else { "batch" }),
    };
    let body = html! {
        section #tail .card.narrow {
            @if let Some((next, looked_at, among)) = &question.counting {
                h1 { "Counting the jobs that match" }
                (search_progress(&next.url("confirm"), *looked_at, *among))
            } @else {
                h1 { (question.text) }
                ul #by-state .legend { @for (state, count) in &question.by_state { li class=(state) { b { (format::number(*count)) } " " (state) } } }
                @if let Some(warning) = &question.warning { p.error { (warning) } }
                dl.facts { @for (name, value) in scope.iter() { dt { (name.replace('_', " ")) } dd { bdi { (value) } } } }
                @if params.has("id") && !params.has("all") { p.muted { "Selected: " (Vec::from_iter(question.form.only(&["id"]).iter().map(|(_, id)| id)).join(", ")) } }
                p { (question.consequence) }
                form.buttons method="post" action="act" {
                    (hidden_fields(&question.form.with("confirmed", 1)))
                    @if visit.may_change() { button.primary.danger { (question.button) } }
                    a.button href=(back) autofocus { "Go back" }
                }
            }
        }
    };
    Ok(Page { title: "Confirm".to_owned(), section: "", body })
}
