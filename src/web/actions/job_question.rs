//! Counting the jobs that a change would touch. The question's form then names them, so that the answer touches
//! no others: by their ids, or by the time of the count in `asked_at`.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sledq::{Filter, Job, JobId, State, UntypedQueue};

use super::super::format::jobs;
use super::super::params::Params;
use super::super::problem::{Problem, Result};
use super::super::selection::{Search, next_slice};
use super::super::visit::Visit;
use super::job_change::JobChange;
use super::outcome::Question;

/// The most jobs whose ids a form carries.
const MAX_LISTED: u64 = 50_000;

type CountByState = BTreeMap<State, u64>;

/// The ticked jobs that `change` applies to. `None` for all that match. Selecting nothing must never mean that.
pub fn selected(visit: &Visit, change: JobChange) -> Result<Option<Vec<Job>>> {
    let (ids, listed) = (visit.params.parse_all("id")?, visit.params.parse::<State>("state")?);
    if visit.params.has("all") {
        return Ok(None);
    } else if ids.is_empty() {
        return Err(Problem::bad_input("Select some jobs first."));
    }
    let asked_at = asked_at(&visit.params)?;
    let has_stayed = |job: &Job| {
        listed.is_none_or(|listed| listed == job.state()) && asked_at.is_none_or(|time| job.updated() <= time)
    };
    let mut jobs = ids
        .into_iter()
        .filter_map(|id| visit.store().job(id).transpose())
        .collect::<sledq::Result<Vec<_>>>()?;
    // A job that is retrying moves all the time, and is to be cancelled wherever it is.
    jobs.retain(|job| change.applies_to(job.state()) && (change == JobChange::Cancel || has_stayed(job)));
    Ok(Some(jobs))
}

pub fn asked_at(params: &Params) -> Result<Option<SystemTime>> {
    Ok(params.parse("asked_at")?.map(|nanos| UNIX_EPOCH + Duration::from_nanos(nanos)))
}

fn with_asked_at(params: &Params, time: SystemTime) -> Params {
    params.with("asked_at", time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos())
}

pub fn count_field(state: State) -> String {
    format!("found_{state}")
}

/// The states that are searched, of those that `change` applies to.
fn states(search: &Search, change: JobChange) -> impl Iterator<Item = State> {
    State::ALL
        .iter()
        .copied()
        .filter(move |&state| change.applies_to(state) && search.state.is_none_or(|wanted| wanted == state))
}

/// With its states named, it matches no job that has changed since the time of [`Filter::as_of`].
pub fn in_named_states(search: &Search, change: JobChange) -> Filter {
    states(search, change).fold(search.filter.clone(), Filter::state)
}

pub fn ask(visit: &Visit) -> Result<Option<Question>> {
    let (params, change) = (&visit.params, JobChange::of(&visit.params)?);
    if change == JobChange::Retry && !params.has("all") {
        return Ok(None);
    }
    let Some(jobs) = selected(visit, change)? else { return ask_about_all(visit, change).map(Some) };
    let form = jobs.iter().fold(params.without(&["id"]), |form, job| form.adding("id", job.id()));
    let form = with_asked_at(&form, jobs.iter().map(Job::updated).max().unwrap_or(UNIX_EPOCH));
    Ok(Some(question(change, count(jobs.iter().map(Job::state)), form)))
}

fn ask_about_all(visit: &Visit, change: JobChange) -> Result<Question> {
    let (queue, search) = (visit.queue()?, Search::of(visit)?);
    let time = asked_at(&visit.params)?.unwrap_or_else(|| queue.all_jobs().time());
    let (form, counts) = (with_asked_at(&visit.params, time), queue.stats()?.counts);
    let in_states = CountByState::from_iter(states(&search, change).map(|state| (state, counts.of(state))));
    let (among, filter) = (in_states.values().sum(), in_named_states(&search, change));
    if change == JobChange::Cancel && among <= MAX_LISTED && !form.has("after") {
        let listed = list(&queue, &filter)?;
        return Ok(question(
            change,
            count(listed.values().copied()),
            form.with("listed", write_ids(listed.into_keys())),
        ));
    } else if !search.has_conditions {
        return Ok(question(change, in_states, form));
    }
    let mut slice = Search { filter: filter.as_of(time), ..search }.slice(&queue, &form)?;
    let mut found = count(slice.by_ref().map(|job| Ok(job?.state())).collect::<Result<Vec<_>>>()?);
    for state in in_states.into_keys() {
        let count = found.entry(state).or_default();
        *count = count.saturating_add(form.parse(&count_field(state))?.unwrap_or(0));
    }
    let question = question(change, found, form);
    let counting = next_slice(&slice, &question.form)?.map(|(next, looked_at)| (next, looked_at, among));
    Ok(Question { form: question.form.without(&["after", "looked_at", "slice"]), counting, ..question })
}

/// A listing can miss a job that moves meanwhile, so there are two.
fn list(queue: &UntypedQueue, filter: &Filter) -> Result<BTreeMap<JobId, State>> {
    let mut listed = BTreeMap::new();
    for job in queue.find(filter.clone()).chain(queue.find(filter.clone())) {
        let job = job?;
        if !job.state().is_finished() && (listed.len() as u64) < MAX_LISTED {
            listed.insert(job.id(), job.state());
        }
    }
    Ok(listed)
}

fn count(states: impl IntoIterator<Item = State>) -> CountByState {
    let mut counts = CountByState::new();
    states.into_iter().for_each(|state| *counts.entry(state).or_default() += 1);
    counts
}

fn question(change: JobChange, found: CountByState, form: Params) -> Question {
    let sum = |is_wanted: fn(State) -> bool| {
        found
            .iter()
            .filter(|(state, _)| is_wanted(**state))
            .fold(0_u64, |sum, (_, &count)| sum.saturating_add(count))
    };
    let consequence = match change {
        JobChange::Retry => {
            "They become ready, with all their attempts. One whose prerequisite has not succeeded stays cancelled."
        }
        JobChange::Cancel => {
            "Running ones go on, but their outcome is not stored. Jobs that need them to succeed are cancelled too. A retry brings all back."
        }
        JobChange::Purge => {
            "They are removed for good, and jobs that need them to succeed are cancelled. This cannot be undone."
        }
    };
    let unfinished = sum(|state| !state.is_finished());
    let warning = (change == JobChange::Purge && unfinished > 0).then(|| {
        format!(
            "{} among them {} not finished, and will never run.",
            jobs(unfinished),
            if unfinished == 1 { "has" } else { "have" }
        )
    });
    let is_unlisted = change == JobChange::Cancel && form.has("all") && !form.has("listed");
    let warning = warning.or((is_unlisted && narrows(&form)).then(|| {
        "They are too many to be named one by one, so a job that starts or is retried before you answer is skipped.".to_owned()
    }));
    Question {
        text: format!("{} {}", change.verb(), jobs(sum(|_| true))),
        consequence,
        form: found.iter().fold(form, |form, (&state, count)| form.with(&count_field(state), count)),
        counting: None,
        by_state: found.into_iter().filter(|(_, count)| *count > 0).collect(),
        warning,
    }
}

/// Whether the search asks for something that changes when a job runs.
fn narrows(form: &Params) -> bool {
    ["state", "error", "error_summary", "older_than", "newer_than"].iter().any(|name| form.has(name))
}

/// As ranges, such as `1-200.305`. The ids rise.
fn write_ids(ids: impl Iterator<Item = JobId>) -> String {
    let ids = Vec::from_iter(ids.map(u64::from));
    let ranges = ids.chunk_by(|id, next| id + 1 == *next).map(|range| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range[0].to_string(),
    });
    // An empty field would count as absent.
    format!(".{}", Vec::from_iter(ranges).join("."))
}

/// `None` if the form names the jobs only by the time of their count.
pub fn listed_ids(params: &Params) -> Result<Option<Vec<JobId>>> {
    let read = |text: &str| {
        let mut ids = Vec::new();
        for range in text.split('.').filter(|range| !range.is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            for id in (first.parse::<u64>().ok()?..=last.parse().ok()?).take(MAX_LISTED as usize - ids.len())
            {
                ids.push(id.to_string().parse().ok()?);
            }
        }
        Some(ids)
    };
    params
        .get("listed")
        .map(|text| {
            read(text).ok_or(Problem::bad_input("The list of jobs is damaged. Go back and ask again."))
        })
        .transpose()
}
