//! A job's life, from its push through its attempts.

use std::time::SystemTime;

use maud::{Markup, html};
use sledq::{Job, State};

use super::super::format;
use super::super::visit::Visit;
use super::command_run::CommandRun;
use super::parts::moment;

pub fn timeline(visit: &Visit, job: &Job, runs: &[CommandRun]) -> Markup {
    let mut entries = vec![(job.created(), State::Ready, html! { b { "Pushed" } })];
    for run in runs {
        entries.push((run.started().unwrap_or(job.updated()), State::Running, run.describe(visit)));
    }
    if let Some(started) = job.started().filter(|_| runs.is_empty() || job.state() == State::Running) {
        let title = if job.state() == State::Running {
            format!("Attempt {} started", job.attempts())
        } else {
            "The last attempt started".to_owned()
        };
        entries.push((started, State::Running, html! { b { (title) } }));
    }
    for error in job.errors() {
        let is_cancel =
            job.state() == State::Cancelled && error.at() == job.updated() || error.attempt() == 0;
        let title =
            if is_cancel { "Reason".to_owned() } else { format!("Attempt {} failed", error.attempt()) };
        entries.push((error.at(), State::Failed, html! { b { (title) } (took(job, error.at())) pre.error tabindex="0" { code { (visit.reveal_error(error.message())) } } }));
    }
    entries.extend(present(job));
    entries.sort_by_key(|(time, ..)| *time);
    html! {
        ol.timeline { @for (time, state, entry) in entries { li class=(state) { span.muted { (moment(time)) } (entry) } } }
        @if job.errors().first().is_some_and(|first| first.attempt() > 1) { p.muted { "Only the last five errors are kept." } }
    }
}

fn present(job: &Job) -> Option<(SystemTime, State, Markup)> {
    let entry = match job.state() {
        State::Completed => html! { b { "Completed" } (took(job, job.updated())) },
        State::Failed => html! { b { "Failed for good" } },
        State::Cancelled => html! { b { "Cancelled" } },
        State::Scheduled => html! { b { "Becomes ready" } },
        State::Waiting => html! { b { "Waiting for its prerequisites" } },
        State::Ready if job.updated() > job.created() => html! { b { "Ready" } },
        _ => return None,
    };
    Some((job.due().unwrap_or(job.updated()), job.state(), entry))
}

/// Nothing unless it is the last attempt that ended then.
fn took(job: &Job, end: SystemTime) -> Markup {
    html! { @if let Some(Ok(time)) = job.started().map(|started| end.duration_since(started)) { " after " (format::duration(time)) } }
}
