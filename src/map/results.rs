//! Reading the results back in the order of the inputs.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::order::Order;
use crate::model::{Error, Job, JobId, Result, State};
use crate::queue::handle::PersistentQueue;
use crate::queue::listing::Jobs;

/// How far a listing is read for one job.
const MAX_AHEAD_JOBS: usize = 1024;
const MAX_AHEAD_BYTES: usize = 8 << 20;
/// A listing reads a page at once, which does not pay for a shorter row of ids.
const MIN_ROW: u64 = 32;
const MAX_SHOWN_BYTES: usize = 200;
const MAX_NAMED_INPUTS: usize = 10;

/// The results of [`Map::run`](crate::Map::run), in the order of its inputs. They are read from the store as you go, and that stays open meanwhile.
///
/// An input that has failed gives [`Error::InputFailed`], and the others follow.
#[must_use = "it tells which inputs have failed"]
pub struct MapResults<R> {
    queue: PersistentQueue<()>,
    order: Order,
    position: u64,
    /// Jobs complete nearly in the order of their ids, and a listing is far quicker than a lookup for each.
    listing: Option<Jobs>,
    ahead: FxHashMap<JobId, Job>,
    ahead_bytes: usize,
    has_missed: bool,
    result: PhantomData<fn() -> R>,
}

impl<R: DeserializeOwned> MapResults<R> {
    pub(super) fn new(queue: PersistentQueue<()>, order: Order) -> Self {
        let ahead = FxHashMap::default();
        Self {
            queue,
            order,
            position: 0,
            listing: None,
            ahead,
            ahead_bytes: 0,
            has_missed: true,
            result: PhantomData,
        }
    }

    /// All of them, or an error that names the inputs which have failed.
    pub(super) fn into_vec(mut self) -> Result<Vec<R>> {
        let all = self.by_ref().collect();
        let Err(Error::InputFailed { position, input, reason, .. }) = all else { return all };
        let (mut others, mut failed) = (String::new(), 0);
        for result in self {
            let Err(error) = result else { continue };
            let Error::InputFailed { input, .. } = error else { return Err(error) };
            failed += 1;
            if failed < MAX_NAMED_INPUTS {
                others += if failed == 1 { "; so did " } else { ", " };
                others += &input;
            }
        }
        if failed >= MAX_NAMED_INPUTS {
            others += &format!(" and {} more", failed + 1 - MAX_NAMED_INPUTS);
        }
        Err(Error::InputFailed { position, input, reason, others })
    }

    fn read_next(&mut self) -> Result<R> {
        let ((id, row), position) = (self.order.next()?, self.position);
        self.position += 1;
        let job = self.find(id, row)?.ok_or(Error::NoSuchJob { id })?;
        if let Some(result) = job.result()? {
            return Ok(result);
        }
        let reason = job.last_error().filter(|_| job.state() == State::Failed);
        let reason =
            reason.map_or_else(|| format!("its job is {}, and has no result", job.state()), str::to_owned);
        Err(Error::InputFailed { position, input: show_input(&job), reason, others: String::new() })
    }

    /// `row` has the ids that are wanted next.
    fn find(&mut self, id: JobId, row: Range<u64>) -> Result<Option<Job>> {
        if let Some(job) = self.find_listed(id, &row)? {
            self.has_missed = false;
            return Ok(Some(job));
        }
        let job = self.queue.store().job(id)?;
        // One miss may be a job that took long. Two mean that the listing is elsewhere.
        if let Some(job) =
            job.as_ref().filter(|job| job.state() == State::Completed && row.end - row.start >= MIN_ROW)
            && std::mem::replace(&mut self.has_missed, true)
        {
            self.listing = Some(self.queue.jobs(State::Completed).after(job.cursor()));
            (self.ahead, self.ahead_bytes, self.has_missed) = (FxHashMap::default(), 0, false);
        }
        Ok(job)
    }

    fn find_listed(&mut self, id: JobId, row: &Range<u64>) -> Result<Option<Job>> {
        let size = |job: &Job| job.payload_bytes().len() + job.result_bytes().map_or(0, <[u8]>::len);
        if let Some(job) = self.ahead.remove(&id) {
            self.ahead_bytes -= size(&job);
            return Ok(Some(job));
        }
        let Some(listing) = self.listing.as_mut().filter(|_| row.end - row.start >= MIN_ROW) else {
            return Ok(None);
        };
        for _ in self.ahead.len()..MAX_AHEAD_JOBS {
            let Some(job) =
                (self.ahead_bytes < MAX_AHEAD_BYTES).then(|| listing.next()).flatten().transpose()?
            else {
                break;
            };
            if job.id() == id {
                return Ok(Some(job));
            } else if row.contains(&job.id().0) {
                self.ahead_bytes += size(&job);
                self.ahead.insert(job.id(), job);
            }
        }
        Ok(None)
    }
}

/// As JSON, cut short.
fn show_input(job: &Job) -> String {
    let text = job
        .payload::<serde_json::Value>()
        .map_or_else(|_| format!("of job {}", job.id()), |json| json.to_string());
    if text.len() > MAX_SHOWN_BYTES {
        format!("{}…", &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)])
    } else {
        text
    }
}

impl<R: DeserializeOwned> Iterator for MapResults<R> {
    type Item = Result<R>;

    fn next(&mut self) -> Option<Result<R>> {
        (self.order.left > 0).then(|| self.read_next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = usize::try_from(self.order.left);
        (left.unwrap_or(usize::MAX), left.ok())
    }
}

impl<R> fmt::Debug for MapResults<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MapResults").field("left", &self.order.left).finish_non_exhaustive()
    }
}
