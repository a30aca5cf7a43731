//! Changing the jobs that are selected, or all that match a search.

use std::collections::HashSet;
use std::time::SystemTime;

use http::StatusCode;
use sledq::{Durability, Filter, Job, JobId, State, UntypedQueue};

use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::run_queue::purge_inputs;
use super::super::selection::{CONDITIONS, Search};
use super::super::visit::Visit;
use super::Destination;
use super::job_change::JobChange;
use super::job_question::{asked_at, count_field, in_named_states, listed_ids, selected};

pub fn change(visit: &Visit) -> Result<Destination> {
    let (params, change) = (&visit.params, JobChange::of(&visit.params)?);
    let changed = match selected(visit, change)? {
        Some(jobs) => {
            jobs.into_iter().map(|job| change_one(visit, job, change).map(u64::from)).sum::<Result<_>>()?
        }
        None => change_all(visit, change)?,
    };
    Ok(match params.has("stay") {
        true => ("job", params.only(&["id"]).with("n", changed)),
        false => ("queue", params.only(&[&["queue", "state"], &CONDITIONS[..]].concat()).with("n", changed)),
    })
}

fn change_one(visit: &Visit, job: Job, change: JobChange) -> Result<bool> {
    let (store, id) = (visit.store(), job.id());
    Ok(match change {
        JobChange::Retry => store.retry(id),
        JobChange::Cancel => store.cancel(id),
        JobChange::Purge => {
            purge_inputs(&store.existing_untyped_queue(job.queue())?, [Ok(job)].into_iter(), || {
                store.purge(id)
            })?
        }
    }?)
}

fn change_all(visit: &Visit, change: JobChange) -> Result<u64> {
    let (params, queue, search) = (&visit.params, visit.queue()?, Search::of(visit)?);
    let time = asked_at(params)?.unwrap_or_else(|| queue.all_jobs().time());
    if let Some(ids) = listed_ids(params)?.filter(|_| change == JobChange::Cancel) {
        return cancel_listed(&queue, in_named_states(&search, change).as_of(time), &ids);
    }
    let filter = search.filter.as_of(time);
    // A job that was overdue at the count becomes ready as of the time when it was due.
    if search.state == Some(State::Ready)
        && let Some(confirmed) = params.parse::<usize>(&count_field(State::Ready))?
        && queue.find(filter.clone()).nth(confirmed).is_some()
    {
        let advice =
            "More jobs are ready now than were counted, so nothing was changed. Go back and ask again.";
        return Err(Problem::new(StatusCode::CONFLICT, advice));
    }
    let mut matching = queue.find(filter.clone());
    Ok(match change {
        JobChange::Retry => matching.retry(),
        JobChange::Cancel => matching.cancel(),
        JobChange::Purge => purge_inputs(&queue, queue.find(filter), || matching.purge())?,
    }?)
}

/// Those that still match `unmoved` are cancelled in bulk, and the rest one by one, wherever they are by now.
fn cancel_listed(queue: &UntypedQueue, unmoved: Filter, ids: &[JobId]) -> Result<u64> {
    let queue = queue.with_durability(Durability::ProcessCrash);
    let (store, mut left) = (queue.store(), HashSet::<JobId>::from_iter(ids.iter().copied()));
    let are_all_listed = queue.find(unmoved.clone()).all(|job| job.is_ok_and(|job| left.contains(&job.id())));
    let mut cancelled = if are_all_listed { queue.find(unmoved).cancel()? } else { 0 };
    for job in queue.find(Filter::new().state(State::Cancelled).newest_first()).take(ids.len()) {
        left.remove(&job?.id());
    }
    for id in left {
        cancelled += u64::from(store.cancel(id)?);
    }
    Ok(store.sync().map(|()| cancelled)?)
}

pub fn run_now(visit: &Visit) -> Result<Destination> {
    let id = visit.job()?.id();
    Ok(("job", Params::of("id", id).with("n", u8::from(visit.store().reschedule(id, SystemTime::now())?))))
}

pub fn set_score(visit: &Visit) -> Result<Destination> {
    let (id, score) = (visit.job()?.id(), visit.params.parse_required("score")?);
    Ok(("job", Params::of("id", id).with("n", u8::from(visit.store().set_score(id, score)?))))
}
