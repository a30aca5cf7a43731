//! Why something is not moving, with the action that would move it.

use maud::{Markup, html};
use sledq::Standstill;

use super::super::params::Params;
use super::super::visit::Visit;
use super::parts::button;

/// Nothing if nothing keeps it back.
pub fn explain(visit: &Visit, cause: Option<&Standstill>) -> Markup {
    html! {
        @if let Some(cause) = cause {
            div class={ "standstill " (badge_of(cause).1) } { p { (cause) "." } div.buttons { (remedy(visit, cause)) } }
        }
    }
}

pub fn badge(cause: &Standstill) -> Markup {
    let (word, tone) = badge_of(cause);
    html! { span class={ "badge " (tone) } title=(cause) { (word) } }
}

fn badge_of(cause: &Standstill) -> (&'static str, &'static str) {
    match cause {
        Standstill::Paused { group: None, .. } => ("queue paused", "bad"),
        Standstill::Paused { .. } => ("paused", "bad"),
        Standstill::HeldUp { .. } => ("held up", "bad"),
        Standstill::BudgetSpent { .. } => ("budget spent", "bad"),
        Standstill::Unattended { .. } => ("no worker", "bad"),
        Standstill::Unsealed { .. } => ("needs sealing", "bad"),
        Standstill::Overdue { .. } => ("overdue", "bad"),
        Standstill::AtLimit { group: None, .. } => ("queue at its limit", "scheduled"),
        Standstill::AtLimit { .. } => ("at its limit", "scheduled"),
        Standstill::Throttled { group: None, .. } => ("queue throttled", "scheduled"),
        Standstill::Throttled { .. } => ("throttled", "scheduled"),
        Standstill::NotDue { .. } | Standstill::AwaitsJob { .. } | Standstill::AwaitsBatch { .. } => {
            ("waits", "waiting")
        }
        _ => ("stopped", "bad"),
    }
}

/// Its buttons lead back to this page.
pub fn remedy(visit: &Visit, cause: &Standstill) -> Markup {
    let act = |action, fields: Params, label: &str| {
        button(visit, action, &fields.with("back", visit.here()), label)
    };
    let link = |url: String, label: &str| html! { a.button href=(url) { (label) } };
    let (of_job, of_batch) = (|id| Params::of("id", id), |name| Params::of("batch", name));
    let limits = |queue, group: Option<&String>, label| match group.filter(|group| !group.is_empty()) {
        _ if !visit.may_change() => html! {},
        Some(group) => link(Params::of("queue", queue).with("edit", group).url("groups") + "#limits", label),
        None => link(Params::of("queue", queue).url("settings"), label),
    };
    match cause {
        Standstill::Paused { queue, group: None, .. } => {
            act("resume", Params::of("queue", queue), "Resume the queue")
        }
        Standstill::Paused { queue, group: Some(group), .. } => act(
            "resume",
            Params::of("queue", queue).with("group", group).with("scope", "group"),
            "Resume the group",
        ),
        Standstill::HeldUp { by: job, .. } | Standstill::JobFailed { job, .. } => html! {
            (link(of_job(job).url("job"), "See the job")) (act("retry", of_job(job), &format!("Retry job {job}")))
        },
        Standstill::BudgetSpent { queue, group, .. } => limits(queue, Some(group), "Raise the budget"),
        Standstill::AtLimit { queue, group, .. } | Standstill::Throttled { queue, group, .. } => {
            limits(queue, group.as_ref(), "Change the limit")
        }
        Standstill::NotDue { job, .. } => act("run_now", of_job(job), &format!("Run job {job} now")),
        Standstill::AwaitsJob { job, .. } => link(of_job(job).url("job"), "See the job"),
        Standstill::AwaitsBatch { batch } => link(of_batch(batch).url("batch"), "See the batch"),
        Standstill::BatchFailed { batch, .. } => act("retry_batch", of_batch(batch), "Retry the batch"),
        Standstill::Unsealed { batch } => act("seal_batch", of_batch(batch), "Seal the batch"),
        Standstill::NoSlot { queue, schedule } => {
            link(Params::of("queue", queue).with("name", schedule).url("schedule"), "Edit the rule")
        }
        Standstill::Overdue { .. } => html! { span { "Start its program, or " code { "sledq serve" } "." } },
        Standstill::Unattended { .. } => {
            html! { span { "Start its program, or " code { "sledq work" } "." } }
        }
        Standstill::Migrating { .. } => html! { span { "Run the program that began it again." } },
        _ => html! { span { "Push its payload as a new job." } },
    }
}
