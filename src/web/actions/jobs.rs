//! Changing the jobs that are selected, or all that match a search.

use std::collections::HashSet;
use std::time::SystemTime;

use http::StatusCode;
use sledq::{Durability, Filter, Job, JobId, Standstill, State, UntypedQueue};

use super::super::format::{jobs, number};
use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::run_queue::purge_inputs;
use super::super::selection::{CONDITIONS, Search};
use super::super::typed;
use super::super::visit::Visit;
use super::job_change::JobChange;
use super::job_question::{asked_at, count_field, in_named_states, listed_ids, selected};
use super::outcome::Done;

pub fn change(visit: &Visit) -> Result<Done> {
    let (params, change) = (&visit.params, JobChange::of(&visit.params)?);
    let first = params.parse("id")?.map(|id| visit.store().job(id)).transpose()?.flatten();
    let queue = match (params.get("queue"), &first) {
        (Some(name), _) => name.to_owned(),
        (None, Some(job)) => job.queue().to_owned(),
        (None, None) => visit.job()?.queue().to_owned(),
    };
    let changed = match selected(visit, change)? {
        Some(jobs) => change_selected(visit, &jobs, change)?,
        None => change_all(visit, change)?,
    };
    let mut text = match change {
        JobChange::Retry => format!("Retried {} in the queue “{queue}”.", jobs(changed)),
        JobChange::Cancel => format!("Cancelled {} in the queue “{queue}”.", jobs(changed)),
        JobChange::Purge => format!("Purged {} from the queue “{queue}”.", jobs(changed)),
    };
    let counted = State::ALL.iter().map(|&state| Ok(params.parse(&count_field(state))?.unwrap_or(0_u64)));
    let counted = counted.collect::<Result<Vec<_>>>()?.into_iter().fold(0, u64::saturating_add);
    if let skipped @ 1.. = counted.max(params.parse_all::<JobId>("id")?.len() as u64).saturating_sub(changed)
    {
        let blocked =
            first.filter(|job| changed == 0 && change == JobChange::Retry && job.state() == State::Cancelled);
        text += &match blocked.map(|job| Standstill::of_job(visit.store(), &job)).transpose()?.flatten() {
            Some(cause) => format!(" It stays cancelled: {cause}."),
            None => {
                format!(" It skipped {} that had changed, or that this does not apply to.", number(skipped))
            }
        };
    }
    let done = Done::changed(
        "queue",
        params.only(&[&["state"], &CONDITIONS[..]].concat()).with("queue", queue),
        text,
    );
    Ok(done.unchanged_unless(changed > 0))
}

fn change_selected(visit: &Visit, jobs: &[Job], change: JobChange) -> Result<u64> {
    let store = visit.store();
    let apply = |job: &Job| match change {
        JobChange::Retry => store.retry(job.id()),
        JobChange::Cancel => store.cancel(job.id()),
        JobChange::Purge => {
            purge_inputs(&store.existing_untyped_queue(job.queue())?, [Ok(job.clone())].into_iter(), || {
                store.purge(job.id())
            })?
        }
    };
    let (answers, mut changed) = (jobs.iter().map(apply).collect::<sledq::Result<Vec<_>>>()?, 0);
    // A change to one may have done the same to those that wait for it. And a job whose prerequisite has not succeeded is
    // cancelled again at once.
    for (before, was_applied) in jobs.iter().zip(answers) {
        let is_cancelled = store.job(before.id())?.map(|job| job.state() == State::Cancelled);
        changed += u64::from(match change {
            JobChange::Retry if before.state() == State::Cancelled => {
                is_cancelled.map_or(was_applied, |is_cancelled| !is_cancelled)
            }
            JobChange::Cancel => was_applied || is_cancelled == Some(true),
            _ => was_applied,
        });
    }
    Ok(changed)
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
        JobChange::Retry => {
            let cancels = || queue.stats().map(|stats| stats.totals.cancelled);
            let (before, retried) = (cancels()?, matching.retry()?);
            // Those whose prerequisites have not succeeded are cancelled again at once.
            Ok(retried.saturating_sub(if search.state == Some(State::Failed) {
                0
            } else {
                cancels()? - before
            }))
        }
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

pub fn run_now(visit: &Visit) -> Result<Done> {
    let job = visit.job()?;
    let (id, state) = (job.id(), job.state());
    let has_changed = state == State::Scheduled && visit.store().reschedule(id, SystemTime::now())?;
    Ok(Done::changed("job", Params::of("id", id), format!("Made job {id} ready."))
        .or_unless(has_changed, format!("Job {id} is no longer scheduled.")))
}

pub fn set_score(visit: &Visit) -> Result<Done> {
    let (id, score) = (visit.job()?.id(), visit.params.read_required("score", typed::score)?);
    Ok(Done::changed("job", Params::of("id", id), format!("Changed the score of job {id}.")).or_unless(
        visit.store().set_score(id, score)?,
        format!("Job {id} is running or has finished, so its score stays."),
    ))
}
