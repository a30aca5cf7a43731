//! Who runs what, and for how long.

use std::collections::BTreeMap;

use maud::html;
use sledq::{Job, State};

use super::super::format;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{empty, job_link, payload_cell, queue_link};

const MAX_JOBS: usize = 200;
const MAX_JOBS_EACH: usize = 50;

pub fn page(visit: &Visit) -> Result<Page> {
    let (census, mut jobs) = (visit.census()?, Vec::new());
    let mut busy = Vec::from_iter(census.queues.iter().filter(|stats| stats.counts.running > 0));
    busy.sort_by_key(|stats| std::cmp::Reverse(stats.oldest_running));
    for stats in busy.into_iter().take(MAX_JOBS_EACH) {
        let room = MAX_JOBS_EACH.min(MAX_JOBS - jobs.len());
        jobs.extend(
            visit
                .store()
                .existing_untyped_queue(&stats.name)?
                .jobs(State::Running)
                .take(room)
                .collect::<sledq::Result<Vec<_>>>()?,
        );
    }
    jobs.sort_by_key(Job::started);
    let mut workers = BTreeMap::<_, Vec<_>>::new();
    jobs.iter().for_each(|job| {
        workers.entry(job.worker().unwrap_or("A process that is not connected")).or_default().push(job)
    });
    let body = html! {
        h1 { "Workers" }
        div #workers data-live {
            @if jobs.is_empty() { div.card { (empty("Nothing is running", "A process appears here while it holds a job.")) } }
            @if census.count(State::Running) > MAX_JOBS_EACH as u64 { p.muted { "Showing " (jobs.len()) " of " (format::jobs(census.count(State::Running))) "." } }
            @for (worker, jobs) in workers {
                div.heading { h2 { bdi { (worker) } } span.muted { (format::jobs(jobs.len() as u64)) } }
                div.card.flush {
                    table {
                        thead { tr { th { "Id" } th.optional { "Queue" } th { "Payload" } th.optional { "Progress" } th.num { "Running for" } } }
                        tbody {
                            @for job in jobs {
                                tr {
                                    td { (job_link(job.id())) }
                                    td.name.optional { (queue_link(job.queue())) }
                                    (payload_cell(visit, job))
                                    td.optional { @if let Some(progress) = job.progress() { progress value=(progress.done) max=(progress.total.max(1)) {} } }
                                    td.num { (format::duration(job.updated().elapsed().unwrap_or_default())) }
                                }
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(Page { title: "Workers".to_owned(), section: "workers", body })
}
