//! A queue's failures, grouped by their error.

use maud::html;
use sledq::{Filter, State};

use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{PAGE_ROWS, count_link, empty, job_link};
use super::queue_head::queue_page;

const FIRST_JOBS: u64 = 1000;
const MAX_JOBS: u64 = 1_000_000;
/// What `count_by_error` puts between an error's first and last line.
const OMISSION: &str = " … ";

pub fn page(visit: &Visit) -> Result<Page> {
    let queue = visit.queue()?;
    let (stats, limit) =
        (queue.stats()?, visit.params.parse("among")?.unwrap_or(FIRST_JOBS).clamp(1, MAX_JOBS));
    let groups =
        queue.find(Filter::new().state(State::Failed).newest_first()).look_at_most(limit).count_by_error()?;
    let failed = Params::of("queue", queue.name()).with("state", State::Failed);
    // Where errors are hidden, a link must not give their last line away.
    let with_error = |error: &str| {
        if visit.shows_payloads() { failed.with("error_summary", error) } else { failed.clone() }
    };
    let shown = |error: &str| match error.split_once(OMISSION) {
        Some((first_line, _)) if !visit.shows_payloads() => visit.reveal_error(first_line),
        _ => visit.reveal_error(error),
    };
    let body = html! {
        div #errors .card.flush data-live[limit <= FIRST_JOBS] {
            @if groups.is_empty() {
                (empty("No job has failed for good", "Those that will be tried again are under Scheduled, with their last errors."))
            } @else {
                table {
                    thead { tr { th.num { "Jobs" } th { "Error" } th.optional { "Newest" } } }
                    tbody {
                        @for group in groups.iter().take(PAGE_ROWS) {
                            @let url = group.summary.as_deref().map_or(failed.clone(), with_error).url("queue");
                            tr {
                                td.num { (count_link(group.jobs, &url, true)) }
                                td.wide.wrap { a.plain href=(url) { code { (shown(group.summary.as_deref().unwrap_or("All other errors"))) } } }
                                td.optional { (job_link(group.example)) }
                            }
                        }
                    }
                }
                nav.pager aria-label="More" {
                    @if groups.len() > PAGE_ROWS { span.muted { "The " (PAGE_ROWS) " most frequent of " (format::number(groups.len() as u64)) " errors." } }
                    @if stats.counts.failed > limit {
                        span.muted { "Among the newest " (format::number(limit)) " of " (format::jobs(stats.counts.failed)) "." }
                        @if limit < MAX_JOBS { a.button href=(visit.params.with("among", limit * 10).url("errors")) { "Look at more" } }
                    }
                }
            }
        }
    };
    Ok(queue_page(visit, &stats, "errors", &body))
}
