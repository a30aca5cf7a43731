use maud::{Markup, html};
use sledq::{Job, Standstill, State};

use super::super::actions::JobChange;
use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::typed::PRIORITIES;
use super::super::visit::Visit;
use super::command_run::CommandRun;
use super::frame::Page;
use super::graph;
use super::paging::paged;
use super::parts::{button, field, form, job_link, moment, queue_link, state_badge, text_block};
use super::standstill::explain;
use super::timeline::timeline;

const MAX_STEPS: usize = 20;

pub fn page(visit: &Visit) -> Result<Page> {
    let (job, store) = (visit.job()?, visit.store());
    let (mut steps, mut runs, names) = (Vec::new(), Vec::new(), store.step_names(job.id())?);
    for name in &names[names.len().saturating_sub(MAX_STEPS)..] {
        let result = step_result(visit, &job, name);
        match CommandRun::parse(&result) {
            Some(run) => runs.push(run),
            None => steps.push((name, Some(result).filter(|_| visit.shows_payloads()))),
        }
    }
    let last_run = job.any_result().and_then(|result| CommandRun::parse(&result.to_string()));
    let result = job.any_result().filter(|_| last_run.is_none());
    runs.extend(last_run);
    let (flow, may_reorder) = (
        graph::around_job(visit, &job)?,
        matches!(job.state(), State::Ready | State::Scheduled | State::Waiting),
    );
    let body = html! {
        div #head data-live {
            p.crumb { (queue_link(job.queue())) }
            div.heading { h1 { "Job " (job.id()) " " (state_badge(job.state())) } div.buttons { (buttons(visit, &job)) } }
        }
        div #standing data-live { (explain(visit, Standstill::of_job(store, &job)?.as_ref())) }
        div.split {
            div #story data-live {
                section.card { h2 { "Payload" } (text_block(visit.reveal(&job.any_payload()).as_deref())) }
                @if let Some(result) = result { section.card { h2 { "Result" } (text_block(visit.reveal(&result).as_deref())) } }
                section.card { h2 { "Timeline" } (timeline(visit, &job, &runs)) }
                @if !steps.is_empty() {
                    section.card {
                        h2 { "Steps" }
                        @for (name, result) in steps { h3 { bdi { (name) } } (text_block(result.as_deref())) }
                    }
                }
                @if names.len() > MAX_STEPS {
                    p.muted { "This page has the last " (MAX_STEPS) " of " a href=(Params::of("id", job.id()).url("steps")) { (format::number(names.len() as u64)) " steps" } "." }
                }
                @if let Some(flow) = flow { section.card { h2 { "Flow" } (flow) } }
            }
            aside {
                section #facts .card data-live { (facts(&job)) }
                div #priority data-live { @if may_reorder && visit.may_change() { (priority(visit, &job)) } }
            }
        }
    };
    Ok(Page { title: format!("Job {}", job.id()), section: "overview", body })
}

pub fn steps(visit: &Visit) -> Result<Page> {
    let job = visit.job()?;
    let (names, title) = (visit.store().step_names(job.id())?, format!("Steps of job {}", job.id()));
    let (names, pager) = paged(visit, &names)?;
    let body = html! {
        h1 { "Steps of job " (job_link(job.id())) }
        section #steps .card data-live {
            (pager)
            @for name in names { h3 { bdi { (name) } } (text_block(visit.shows_payloads().then(|| step_result(visit, &job, name)).as_deref())) }
            (pager)
        }
    };
    Ok(Page { title, section: "overview", body })
}

/// As JSON. A step that JSON cannot hold must not cost the whole page.
fn step_result(visit: &Visit, job: &Job, name: &str) -> String {
    let result = visit.store().step_result::<serde_json::Value>(job.id(), name);
    result.map_or_else(|error| error.to_string(), |result| result.unwrap_or_default().to_string())
}

fn buttons(visit: &Visit, job: &Job) -> Markup {
    let this = Params::of("id", job.id()).with("queue", job.queue());
    html! {
        @if job.state() == State::Scheduled { (button(visit, "run_now", &this, "Run now")) }
        @for change in JobChange::ALL.into_iter().filter(|change| change.applies_to(job.state())) {
            // A job that is purged has no page to come back to.
            (button(visit, change.name(), &if change == JobChange::Purge { this.clone() } else { this.with("back", visit.here()) }, change.verb()))
        }
    }
}

fn facts(job: &Job) -> Markup {
    html! {
        @if let Some(progress) = job.progress() {
            progress value=(progress.done) max=(progress.total.max(1)) aria-label="Progress" {}
            p.muted { (format::number(progress.done)) " of " (format::number(progress.total)) " done" }
        }
        dl.facts {
            dt { "Attempts" } dd { (job.attempts()) " of " (job.max_attempts()) }
            dt { "Score" } dd { (job.score()) }
            @if let Some(group) = job.group() { dt { "Group" } dd { a href=(Params::of("queue", job.queue()).with("group", group).url("queue")) { bdi { (group) } } } }
            @if let Some(batch) = job.batch() { dt { "Batch" } dd { a href=(Params::of("batch", batch).url("batch")) { bdi { (batch) } } } }
            @if let Some(worker) = job.worker() { dt { "Worker" } dd { bdi { (worker) } } }
            dt { "Pushed" } dd { (moment(job.created())) }
            @if let Some(started) = job.started() { dt { "Started" } dd { (moment(started)) } }
            @if let Some(due) = job.due() { dt { "Due" } dd { (moment(due)) } }
        }
    }
}

fn priority(visit: &Visit, job: &Job) -> Markup {
    let this = Params::of("id", job.id());
    html! {
        section.card {
            h2 { "Priority" }
            div.buttons {
                @for (label, score) in PRIORITIES { (button(visit, "score", &this.with("score", score), label)) }
            }
            (form(visit, "score", &this, &field("score", Some(job.score()), ""), "Save"))
        }
    }
}
