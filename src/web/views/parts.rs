//! Pieces that several pages use.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use maud::{Markup, html};
use sledq::{Job, JobId, State};

use super::super::format;
use super::super::notice;
use super::super::params::{Params, original_of};
use super::super::problem::Result;
use super::super::visit::Visit;

pub const PAGE_ROWS: usize = 50;
const CELL_CHARS: usize = 160;
const BLOCK_CHARS: usize = 64 << 10;

pub fn state_badge(state: State) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

pub fn queue_url(name: &str) -> String {
    Params::of("queue", name).url("queue")
}

pub fn queue_link(name: &str) -> Markup {
    html! { a href=(queue_url(name)) { bdi { (name) } } }
}

pub fn job_link(id: JobId) -> Markup {
    html! { a.id href={ "job?id=" (id) } { (id) } }
}

/// As a time from now, with the exact one on hover.
pub fn moment(time: SystemTime) -> Markup {
    let exact = humantime::format_rfc3339_millis(time.max(UNIX_EPOCH));
    let in_words = match SystemTime::now().duration_since(time) {
        Ok(past) if past < Duration::from_secs(1) => "just now".to_owned(),
        Ok(past) => format!("{} ago", format::duration(Duration::from_secs(past.as_secs()))),
        Err(future) => format!("in {}", format::duration(Duration::from_secs(future.duration().as_secs()))),
    };
    html! { time datetime=(exact) title=(exact) { (in_words) } }
}

pub fn count_link(count: u64, url: &str, is_bad: bool) -> Markup {
    html! {
        @if count == 0 {
            span.zero { "0" }
        } @else {
            a class=(if is_bad { "error" } else { "plain" }) href=(url) { (format::number(count)) }
        }
    }
}

pub fn payload_cell(visit: &Visit, job: &Job) -> Markup {
    html! {
        td.wide {
            @match visit.reveal(&job.any_payload()) {
                Some(payload) => code.line { (format::cut(&payload, CELL_CHARS)) },
                None => span.muted { "hidden" },
            }
            @if let Some(error) = job.last_error() { span.line.error { (format::cut(&visit.reveal_error(error), CELL_CHARS)) } }
        }
    }
}

/// `None` if it is hidden.
pub fn text_block(text: Option<&str>) -> Markup {
    let Some(text) = text else { return html! { p.muted { "Hidden in this dashboard." } } };
    let shown = format::cut(text, BLOCK_CHARS);
    html! {
        pre tabindex="0" { code { (format::indented(&shown)) } }
        @if shown != text { p.muted { "This is the start of " (format::number(text.len() as u64)) " bytes. " code { "sledq show" } " prints all." } }
    }
}

pub fn empty(title: &str, advice: &str) -> Markup {
    html! { div.empty { strong { (title) } p { (advice) } } }
}

pub fn hidden_fields(fields: &Params) -> Markup {
    html! { @for (name, value) in fields.iter() { input type="hidden" name=(name) value=(value); } }
}

/// Nothing in a dashboard that is read-only.
pub fn button(visit: &Visit, action: &str, fields: &Params, label: &str) -> Markup {
    html! {
        @if visit.may_change() {
            form.inline method="post" action="act" { (hidden_fields(fields)) button name="do" value=(action) { (label) } }
        }
    }
}

/// Its fields only show their values in a dashboard that is read-only.
pub fn form(visit: &Visit, action: &str, hidden: &Params, fields: &Markup, label: &str) -> Markup {
    html! {
        form method="post" action="act" {
            (hidden_fields(hidden))
            fieldset.fields disabled[!visit.may_change()] { (fields) }
            @if visit.may_change() { button.primary name="do" value=(action) { (label) } }
        }
    }
}

pub fn field(label: &str, name: &str, value: Option<impl ToString>, hint: &str) -> Markup {
    html! { label { span { (label) } input name=(name) value=[value.map(|value| value.to_string())] placeholder=(hint) autocomplete="off"; } }
}

/// For a stored value, which stays as it is unless the field is edited.
pub fn stored_field(label: &str, name: &str, value: Option<impl ToString>, hint: &str) -> Markup {
    let value = value.map(|value| value.to_string());
    html! { (field(label, name, value.as_ref(), hint)) (original(name, value.as_deref())) }
}

/// Like [`stored_field`], for one of a few values, each with its label.
pub fn stored_choice(label: &str, name: &str, value: &str, choices: &[(&str, &str)]) -> Markup {
    html! {
        label { span { (label) } select name=(name) { @for (choice, text) in choices { option value=(choice) selected[*choice == value] { (text) } } } }
        (original(name, Some(value)))
    }
}

pub fn original(name: &str, value: Option<&str>) -> Markup {
    html! { @if let Some(value) = value { input type="hidden" name=(original_of(name)) value=(value); } }
}

pub fn blank_field(label: &str, name: &str, hint: &str) -> Markup {
    field(label, name, None::<&str>, hint)
}

pub fn payload_fields(payload: Option<&str>, is_text: bool, hint: &str) -> Markup {
    html! {
        // A browser drops the first line break of a text area, so this one is not the payload's.
        label.full { span { "Payload" } textarea name="payload" rows="6" placeholder=(hint) spellcheck="false" { "\n" (payload.unwrap_or_default()) } }
        label { span { "Format" } select name="format" { option value="json" { "JSON" } option value="text" selected[is_text] { "Text" } } }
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

/// The rows of `all` that the URL asks for, and the links to the others.
pub fn paged<'a, T>(visit: &Visit, page: &str, all: &'a [T]) -> Result<(&'a [T], Markup)> {
    let from = visit.params.parse("from")?.unwrap_or(0).min(all.len().saturating_sub(1));
    let to = all.len().min(from + PAGE_ROWS);
    let url = |from| visit.params.without(&notice::FIELDS).with("from", from).url(page);
    let links = html! {
        @if all.len() > PAGE_ROWS {
            nav.pager aria-label="Pages" {
                span.muted { (format::number(from as u64 + 1)) " to " (format::number(to as u64)) " of " (format::number(all.len() as u64)) }
                @if from > 0 { a.button href=(url(from.saturating_sub(PAGE_ROWS))) { "Previous" } }
                @if to < all.len() { a.button href=(url(to)) { "Next" } }
            }
        }
    };
    Ok((&all[from..to], links))
}
