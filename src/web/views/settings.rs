use std::time::Duration;

use maud::{Markup, html};
use sledq::Limits;

use super::super::actions::WHEN_FULL;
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
        (stored_field("Attempts", "attempts", Some(settings.max_attempts()), ""))
        (stored_field("First wait", "first_wait", Some(format::exact(settings.backoff().get_first())), ""))
        (stored_field("Doubling up to", "longest_wait", settings.backoff().get_cap().map(format::exact), "no doubling"))
        (stored_field("Lease", "lease", Some(settings.lease()).filter(|&lease| lease < Duration::MAX).map(format::exact), "none"))
    };
    let when_full = WHEN_FULL.iter().find(|(choice, ..)| *choice == settings.when_full());
    let (stats, backlog) = (
        queue.stats()?,
        html! {
            (stored_field("Bytes", "max_bytes", settings.max_bytes(), "no limit"))
            (stored_choice("When it is full", "when_full", when_full.map_or("", |(_, name, _)| name), &WHEN_FULL.map(|(_, name, text)| (name, text))))
            (stored_field("Jobs expire after", "expire_after", settings.expire_after().map(format::exact), "never"))
        },
    );
    let retention = html! {
        @for kind in RETENTIONS {
            @let kept = (kind.get)(&settings);
            fieldset.fields.full {
                legend { (kind.label) }
                (stored_field("Newest jobs", &format!("{}_count", kind.name), kept.get_max_count(), "all"))
                (stored_field("For", &format!("{}_age", kind.name), kept.get_max_age().map(format::exact), "ever"))
                (stored_field("Bytes", &format!("{}_bytes", kind.name), kept.get_max_bytes(), "no limit"))
            }
        }
    };
    let body = html! {
        // That of a queue of `sledq run` is its command line.
        @if visit.shows_payloads() && !settings.description().is_empty() { p { bdi { (settings.description()) } } }
        p.muted { "These are stored and take effect at once. A program that names one when it opens the queue sets it back." }
        div.columns {
            section.card { h2 { "Limits of the queue" } (limits("queue", settings.limits())) }
            section.card { h2 { "Limits of each group" } (limits("each_group", settings.default_group_limits())) }
        }
        section.card {
            h2 { "Backlog" }
            p.muted { "Its ready and scheduled jobs have " (format::number(stats.bytes)) " bytes." }
            (form(visit, "backlog", &this, &backlog, "Save"))
        }
        section.card { h2 { "Retries" } (form(visit, "retries", &this, &retries, "Save")) }
        section.card { h2 { "Which finished jobs are kept" } (form(visit, "retain", &this, &retention, "Save")) }
    };
    Ok(queue_page(visit, &stats, "settings", &body))
}

fn limit_fields(limits: Limits) -> Markup {
    let ordered = limits.get_ordered().map(|ordered| ordered.to_string()).unwrap_or_default();
    html! {
        (stored_field("Running at once", "max_running", limits.get_max_running(), "no limit"))
        (stored_field("Time between starts", "interval", limits.get_min_interval().map(format::exact), "none"))
        (stored_choice("In strict order", "ordered", &ordered, &[("", "not set"), ("true", "yes"), ("false", "no")]))
    }
}

pub fn group_limit_fields(limits: Limits) -> Markup {
    let (cool_down, (least, longest)) = (limits.get_cool_down(), format::rest_bounds(limits.get_cool_down()));
    html! {
        (limit_fields(limits))
        (stored_field("Budget of jobs", "budget", limits.get_budget(), "no limit"))
        (stored_field("Rest, times a job's time", "rest_times", cool_down.map(|cool_down| cool_down.get_times()), "none"))
        (stored_field("Least rest", "least_rest", least.map(format::exact), "none"))
        (stored_field("Longest rest", "longest_rest", longest.map(format::exact), "no limit"))
    }
}
