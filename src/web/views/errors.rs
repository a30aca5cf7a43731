//! A queue's failures, grouped by their error.

use maud::html;
use sledq::{Filter, State};

use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::paging::{as_found, paged, search_progress};
use super::parts::{button, count_link, empty, job_link};
use super::queue_head::queue_page;

/// So many are counted for the page itself, so that it comes at once. Its script then asks for all.
const FIRST_JOBS: u64 = 1000;
/// What `count_by_error` puts between an error's first and last line.
const OMISSION: &str = " … ";

pub fn page(visit: &Visit) -> Result<Page> {
    let (queue, counts_all) = (visit.queue()?, visit.params.has("all"));
    let (stats, this) = (queue.stats()?, Params::of("queue", queue.name()));
    let is_partial = !counts_all && stats.counts.failed > FIRST_JOBS;
    let failures = queue.find(Filter::new().state(State::Failed).newest_first());
    let groups = failures.look_at_most(if is_partial { FIRST_JOBS } else { u64::MAX }).count_by_error()?;
    let ((rows, pager), is_live) = (paged(visit, &groups)?, !counts_all && !is_partial);
    let shown = |error: &str| match error.split_once(OMISSION) {
        Some((first_line, _)) if !visit.shows_payloads() => visit.reveal_error(first_line),
        _ => visit.reveal_error(error),
    };
    let body = html! {
        div #errors .card.flush data-live[is_live] {
            div #tail {
                @if is_partial {
                    (search_progress(&this.with("all", 1).url("errors"), FIRST_JOBS, stats.counts.failed))
                } @else if !is_live {
                    (as_found(&this.url("errors")))
                }
                @if groups.is_empty() {
                    (empty("No job has failed for good", "Those that will be tried again are under Scheduled, with their last errors."))
                } @else {
                    (pager)
                    table {
                        thead { tr { th.num { "Jobs" } th { "Error" } th.optional { "Newest" } th { span.unseen { "Actions" } } } }
                        tbody {
                            @for group in rows {
                                // Where errors are hidden, a link must not give their last line away.
                                @let summary = group.summary.as_ref().filter(|_| visit.shows_payloads());
                                @let jobs = summary.map(|summary| this.with("state", State::Failed).with("error_summary", summary));
                                tr {
                                    td.num {
                                        @if is_partial { "at least " }
                                        @match &jobs { Some(jobs) => (count_link(group.jobs, &jobs.url("queue"), true)), None => (format::number(group.jobs)) }
                                    }
                                    td.wide.wrap { code { (shown(group.summary.as_deref().unwrap_or("All other errors"))) } }
                                    td.optional { (job_link(group.example)) }
                                    td.num { @if let Some(jobs) = jobs { (button(visit, "retry", &jobs.with("all", 1).with("back", this.url("errors")), "Retry")) } }
                                }
                            }
                        }
                    }
                    (pager)
                }
            }
        }
    };
    queue_page(visit, &queue, &stats, &body)
}
