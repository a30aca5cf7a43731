use std::sync::Arc;

use sledq::{AnyPayload, Error, Job, Store, UntypedQueue};

use super::census::Census;
use super::params::Params;
use super::position::Position;
use super::problem::{Problem, Result};
use super::{Dashboard, format, notice, typed};

/// One request that was let in.
pub struct Visit<'a> {
    pub dashboard: &'a Dashboard,
    pub page: &'static str,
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

    /// For a queue of the census, which may have been deleted since.
    pub fn listed_queue(&self, name: &str) -> Result<Option<UntypedQueue>> {
        match self.store().existing_untyped_queue(name) {
            Err(Error::NoSuchQueue { .. }) => Ok(None),
            queue => Ok(Some(queue?)),
        }
    }

    /// The field `group`. Spaces around it are a slip, unless the queue has a group of just that name.
    pub fn group(&self) -> Result<Option<&str>> {
        let Some(typed) = self.params.get("group").filter(|typed| *typed != typed.trim()) else {
            return Ok(self.params.get("group"));
        };
        let exists = self.queue()?.groups_from(typed, 1)?.first().is_some_and(|group| group.name == typed);
        Ok(if exists { Some(typed) } else { Some(typed.trim()).filter(|name| !name.is_empty()) })
    }

    /// The address of this page, for a form's field `back`.
    pub fn here(&self) -> String {
        self.params.without(&notice::FIELDS).url(self.page)
    }

    /// The page that the form's field `back` names. It can lead nowhere else.
    pub fn back(&self) -> Option<(&str, Params)> {
        let url = self.params.get("back")?;
        let (page, query) = url.split_once('?').unwrap_or((url, ""));
        let params = Params::of_form(query.as_bytes()).ok()?;
        (!page.is_empty() && page.bytes().all(|byte| byte.is_ascii_lowercase())).then_some((page, params))
    }

    /// In the list that these fields describe.
    pub fn position(&self, list: Params) -> Position {
        self.dashboard.trail.position(&self.dashboard.guard, &self.params, self.page, list)
    }

    pub fn job(&self) -> Result<Job> {
        let id = self.params.read_required("id", typed::job_id)?;
        self.store().job(id)?.ok_or_else(|| {
            Problem::missing(format_args!("There is no job {id}. It was popped, purged or never pushed, or is past its queue's retention."))
        })
    }

    /// Below its first line, a command's error has the end of its output. And what an error quotes is often input.
    pub fn reveal_error(&self, error: &str) -> String {
        let error = format::without_colours(error);
        if self.shows_payloads() {
            return error;
        }
        let line = error.split(['\n', '\r']).next().unwrap_or_default();
        line.split_once(['"', '`']).map_or(line.to_owned(), |(start, _)| format!("{start}…"))
    }
}
