//! All that a job waits for, or all that waits for a job or a batch.

use maud::html;

use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::paging::paged;
use super::parts::{empty, job_link, payload_cell, queue_link, state_badge};

pub fn page(visit: &Visit) -> Result<Page> {
    let (store, mut batches) = (visit.store(), Vec::new());
    let (title, ids) = if let Some(name) = visit.params.get("batch") {
        (format!("What waits for {name}"), store.existing_batch(name)?.dependents(usize::MAX)?)
    } else if visit.params.has("prerequisites") {
        let id = visit.job()?.id();
        let awaited = store.prerequisites_of(id)?;
        batches = awaited.batches;
        (format!("What job {id} waits for"), awaited.jobs)
    } else {
        let id = visit.job()?.id();
        (format!("What waits for job {id}"), store.dependents(id, usize::MAX)?)
    };
    let (rows, pager) = paged(visit, &ids)?;
    let body = html! {
        h1 { bdi { (title) } }
        div #related .card.flush data-live {
            @if ids.is_empty() && batches.is_empty() { (empty("Nothing does", "A job is listed until it has completed.")) }
            nav.pager aria-label="Batches" { @for name in &batches { a.button href=(Params::of("batch", name).url("batch")) { "Batch " bdi { (name) } } } }
            (pager)
            table hidden[rows.is_empty()] {
                thead { tr { th { "Id" } th.optional { "Queue" } th { "Payload and last error" } th { "State" } } }
                tbody {
                    @for &id in rows {
                        @match store.job(id)? {
                            Some(job) => tr { td { (job_link(id)) } td.optional.name { (queue_link(job.queue())) } (payload_cell(visit, &job)) td { (state_badge(job.state())) } },
                            None => tr { td { (id) } td.optional {} td.wide {} td { span.badge { "gone" } } },
                        }
                    }
                }
            }
            (pager)
        }
    };
    Ok(Page { title, section: "flows", body })
}
