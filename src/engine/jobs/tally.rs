//! Counting what the moves do, in the totals, histograms and history, and posting it to listeners.

use std::time::Duration;

use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::leases::AttemptStart;
use crate::model::{EventKind, JobEvent, JobId, Latency, Record, Sample, Timestamp, cut_error};

/// What an event says of an attempt.
#[derive(Default)]
struct Attempt<'a> {
    number: u32,
    duration: Option<Duration>,
    error: Option<&'a str>,
}

/// Adds to the totals and the history. Telling the listeners of each job is left to the caller, which gets
/// the histograms.
#[inline(always)]
pub(super) fn count<'a>(edit: &'a mut QueueEdit, kind: EventKind, jobs: usize) -> &'a mut Latency {
    edit.commit.count(edit.queue.id.space(), kind as u8, jobs as i64);
    let (tally, latency) = activity(edit);
    tally.count(kind, jobs as u64);
    latency
}

/// Counts and tells of a move that neither begins nor ends an attempt.
pub(super) fn event(edit: &mut QueueEdit, kind: EventKind, id: JobId) {
    count(edit, kind, 1);
    tell_of_move(edit, kind, id);
}

/// Counts and tells of a move that ends a job or an attempt. `running` is the job's record, if it has just left that state.
pub(super) fn end(
    edit: &mut QueueEdit,
    kind: EventKind,
    id: JobId,
    running: Option<&Record>,
    error: Option<&str>,
) {
    count(edit, kind, 1);
    if is_logged(kind) || edit.events.has_listeners() {
        let number = running.map_or(0, |record| record.attempts);
        let duration = running.map(|record| edit.now.wall().since(record.updated));
        tell(edit, kind, id, Attempt { number, duration, error });
    }
}

#[inline(always)]
pub(super) fn tell_of_move(edit: &mut QueueEdit, kind: EventKind, id: JobId) {
    if edit.events.has_listeners() {
        tell(edit, kind, id, Attempt::default());
    }
}

#[inline(always)]
pub(super) fn tell_of_claim(edit: &mut QueueEdit, id: JobId) {
    if edit.events.has_listeners() {
        let attempt =
            |start: AttemptStart| Attempt { number: start.number, duration: start.waited(), error: None };
        tell(edit, EventKind::Claimed, id, edit.queue.leases.start_of(id).map(attempt).unwrap_or_default());
    }
}

/// For a job that has just stopped running.
pub(super) fn run(edit: &mut QueueEdit, started: Timestamp) {
    let now = edit.now.wall();
    activity(edit).1.running.record(started, now);
}

#[inline]
fn is_logged(kind: EventKind) -> bool {
    cfg!(feature = "tracing") && matches!(kind, EventKind::Retried | EventKind::Failed | EventKind::LeaseLost)
}

#[inline(never)]
fn tell(edit: &mut QueueEdit, kind: EventKind, id: JobId, attempt: Attempt) {
    let event = || JobEvent {
        kind,
        queue: edit.queue.settings.name.clone(),
        id,
        at: edit.now.wall(),
        attempt: attempt.number,
        duration: attempt.duration,
        error: attempt.error.map(|error| cut_error(error).into()),
    };
    #[cfg(feature = "tracing")]
    if is_logged(kind) {
        edit.events.to_log.push(event());
    }
    edit.events.post(event);
}

#[inline(always)]
fn activity<'a>(edit: &'a mut QueueEdit) -> (&'a mut Sample, &'a mut Latency) {
    edit.events.activity.of(edit.queue.id, &mut edit.queue.activity, || edit.now.wall())
}
