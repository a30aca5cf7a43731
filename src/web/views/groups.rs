//! Which groups, such as hosts or tenants, are held back, and why.

use std::time::{Duration, SystemTime};

use maud::{Markup, html};
use sledq::{GroupStatus, Limits, Standstill, UntypedQueue};

use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::paging::{PAGE_ROWS, paged, pager};
use super::parts::{blank_field, button, empty, form, hidden_fields, job_link, moment, queue_link};
use super::queue_head::queue_page;
use super::settings::group_limit_fields;
use super::standstill::badge;

/// On the page of all queues.
const MAX_GROUPS_EACH: usize = 10;
/// A pause that ends later than this is meant to last until it is resumed.
const NO_END: Duration = Duration::from_secs(50 * 365 * 86_400);
const NO_GROUPS: &str = "Jobs that are pushed with a group, such as a host or a tenant, take turns. A group is listed while it has work or limits.";

struct Row {
    queue: String,
    group: GroupStatus,
    cause: Option<Standstill>,
}

pub fn page(visit: &Visit) -> Result<Page> {
    if visit.params.has("queue") {
        return of_queue(visit, &visit.queue()?);
    }
    let (census, mut rows, mut with_more) = (visit.census()?, Vec::new(), Vec::new());
    let busy = Vec::from_iter(census.queues.iter().filter(|stats| stats.counts.unfinished() > 0));
    let (queues, pager) = paged(visit, &busy)?;
    for stats in queues {
        let Some(queue) = visit.listed_queue(&stats.name)? else { continue };
        let (first, has_more) = first_rows(&queue, MAX_GROUPS_EACH)?;
        rows.extend(first);
        with_more.extend(has_more.then_some(&stats.name));
    }
    let body = html! {
        h1 { "Groups" }
        p.muted { "Up to " (MAX_GROUPS_EACH) " of each queue that has work, beginning with those that are held back." }
        div #groups .card.flush data-live {
            (pager)
            (table(visit, &rows))
            nav.pager aria-label="More" { @for name in with_more { a.button href=(Params::of("queue", name).url("groups")) { "More of " bdi { (name) } } } }
            (pager)
        }
    };
    Ok(Page { title: "Groups".to_owned(), section: "groups", body })
}

fn of_queue(visit: &Visit, queue: &UntypedQueue) -> Result<Page> {
    let (this, first) = (Params::of("queue", queue.name()), visit.params.get("after"));
    let by_name = this.with("by_name", 1);
    let (rows, links) = if visit.params.has("by_name") {
        let mut groups = queue.groups_from(first.unwrap_or_default(), PAGE_ROWS + 2)?;
        groups.retain(|group| !group.name.is_empty());
        let next = groups.drain(groups.len().min(PAGE_ROWS)..).next().map(|group| group.name);
        (rows_of(queue, groups)?, pager(&visit.position(by_name.clone()), next))
    } else {
        let (rows, has_more) = first_rows(queue, PAGE_ROWS)?;
        (
            rows,
            html! {
                @if has_more {
                    nav.pager aria-label="More" {
                        span.muted { "These " (PAGE_ROWS) " are held back or at work." } a.button href=(by_name.url("groups")) { "All, by name" }
                    }
                }
            },
        )
    };
    let name = html! { label { span { "Group" } input name="group" required autocomplete="off"; } };
    let scope = this.with("scope", "group");
    let limits = match visit.params.get("edit") {
        Some(group) => html! {
            h2 { "Limits of " bdi { (group) } }
            p.muted { "An empty field takes the limit that the queue has for each group." }
            (form(visit, "limit", &scope.with("group", group), &group_limit_fields(queue.group_limits(group)?), "Save"))
        },
        None => html! {
            h2 { "Limit a group" }
            p.muted { "An empty field leaves that limit as it is." }
            (form(visit, "limit", &scope, &html! { (name) (group_limit_fields(Limits::new())) }, "Save"))
        },
    };
    let body = html! {
        form.search action="groups" role="search" {
            (hidden_fields(&by_name))
            label { span { "Names from" } input name="after" value=[first] autocomplete="off"; }
            button { "Show" }
        }
        div #groups .card.flush data-live { (links) (table(visit, &rows)) (links) }
        @if visit.may_change() {
            div.columns {
                section #limits .card data-live { (limits) }
                section.card { h2 { "Pause a group" } (form(visit, "pause", &scope, &html! { (name) (blank_field("time", "until resumed")) }, "Pause")) }
            }
        }
    };
    queue_page(visit, queue, &queue.stats()?, &body)
}

/// Those that matter most, in order of their names so that a row keeps its place. Also whether there are others.
fn first_rows(queue: &UntypedQueue, max: usize) -> Result<(Vec<Row>, bool)> {
    // The library lists idle groups that are paused early, and they must not hide one whose jobs wait.
    let mut rows = rows_of(queue, queue.groups(4 * max)?)?;
    let has_more = rows.len() > max;
    rows.sort_by_key(|row| {
        (
            row.group.backlog == 0,
            !row.cause.as_ref().is_some_and(Standstill::needs_action),
            row.cause.is_none(),
        )
    });
    rows.truncate(max);
    rows.sort_by(|a, b| a.group.name.cmp(&b.group.name));
    Ok((rows, has_more))
}

fn rows_of(queue: &UntypedQueue, mut groups: Vec<GroupStatus>) -> Result<Vec<Row>> {
    groups.retain(|group| !group.name.is_empty());
    let causes = if groups.is_empty() { Vec::new() } else { Standstill::of_groups(queue, &groups)? };
    Ok(groups
        .into_iter()
        .zip(causes)
        .map(|(group, cause)| Row { queue: queue.name().to_owned(), group, cause })
        .collect())
}

fn table(visit: &Visit, rows: &[Row]) -> Markup {
    let names_queues = !visit.params.has("queue");
    html! {
        @if rows.is_empty() {
            (empty("No group is at work here", NO_GROUPS))
        } @else {
            table {
                thead { tr { th { "Group" } @if names_queues { th.optional { "Queue" } } th { "Status" } th.num { "Ready" } th.num.optional { "Running" } th.num.optional { "Budget used" } th.num.optional { "Between starts" } th { span.unseen { "Actions" } } } }
                tbody {
                    @for row @ Row { queue, group, .. } in rows {
                        @let this = Params::of("queue", queue).with("group", &group.name);
                        @let fields = this.with("back", visit.here());
                        tr {
                            th.name scope="row" { a href=(this.url("queue")) { bdi { (group.name) } } }
                            @if names_queues { td.optional.name { (queue_link(queue)) } }
                            td.status { (status(row)) }
                            td.num { (format::number(group.backlog)) }
                            td.num.optional { (group.running) @if let Some(max) = group.limits.get_max_running() { " of " (max) } }
                            td.num.optional { @if let Some(budget) = group.limits.get_budget() { (format::number(group.used)) " of " (format::number(budget)) } @else { "–" } }
                            td.num.optional { (group.limits.get_min_interval().map_or("–".to_owned(), format::duration)) }
                            td.num.actions {
                                @if visit.may_change() { a.button href={ (Params::of("queue", queue).with("edit", &group.name).url("groups")) "#limits" } { "Edit" } " " }
                                @if group.paused_until().is_some() { (button(visit, "resume", &fields, "Resume")) } @else { (button(visit, "pause", &fields, "Pause")) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn status(Row { group, cause, .. }: &Row) -> Markup {
    html! {
        @match cause {
            Some(cause) => (badge(cause)),
            None if group.backlog == 0 && group.running == 0 => span.badge { "idle" },
            None => span.badge.completed { "free" },
        }
        @match cause {
            Some(Standstill::HeldUp { by, .. }) => span.muted { " by " (job_link(*by)) },
            Some(Standstill::Paused { until: Some(until), .. }) if *until < SystemTime::now() + NO_END => span.muted.optional { " ends " (moment(*until)) },
            Some(Standstill::Throttled { group: Some(_), at_most, .. }) => span.muted.optional { " for " (format::duration(*at_most)) },
            Some(Standstill::NotDue { job, .. }) => span.muted { " for " (job_link(*job)) },
            _ => {},
        }
    }
}
