use std::time::Duration;

use maud::{Markup, html};
use sledq::Limits;

use super::super::actions::{COMPRESSIONS, ORDERS, WHEN_FULL};
use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::retention::RETENTIONS;
use super::super::visit::Visit;
use super::frame::Page;
use super::parts::{form, stored_choice, stored_field};
use super::queue_head::queue_page;

pub fn page(visit: &Visit) -> Result<Page> {
    let queue = visit.queue()?;
    let (settings, this) = (queue.settings()?, Params::of("queue", queue.name()));
    let limits = |scope, limits| {
        let fields = if scope == "each_group" { group_limit_fields(limits) } else { limit_fields(limits) };
        form(visit, "limit", &this.with("scope", scope), &fields, "Save")
    };
    let retries = html! {
        (stored_field("attempts", Some(settings.max_attempts()), ""))
        (stored_field("first_wait", Some(format::exact(settings.backoff().get_first())), ""))
        (stored_field("longest_wait", settings.backoff().get_cap().map(format::exact), "no doubling"))
        (stored_field("lease", Some(settings.lease()).filter(|&lease| lease < Duration::MAX).map(format::exact), "none"))
        (stored_field("time_limit", settings.time_limit().map(format::exact), "none"))
    };
    let backlog = html! {
        (stored_field("max_bytes", settings.max_bytes().map(format::exact_size), "no limit"))
        (stored_choice("when_full", settings.when_full(), &WHEN_FULL))
        (stored_field("expire_after", settings.expire_after().map(format::exact), "never"))
        (stored_choice("compression", settings.compression(), &COMPRESSIONS))
    };
    let stats = queue.stats()?;
    let retention = html! {
        @for kind in RETENTIONS {
            @let kept = (kind.get)(&settings);
            fieldset.fields.full {
                legend { (kind.label) }
                (stored_field(&format!("{}_count", kind.name), kept.get_max_count(), "all"))
                (stored_field(&format!("{}_age", kind.name), kept.get_max_age().map(format::exact), "ever"))
                (stored_field(&format!("{}_bytes", kind.name), kept.get_max_bytes().map(format::exact_size), "no limit"))
            }
        }
    };
    let body = html! {
        // That of a queue of `sledq run` is its command line.
        @if visit.shows_payloads() && !settings.description().is_empty() { p { bdi { (settings.description()) } } }
        p.muted { "These are stored and take effect at once. A program that names one when it opens the queue sets it back." }
        div.columns {
            section #queue-limits .card data-live { h2 { "Limits of the queue" } (limits("queue", settings.limits())) }
            section #group-limits .card data-live { h2 { "Limits of each group" } (limits("each_group", settings.default_group_limits())) }
        }
        section #backlog .card {
            h2 { "Backlog" }
            p #bytes .muted data-live { "Its ready and scheduled jobs have " (format::number(stats.bytes)) " bytes." }
            div #backlog-form data-live { (form(visit, "backlog", &this, &backlog, "Save")) }
        }
        section #attempts .card data-live { h2 { "Attempts" } (form(visit, "retries", &this, &retries, "Save")) }
        section #retention .card data-live { h2 { "Which finished jobs are kept" } (form(visit, "retain", &this, &retention, "Save")) }
    };
    queue_page(visit, &queue, &stats, &body)
}

fn limit_fields(limits: Limits) -> Markup {
    html! {
        (stored_field("max_running", limits.get_max_running(), "no limit"))
        (stored_field("interval", limits.get_min_interval().map(format::exact), "none"))
        (stored_choice("ordered", limits.get_ordered(), &ORDERS))
    }
}

pub fn group_limit_fields(limits: Limits) -> Markup {
    let (cool_down, (least, longest)) = (limits.get_cool_down(), format::rest_bounds(limits.get_cool_down()));
    html! {
        (limit_fields(limits))
        (stored_field("budget", limits.get_budget(), "no limit"))
        (stored_field("rest_times", cool_down.map(|cool_down| cool_down.get_times()), "none"))
        (stored_field("least_rest", least.map(format::exact), "none"))
        (stored_field("longest_rest", longest.map(format::exact), "no limit"))
    }
}
