//! Who runs what, and for how long.

use std::collections::BTreeMap;
use std::time::SystemTime;

use maud::{Markup, html};
use sledq::{Job, JobId, State};

use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::paging::paged;
use super::parts::{empty, job_link, payload_cell, queue_link, state_url};

/// Of each worker, on the page of all.
const MAX_JOBS_EACH: usize = 10;
/// Of each queue, so that one with a huge set of claims hides no other's workers.
const MAX_LOOKS: usize = 10_000;

/// A worker's jobs, each after its start. A `Job` holds its payload, so only those that are shown are read again.
type Running = Vec<(Option<SystemTime>, JobId)>;

pub fn page(visit: &Visit) -> Result<Page> {
    let (census, mut workers) = (visit.census()?, BTreeMap::<String, Running>::new());
    let busy = Vec::from_iter(census.queues.iter().filter(|stats| stats.counts.running > 0));
    for stats in &busy {
        let Some(queue) = visit.listed_queue(&stats.name)? else { continue };
        for job in queue.jobs(State::Running).take(MAX_LOOKS) {
            let job = job?;
            let name = job.worker().unwrap_or("A process that is not connected");
            workers.entry(name.to_owned()).or_default().push((job.started(), job.id()));
        }
    }
    let wanted = visit.params.get("worker");
    workers.retain(|name, _| wanted.is_none_or(|wanted| wanted == name));
    workers.values_mut().for_each(|running| running.sort_unstable());
    let workers = Vec::from_iter(workers);
    let (shown, pager) = if wanted.is_some() { (&workers[..], html! {}) } else { paged(visit, &workers)? };
    let body = html! {
        h1 { "Workers" }
        div #workers data-live {
            @if workers.is_empty() { div.card { (empty("Nothing is running", "A process appears here while it holds a job.")) } }
            @for stats in busy.iter().filter(|stats| stats.counts.running > MAX_LOOKS as u64) {
                p.muted { "This counts the first " (format::jobs(MAX_LOOKS as u64)) " of " a href=(state_url(stats, State::Running)) { bdi { (stats.name) } } "." }
            }
            (pager)
            @for (name, running) in shown {
                @let (rows, links) = match wanted {
                    Some(_) => paged(visit, running)?,
                    None => (&running[..running.len().min(MAX_JOBS_EACH)], html! {}),
                };
                div.heading { h2 { bdi { (name) } } a href=(Params::of("worker", name).url("workers")) { @if rows.len() < running.len() { "all " } (format::jobs(running.len() as u64)) } }
                div.card.flush {
                    (links)
                    table {
                        thead { tr { th { "Id" } th.optional { "Queue" } th { "Payload" } th.optional { "Progress" } th.num { "Running for" } } }
                        tbody {
                            @for (_, id) in rows {
                                @if let Some(job) = visit.store().job(*id)?.filter(|job| job.state() == State::Running) { (row(visit, &job)) }
                            }
                        }
                    }
                    (links)
                }
            }
            (pager)
        }
    };
    Ok(Page { title: "Workers".to_owned(), section: "workers", body })
}

fn row(visit: &Visit, job: &Job) -> Markup {
    html! {
        tr {
            td { (job_link(job.id())) }
            td.name.optional { (queue_link(job.queue())) }
            (payload_cell(visit, job))
            td.optional { @if let Some(progress) = job.progress() { progress value=(progress.done) max=(progress.total.max(1)) {} } }
            td.num { (format::duration(job.updated().elapsed().unwrap_or_default())) }
        }
    }
}
