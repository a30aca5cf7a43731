//! Changing the jobs that are selected, or all that match a search.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sledq::{JobId, State};

use super::super::format::jobs;
use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::run_queue::purge_inputs;
use super::super::selection::{CONDITIONS, Search, next_slice};
use super::super::visit::Visit;
use super::{Destination, Question};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JobChange {
    Retry,
    Cancel,
    Purge,
}

impl JobChange {
    pub const ALL: [Self; 3] = [Self::Retry, Self::Cancel, Self::Purge];

    pub fn name(self) -> &'static str {
        ["retry", "cancel", "purge"][self as usize]
    }

    pub fn verb(self) -> &'static str {
        ["Retry", "Cancel", "Purge"][self as usize]
    }

    pub fn applies_to(self, state: State) -> bool {
        match self {
            Self::Retry => matches!(state, State::Failed | State::Cancelled),
            Self::Cancel => !state.is_finished(),
            Self::Purge => state != State::Running,
        }
    }

    fn of(params: &Params) -> Result<Self> {
        Self::ALL
            .into_iter()
            .find(|change| params.get("do") == Some(change.name()))
            .ok_or(Problem::bad_input("There is no such action."))
    }
}

/// Those that `change` applies to, and that are still in the state whose list they were picked from.
/// `None` for all that match. Selecting nothing must never mean that.
fn selected(visit: &Visit, change: JobChange) -> Result<Option<Vec<JobId>>> {
    let (ids, listed) = (visit.params.parse_all("id")?, visit.params.parse::<State>("state")?);
    if visit.params.has("all") {
        return Ok(None);
    } else if ids.is_empty() {
        return Err(Problem::bad_input("Select some jobs first."));
    }
    let fits = |state| change.applies_to(state) && listed.is_none_or(|listed| listed == state);
    let jobs = ids
        .into_iter()
        .filter_map(|id| visit.store().job(id).transpose())
        .collect::<sledq::Result<Vec<_>>>()?;
    Ok(Some(jobs.iter().filter(|job| fits(job.state())).map(sledq::Job::id).collect()))
}

/// It leaves out the jobs that entered their state after the question was first put, which its number does not count.
fn search(visit: &Visit) -> Result<Search> {
    let asked_at = visit.params.parse("asked_at")?.map(Duration::from_micros);
    Search::of(visit, asked_at.map_or(Duration::ZERO, |asked_at| since_1970().saturating_sub(asked_at)))
}

fn since_1970() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn ask(visit: &Visit) -> Result<Option<Question>> {
    let (params, change) = (&visit.params, JobChange::of(&visit.params)?);
    let consequence = match change {
        JobChange::Retry => "They become ready, with all their attempts.",
        JobChange::Cancel => {
            "Running ones go on, but their outcome is not stored. Jobs that need them to succeed are cancelled too. A retry brings all back."
        }
        JobChange::Purge => {
            "They are removed for good, and jobs that need them to succeed are cancelled. This cannot be undone."
        }
    };
    let question = |number| {
        Question::new(visit, format!("{} {}?", change.verb(), jobs(number)), consequence, change.verb())
    };
    if change == JobChange::Retry && !params.has("all") {
        return Ok(None);
    } else if let Some(ids) = selected(visit, change)? {
        return Ok(Some(question(ids.len() as u64)));
    }
    let form = if params.has("asked_at") {
        params.clone()
    } else {
        params.with("asked_at", since_1970().as_micros())
    };
    let (queue, search) = (visit.queue()?, search(visit)?);
    let counts = queue.stats()?.counts;
    if !search.has_conditions {
        let states = State::ALL
            .iter()
            .filter(|&&state| change.applies_to(state) && search.state.is_none_or(|wanted| wanted == state));
        return Ok(Some(Question { form, ..question(states.map(|&state| counts.of(state)).sum()) }));
    }
    let (mut slice, mut found) = (search.slice(&queue, params)?, params.parse("found")?.unwrap_or(0_u64));
    for job in &mut slice {
        found = found.saturating_add(change.applies_to(job?.state()).into());
    }
    let counting = next_slice(&slice, &form.with("found", found))?
        .map(|(next, looked_at)| (next, looked_at, search.among(counts)));
    Ok(Some(Question {
        form: form.without(&["after", "looked_at", "found", "slice"]),
        counting,
        ..question(found)
    }))
}

pub fn change(visit: &Visit) -> Result<Destination> {
    let (params, store, change) = (&visit.params, visit.store(), JobChange::of(&visit.params)?);
    let changed = match selected(visit, change)? {
        Some(ids) => {
            let change = |id| match change {
                JobChange::Retry => store.retry(id),
                JobChange::Cancel => store.cancel(id),
                JobChange::Purge => match store.job(id)? {
                    Some(job) => purge_inputs(
                        &store.existing_untyped_queue(job.queue())?,
                        [Ok(job)].into_iter(),
                        || store.purge(id),
                    )?,
                    None => Ok(false),
                },
            };
            ids.into_iter().map(|id| change(id).map(u64::from)).sum()
        }
        None => {
            let (queue, filter) = (visit.queue()?, search(visit)?.filter);
            let mut matching = queue.find(filter.clone());
            match change {
                JobChange::Retry => matching.retry(),
                JobChange::Cancel => matching.cancel(),
                JobChange::Purge => purge_inputs(&queue, queue.find(filter), || matching.purge())?,
            }
        }
    }?;
    Ok(match params.has("stay") {
        true => ("job", params.only(&["id"]).with("n", changed)),
        false => ("queue", params.only(&[&["queue", "state"], &CONDITIONS[..]].concat()).with("n", changed)),
    })
}

pub fn run_now(visit: &Visit) -> Result<Destination> {
    let id = visit.job()?.id();
    Ok(("job", Params::of("id", id).with("n", u8::from(visit.store().reschedule(id, SystemTime::now())?))))
}

pub fn set_score(visit: &Visit) -> Result<Destination> {
    let (id, score) = (visit.job()?.id(), visit.params.parse_required("score")?);
    Ok(("job", Params::of("id", id).with("n", u8::from(visit.store().set_score(id, score)?))))
}
