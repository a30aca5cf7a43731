//! Pieces that several pages use.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use maud::{Markup, html};
use sledq::{Job, JobId, State, Stats};

use super::super::format;
use super::super::labels::label;
use super::super::params::{Params, original_of};
use super::super::visit::Visit;

const CELL_CHARS: usize = 160;
const BLOCK_CHARS: usize = 64 << 10;

pub fn state_badge(state: State) -> Markup {
    html! { span class={ "badge " (state) } { (state) } }
}

pub fn queue_url(name: &str) -> String {
    Params::of("queue", name).url("queue")
}

pub fn state_url(stats: &Stats, state: State) -> String {
    Params::of("queue", &stats.name).with("state", state).url("queue")
}

/// A bar under a sentence that has its numbers.
pub fn meter(class: &str, value: u64, max: u64, sentence: Markup) -> Markup {
    html! { div class={ "meter " (class) } { p.muted { (sentence) } progress value=(value) max=(max.max(1)) aria-hidden="true" {} } }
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

pub fn field(name: &str, value: Option<impl ToString>, hint: &str) -> Markup {
    html! { label { span { (label(name)) } input name=(name) value=[value.map(|value| value.to_string())] placeholder=(hint) autocomplete="off"; } }
}

/// For a stored value, which stays as it is unless the field is edited.
pub fn stored_field(name: &str, value: Option<impl ToString>, hint: &str) -> Markup {
    let value = value.map(|value| value.to_string());
    html! { (field(name, value.as_ref(), hint)) (original(name, value.as_deref())) }
}

/// Like [`stored_field`], for one of a few values, each with its name in the form and its label.
pub fn stored_choice<T: PartialEq>(name: &str, stored: T, choices: &[(T, &str, &str)]) -> Markup {
    let chosen = choices.iter().find(|(choice, ..)| *choice == stored).map(|(_, value, _)| *value);
    html! {
        label { span { (label(name)) } select name=(name) { @for (_, value, text) in choices { option value=(value) selected[Some(*value) == chosen] { (text) } } } }
        (original(name, chosen))
    }
}

pub fn original(name: &str, value: Option<&str>) -> Markup {
    html! { @if let Some(value) = value { input type="hidden" name=(original_of(name)) value=(value); } }
}

pub fn blank_field(name: &str, hint: &str) -> Markup {
    field(name, None::<&str>, hint)
}

pub fn payload_fields(payload: Option<&str>, is_text: bool, hint: &str) -> Markup {
    html! {
        // A browser drops the first line break of a text area, so this one is not the payload's.
        label.full { span { "Payload" } textarea name="payload" rows="6" placeholder=(hint) spellcheck="false" { "\n" (payload.unwrap_or_default()) } }
        label { span { "Format" } select name="format" { option value="json" { "JSON" } option value="text" selected[is_text] { "Text" } } }
    }
}
