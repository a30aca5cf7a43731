//! Counting what the moves do, in the totals, histograms and history, and posting it to listeners.

use std::time::Duration;

use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::leases::AttemptStart;
use crate::model::{EventKind, JobEvent, JobId, Latency, Now, Record, Sample, Timing, cut_error};

/// What an event says of an attempt.
#[derive(Default)]
struct Attempt<'a> {
    number: u32,
    duration: Option<Duration>,
    error: Option<&'a str>,
}

/// For a move that neither begins nor ends an attempt.
#[inline]
pub(super) fn event(edit: &mut QueueEdit, kind: EventKind, id: JobId) {
    post(edit, kind, id, |_| Attempt::default());
}

#[inline]
pub(super) fn claim(edit: &mut QueueEdit, id: JobId, start: Option<AttemptStart>) {
    let attempt = |start: AttemptStart| Attempt { number: start.number, duration: start.waited, error: None };
    post(edit, EventKind::Claimed, id, |_| start.map(attempt).unwrap_or_default());
}

/// `running` is the job's record, if it has just left that state.
#[inline]
pub(super) fn end(
    edit: &mut QueueEdit,
    kind: EventKind,
    id: JobId,
    running: Option<&Record>,
    error: Option<&str>,
) {
    post(edit, kind, id, |now| Attempt {
        number: running.map_or(0, |record| record.attempts),
        duration: running.map(|record| now.wall().since(record.updated)),
        error,
    });
}

/// Returns how long the ready job with this record has waited.
#[inline]
pub(super) fn wait(edit: &mut QueueEdit, record: &Record) -> Duration {
    let total = edit.now.wall().since(record.updated);
    let (tally, latency) = activity(edit);
    tally.waiting.add(Timing { count: 1, total });
    latency.waiting.record(total);
    total
}

/// For the record of a job that has just stopped running.
#[inline]
pub(super) fn run(edit: &mut QueueEdit, record: &Record) {
    let total = edit.now.wall().since(record.updated);
    let (tally, latency) = activity(edit);
    tally.running.add(Timing { count: 1, total });
    latency.running.record(total);
}

/// What is said of the attempt is worked out only if somebody listens.
#[inline(always)]
fn post<'a>(edit: &mut QueueEdit, kind: EventKind, id: JobId, attempt: impl FnOnce(&Now) -> Attempt<'a>) {
    edit.commit.count(edit.queue.id.space(), kind as u8, 1);
    activity(edit).0.count(kind);
    if is_logged(kind) || edit.events.has_listeners() {
        tell(edit, kind, id, attempt(edit.now));
    }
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
