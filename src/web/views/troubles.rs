//! What needs attention, the gravest first.

use maud::{Markup, html};
use sledq::{Standstill, State, Stats};

use super::super::census::{Census, Trouble};
use super::super::format;
use super::super::params::Params;
use super::super::problem::Result;
use super::super::visit::Visit;
use super::frame::Page;
use super::paging::paged;
use super::parts::{queue_url, state_url};
use super::standstill::remedy;

const ON_THE_OVERVIEW: usize = 5;

pub fn page(visit: &Visit) -> Result<Page> {
    let census = visit.census()?;
    let (troubles, pager) = paged(visit, &census.troubles)?;
    let body =
        html! { div #troubles data-live { (pager) (list(visit, &census, troubles, html! {})?) (pager) } };
    Ok(Page { title: "Needs attention".to_owned(), section: "overview", body })
}

pub fn gravest(visit: &Visit, census: &Census) -> Result<Markup> {
    let (first, others) = census.troubles.split_at(census.troubles.len().min(ON_THE_OVERVIEW));
    let more = html! { @if !others.is_empty() { li.muted { a href="troubles" { "and " (format::number(others.len() as u64)) " more" } } } };
    list(visit, census, first, more)
}

fn list(visit: &Visit, census: &Census, troubles: &[(Trouble, usize)], more: Markup) -> Result<Markup> {
    Ok(html! {
        @if !troubles.is_empty() {
            section.card.troubles {
                h2 { "Needs attention" }
                ul { @for &(trouble, index) in troubles { (describe(visit, trouble, &census.queues[index])?) } (more) }
            }
        } @else if !census.queues.is_empty() {
            p.standstill.good { "No queue needs attention." }
        }
    })
}

fn describe(visit: &Visit, trouble: Trouble, stats: &Stats) -> Result<Markup> {
    let is_still = matches!(trouble, Trouble::HeldUp(_) | Trouble::Idle(_) | Trouble::Paused);
    let queue = if is_still { visit.listed_queue(&stats.name)? } else { None };
    let cause = queue.as_ref().map(Standstill::of_queue).transpose()?.flatten();
    let (text, url) = match (trouble, &cause) {
        (Trouble::HeldUp(id), _) => (
            format!("job {id} has failed, and holds up the ordered jobs behind it"),
            Params::of("id", id).url("job"),
        ),
        (Trouble::Idle(_), Some(cause)) => (cause.to_string(), state_url(stats, State::Ready)),
        (Trouble::Idle(time) | Trouble::Behind(time), _) => {
            (format!("it is {} behind", format::duration(time)), state_url(stats, State::Ready))
        }
        (Trouble::Stuck(time), _) => (
            format!("a job has been running for {}", format::duration(time)),
            state_url(stats, State::Running),
        ),
        (Trouble::Failed(jobs), _) => {
            (format!("{} failed", format::jobs(jobs)), Params::of("queue", &stats.name).url("errors"))
        }
        (Trouble::Paused, _) => {
            (format!("paused, with {} ready", format::jobs(stats.counts.ready)), queue_url(&stats.name))
        }
    };
    let is_mild = matches!(trouble, Trouble::Behind(_) | Trouble::Paused);
    // A paused queue that is held up too has two rows, and each gets its own action.
    let cause =
        cause.filter(|cause| trouble != Trouble::Paused || matches!(cause, Standstill::Paused { .. }));
    Ok(html! {
        li class=(if is_mild { "scheduled" } else { "failed" }) {
            a.plain href=(url) { b { bdi { (stats.name) } } ": " (text) }
            @if let Some(cause) = cause { div.buttons { (remedy(visit, &cause)) } }
        }
    })
}
