//! The search that a URL describes, and doing it a slice for each request.

use sledq::{Counts, Filter, Jobs, State, UntypedQueue};

use super::params::Params;
use super::problem::{Problem, Result};
use super::typed;
use super::visit::Visit;

/// The fields that narrow a state down.
pub const CONDITIONS: [&str; 7] =
    ["payload", "error", "error_summary", "group", "batch", "older_than", "newer_than"];
/// A page's own slice is small, so that it comes at once. Its script asks for larger ones.
const FIRST_SLICE_JOBS: u64 = 1000;
const MAX_SLICE_JOBS: u64 = 50_000;

pub struct Search {
    /// `None` for all.
    pub state: Option<State>,
    pub filter: Filter,
    pub has_conditions: bool,
}

impl Search {
    pub fn of(visit: &Visit) -> Result<Self> {
        let params = &visit.params;
        if !visit.shows_payloads()
            && ["payload", "error", "error_summary"].iter().any(|name| params.has(name))
        {
            return Err(Problem::bad_input(
                "Payloads and whole errors are hidden here, so they cannot be searched.",
            ));
        }
        let state = params.parse("state")?;
        let mut filter = state.into_iter().fold(Filter::new().loosely(), Filter::state);
        filter = params.get("payload").into_iter().fold(filter, Filter::payload_contains);
        filter = params.get("error").into_iter().fold(filter, Filter::error_contains);
        filter = params.get("error_summary").into_iter().fold(filter, Filter::error_summary);
        filter = visit.group()?.into_iter().fold(filter, Filter::group);
        filter = params.get("batch").into_iter().fold(filter, Filter::batch);
        filter = params.read("newer_than", typed::duration)?.into_iter().fold(filter, Filter::newer_than);
        filter = filter.older_than(params.read("older_than", typed::duration)?.unwrap_or_default());
        // Unfinished jobs are wanted in the order in which they will run.
        if state.is_some_and(State::is_finished) {
            filter = filter.newest_first();
        }
        Ok(Self { state, filter, has_conditions: CONDITIONS.iter().any(|name| params.has(name)) })
    }

    /// How many jobs it has to look at in all.
    pub fn among(&self, counts: Counts) -> u64 {
        State::ALL
            .iter()
            .filter(|&&state| self.state.is_none_or(|wanted| wanted == state))
            .map(|&state| counts.of(state))
            .sum()
    }

    /// The slice that `params` asks for.
    pub fn slice(&self, queue: &UntypedQueue, params: &Params) -> Result<Jobs> {
        Ok(params
            .parse("after")?
            .into_iter()
            .fold(queue.find(self.filter.clone()), Jobs::after)
            .look_at_most(slice_jobs(params)?))
    }
}

/// How many jobs to look at.
pub fn slice_jobs(params: &Params) -> Result<u64> {
    Ok(params.parse("slice")?.unwrap_or(FIRST_SLICE_JOBS).clamp(1, MAX_SLICE_JOBS))
}

/// With those of the slices before.
pub fn looked_at(params: &Params, jobs: u64) -> Result<u64> {
    Ok(params.parse("looked_at")?.unwrap_or(0_u64).saturating_add(jobs))
}

/// What asks for the slice after `jobs`, with the count of all that were looked at. `None` at the end.
pub fn next_slice(jobs: &Jobs, params: &Params) -> Result<Option<(Params, u64)>> {
    let looked_at = looked_at(params, jobs.looked_at())?;
    Ok(jobs.cursor().map(|place| {
        (params.without(&["slice"]).with("after", place).with("looked_at", looked_at), looked_at)
    }))
}
