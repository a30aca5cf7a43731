//! Which groups, such as hosts or tenants, are held back, and why.

use maud::{Markup, html};
use sledq::{GroupStatus, Limits, UntypedQueue};

use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{blank_field, button, empty, form, job_link, moment, paged, queue_link};
use super::queue_head::queue_page;
use super::settings::group_limit_fields;

const MAX_GROUPS: usize = 200;
/// On the page of all queues.
const MAX_GROUPS_EACH: usize = 10;
/// A pause that ends later than this is meant to last until it is resumed.
const NO_END: std::time::Duration = std::time::Duration::from_secs(50 * 365 * 86_400);
const NO_GROUPS: &str = "Jobs that are pushed with a group, such as a host or a tenant, take turns. A group is listed while it has work or limits.";

pub fn page(visit: &Visit) -> Result<Page> {
    if visit.params.has("queue") {
        return of_queue(visit, &visit.queue()?);
    }
    let (census, mut groups) = (visit.census()?, Vec::new());
    let busy = Vec::from_iter(census.queues.iter().filter(|stats| stats.counts.unfinished() > 0));
    let (queues, pager) = paged(visit, "groups", &busy)?;
    for stats in queues {
        groups.extend(named_groups(&visit.store().existing_untyped_queue(&stats.name)?, MAX_GROUPS_EACH)?);
    }
    let body = html! {
        h1 { "Groups" }
        p.muted { "Up to " (MAX_GROUPS_EACH) " of each queue that has work. A queue's own page has more, and their limits." }
        div #groups .card.flush data-live { (table(visit, &groups)) (pager) }
    };
    Ok(Page { title: "Groups".to_owned(), section: "groups", body })
}

fn of_queue(visit: &Visit, queue: &UntypedQueue) -> Result<Page> {
    let (groups, this) = (named_groups(queue, MAX_GROUPS)?, Params::of("queue", queue.name()));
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
        div #groups .card.flush data-live {
            (table(visit, &groups))
            @if groups.len() + 1 >= MAX_GROUPS { nav.pager { span.muted { "These are the first, beginning with those that have limits or are running." } } }
        }
        @if visit.may_change() {
            div.columns {
                section #limits .card { (limits) }
                section.card { h2 { "Pause a group" } (form(visit, "pause", &this, &html! { (name) (blank_field("For", "time", "until resumed")) }, "Pause")) }
            }
        }
    };
    Ok(queue_page(visit, &queue.stats()?, "groups", &body))
}

/// Each with the name of its queue.
fn named_groups(queue: &UntypedQueue, max: usize) -> Result<Vec<(String, GroupStatus)>> {
    let mut groups = queue.groups(max)?;
    groups.retain(|group| !group.name.is_empty());
    groups.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(groups.into_iter().map(|group| (queue.name().to_owned(), group)).collect())
}

fn table(visit: &Visit, groups: &[(String, GroupStatus)]) -> Markup {
    html! {
        @if groups.is_empty() {
            (empty("No group is at work", NO_GROUPS))
        } @else {
            table {
                thead { tr { th { "Group" } th.optional { "Queue" } th { "Status" } th.num.optional { "Ready" } th.num.optional { "Running" } th.num.optional { "Budget used" } th.num.optional { "Between starts" } th { span.unseen { "Actions" } } } }
                tbody {
                    @for (queue, group) in groups {
                        @let this = Params::of("queue", queue).with("group", &group.name);
                        @let fields = if visit.params.has("queue") { this.clone() } else { this.with("from", visit.params.get("from").unwrap_or("0")) };
                        tr {
                            th.name scope="row" { a href=(this.url("queue")) { bdi { (group.name) } } }
                            td.optional.name { (queue_link(queue)) }
                            td { (status(group)) }
                            td.num.optional { (group.backlog) }
                            td.num.optional { (group.running) @if let Some(max) = group.limits.get_max_running() { " of " (max) } }
                            td.num.optional { @if let Some(budget) = group.limits.get_budget() { (group.used) " of " (budget) } @else { "–" } }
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

fn status(group: &GroupStatus) -> Markup {
    html! {
        @if let Some(id) = group.held_up_by {
            span.badge.failed { "held up" } span.muted { " by " (job_link(id)) }
        } @else if let Some(until) = group.paused_until() {
            span.badge.failed { "paused" }
            @if until < std::time::SystemTime::now() + NO_END { span.muted.optional { " ends " (moment(until)) } }
        } @else if group.is_spent() {
            span.badge.scheduled { "budget spent" }
        } @else if group.limits.get_max_running().is_some_and(|max| group.running >= max)
            || group.limits.get_ordered() == Some(true) && group.running > 0 {
            span.badge.scheduled { "at its limit" }
        } @else if let Some(time) = group.throttled_for {
            span.badge.scheduled { "throttled" } span.muted.optional { " for " (format::duration(time)) }
        } @else {
            span.badge.completed { "free" }
        }
    }
}
