use std::sync::Arc;

use sledq::{AnyPayload, Job, JobId, Store, UntypedQueue};

use super::Dashboard;
use super::census::Census;
use super::params::Params;
use super::problem::{Problem, Result};

/// One request that was let in.
pub struct Visit<'a> {
    pub dashboard: &'a Dashboard,
    pub params: Params,
}

impl Visit<'_> {
    pub fn store(&self) -> &Store {
        &self.dashboard.store
    }

    pub fn census(&self) -> Result<Arc<Census>> {
        Ok(self.dashboard.census.get(self.store())?)
    }

    /// Only to leave out controls. It is the guard that refuses changes.
    pub fn may_change(&self) -> bool {
        !self.dashboard.guard.is_read_only
    }

    pub fn shows_payloads(&self) -> bool {
        !self.dashboard.hides_payloads
    }

    /// `None` if payloads are hidden.
    pub fn reveal(&self, payload: &AnyPayload) -> Option<String> {
        self.shows_payloads().then(|| payload.to_string())
    }

    pub fn queue(&self) -> Result<UntypedQueue> {
        Ok(self.store().existing_untyped_queue(self.params.require("queue")?)?)
    }

    pub fn job(&self) -> Result<Job> {
        let id: JobId = self.params.parse_required("id")?;
        self.store().job(id)?.ok_or_else(|| {
            Problem::missing(format_args!("There is no job {id}. It was popped, purged or never pushed, or is past its queue's retention."))
        })
    }

    /// Below its first line, a command's error has the end of its output. And what an error quotes is often input.
    pub fn reveal_error(&self, error: &str) -> String {
        if self.shows_payloads() {
            return error.to_owned();
        }
        let line = error.lines().next().unwrap_or_default();
        line.split_once(['"', '`']).map_or(line.to_owned(), |(start, _)| format!("{start}…"))
    }
}
