//! Starting ready jobs, in rows. Their entries only get a stamp. What a job has besides, such as a key or a batch, is seen
//! to afterwards, and costs the others nothing.

use super::taken::Taken;
use super::{moves, tally};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::leases::{AttemptStart, Lease, Suspicion};
use crate::engine::state::queue::QueueState;
use crate::engine::state::record_layout::{parse_record_inlined, to_running, unreadable_record};
use crate::model::{
    Details, Encoded, EventKind, Holder, JobId, LeaseToken, PayloadId, QueueSettings, Record, Result,
    SessionId, State, TakeMode, TakenJob, Tick, lend_time_limit,
};
use crate::storage::{Head, Key, MAX_INLINE_BYTES};

/// Room is made at once for a batch of up to this many.
const RESERVED_JOBS: usize = 4096;

/// How many jobs a row may have, and how many bytes of payloads its call.
#[derive(Clone, Copy)]
pub(super) struct RowLimit {
    pub jobs: usize,
    pub bytes: usize,
}

impl RowLimit {
    pub const ONE: Self = Self { jobs: 1, bytes: 0 };
}

/// Starts the ready job at `first`, and as many as may follow it. Returns false if the commit must end first.
pub(super) fn start_row(
    edit: &mut QueueEdit,
    first: Key,
    limit: RowLimit,
    mode: TakeMode,
    taken: &mut Taken,
) -> Result<bool> {
    let (now, expiry, session) = (edit.now.wall(), first_expiry(edit, mode), edit.caller.session);
    let (max, earlier) = (limit.jobs.min(edit.queue.longest_row()), taken.jobs.len());
    if max > 1 {
        taken.jobs.reserve(
            max.min(edit.queue.count(edit.commit.trees(), TreeKind::Ready) as usize).min(RESERVED_JOBS),
        );
    }
    let QueueState { id: queue, activity, leases, shapes, settings, expiries, .. } = edit.queue;
    let waiting = &mut edit.events.activity.of(*queue, activity, || now).1.waiting;
    let (mut is_alone, mut has_blob) = (false, false);
    let started = edit.commit.move_row(
        queue.tree(TreeKind::Ready),
        first,
        max,
        Some(to_running(now)),
        #[inline(always)]
        |key, value| {
            let Some(mut record) = parse_record_inlined(value.head()) else { return false };
            let payload = value.inline_body(MAX_INLINE_BYTES);
            let needs_more = payload.is_none() || record.details.get().is_some_and(starts_alone);
            let is_too_much =
                || taken.bytes + payload.as_ref().map_or(0, |payload| payload.len()) > limit.bytes;
            let has_expired = || {
                expiries.are_in_use
                    && record.expiry(settings.expire_after).is_some_and(|expiry| expiry <= now)
            };
            if key.id != first.id && (is_alone || needs_more || is_too_much() || has_expired()) {
                return false;
            }
            (is_alone, has_blob) = (needs_more, payload.is_none());
            let (id, ready_since) = (JobId(key.id), std::mem::replace(&mut record.updated, now));
            record.attempts = record.attempts.saturating_add(1);
            waiting.record(ready_since, now);
            let (number, suspicion) = (leases.next_number(), suspicion(settings, &record, record.attempts));
            let start = AttemptStart { at: now, number: record.attempts, ready_since };
            leases.grant(id, Lease { number, session, mode, expiry, lane: key.lane, suspicion, start });
            let encoding = shapes.encoding(record.shape, settings);
            taken.push(TakenJob {
                token: LeaseToken { queue: *queue, id, lease: number },
                max_attempts: record.details.max_attempts.unwrap_or(settings.max_attempts),
                record,
                payload: Encoded { bytes: payload.unwrap_or_default(), encoding },
            });
            true
        },
    )?;
    if started == 0 {
        return end_or_refuse(edit, first).map(|()| false);
    }
    note_start(edit, first, true);
    if edit.queue.groups.as_ref().is_some_and(|groups| groups.has_budgets) {
        charge(edit, first, &mut taken.jobs[earlier].record)?;
    }
    let counts_now = matches!(mode, TakeMode::Lease | TakeMode::UntilSettled | TakeMode::Blameless);
    if counts_now {
        tally::count(edit, EventKind::Claimed, started);
    }
    // Without a session, a holder is only stored so that the next open knows to give the attempt back.
    let session = session.or((mode == TakeMode::Blameless).then_some(SessionId(0)));
    if is_alone || session.is_some() || edit.is_watched() {
        for index in earlier..earlier + started {
            let LeaseToken { id, lease, .. } = taken.jobs[index].token;
            follow_start(
                edit,
                &mut taken.jobs[index].record,
                id,
                session.map(|session| Holder { session, lease, mode }),
            )?;
            if counts_now {
                tally::tell_of_claim(edit, id);
            }
        }
        if has_blob {
            pin_blob(edit, earlier, taken)?;
        }
    }
    if let Some(limit) = edit.queue.settings.time_limit {
        lend_time_limit(&mut taken.jobs[earlier..], limit);
    }
    Ok(true)
}

/// Counts a job that has started from `key` against its group's budget, unless that was done at an earlier start.
#[inline(never)]
fn charge(edit: &mut QueueEdit, key: Key, record: &mut Record) -> Result<()> {
    if record.details.is_charged {
        return edit.commit.remove(edit.tree(TreeKind::Charged), key);
    } else if !edit.groups().charge(key.lane)? {
        return Ok(());
    }
    record.details.is_charged = true;
    moves::amend(edit, TreeKind::Running, Key::by_id(key.id), |stored| stored.details.is_charged = true)
}

/// For a job that did not start. Either the commit must end first, or its record cannot be read. Jobs that have started
/// in this commit keep their start, since the error waits for the next.
#[cold]
fn end_or_refuse(edit: &mut QueueEdit, key: Key) -> Result<()> {
    let tree = edit.tree(TreeKind::Ready);
    let refusal = edit.commit.try_read(|trees| {
        let head = trees.head(tree, key)?.unwrap_or_else(Head::new);
        Err::<(), _>(unreadable_record(trees, key, &head))
    });
    refusal.map(drop)
}

/// Removes the ready job at `key`, if it is the one that a pop has decoded. Returns whether it did.
#[inline(always)]
pub(super) fn pop_decoded(edit: &mut QueueEdit, key: Key, decoded: PayloadId) -> Result<bool> {
    let (id, needs_record) = (JobId(key.id), edit.is_watched());
    let (mut ready_since, mut whole) = (None, None);
    if id == decoded.job && edit.queue.replacements == decoded.replacements && edit.queue.groups.is_none() {
        edit.commit.move_row(
            edit.tree(TreeKind::Ready),
            key,
            1,
            None,
            #[inline(always)]
            |_, entry| {
                let Some(record) =
                    parse_record_inlined(entry.head()).filter(|record| record.shape == decoded.shape)
                else {
                    return false;
                };
                let updated = record.updated;
                if needs_record || record.details.get().is_some() {
                    if record.details.is_compressed || record.details.successor.is_some() {
                        return false;
                    }
                    whole = Some(Box::new(record));
                }
                ready_since = Some(updated);
                true
            },
        )?;
    }
    let Some(ready_since) = ready_since else { return Ok(false) };
    let now = edit.now.wall();
    tally::count(edit, EventKind::Popped, 1).waiting.record(ready_since, now);
    note_start(edit, key, false);
    if let Some(record) = whole {
        follow_pop(edit, id, record)?;
    }
    Ok(true)
}

#[inline(never)]
fn follow_pop(edit: &mut QueueEdit, id: JobId, mut record: Box<Record>) -> Result<()> {
    moves::note_leaving(edit, id, &record, Some(State::Ready));
    tally::tell_of_move(edit, EventKind::Popped, id);
    moves::note_gone(edit, id, &mut record, State::Completed)
}

/// Whether its start changes more than its times, or it was running in a crash.
fn starts_alone(details: &Details) -> bool {
    details.progress.is_some() || details.key_until_start || !details.flow.is_none() || details.crashed
}

/// For the limits on the queue and its groups, under which a row is one job.
#[inline(always)]
fn note_start(edit: &mut QueueEdit, key: Key, keeps_running: bool) {
    if edit.queue.settings.limits.min_interval.is_some() {
        edit.queue.last_start = Some(edit.now.tick());
    }
    if let Some(groups) = &mut edit.queue.groups {
        groups.job_started(key, keeps_running, edit.now);
    }
}

/// All that a start does besides the stamp and the lease.
#[inline(never)]
fn follow_start(edit: &mut QueueEdit, record: &mut Record, id: JobId, holder: Option<Holder>) -> Result<()> {
    moves::note_leaving(edit, id, record, Some(State::Ready));
    moves::note_entering(edit, id, record, Some(State::Ready), Some(State::Running));
    let had_progress = record.details.progress.is_some() && record.details.progress.take().is_some();
    let frees_key = record.details.key_until_start;
    if frees_key {
        record.details.key_until_start = false;
        edit.keys().release(id, record, false)?;
    }
    if !(had_progress || frees_key || holder.is_some()) {
        return Ok(());
    }
    moves::amend(edit, TreeKind::Running, Key::by_id(id.0), |stored| {
        stored.clone_from(record);
        stored.details.holder = holder;
    })
}

#[inline(never)]
fn pin_blob(edit: &mut QueueEdit, index: usize, taken: &mut Taken) -> Result<()> {
    let (tree, key) = (edit.tree(TreeKind::Running), Key::by_id(taken.jobs[index].id().0));
    if let Some(value) = edit
        .commit
        .reader()
        .get(tree, key)?
        .filter(|value| value.body.as_inline().is_none_or(|payload| payload.len() > MAX_INLINE_BYTES))
    {
        taken.read_later(index, edit.commit.trees().pin(&value.body));
    }
    Ok(())
}

#[inline(always)]
pub(super) fn suspicion(settings: &QueueSettings, record: &Record, attempt: u32) -> Option<Suspicion> {
    let is_last = || attempt >= record.details.max_attempts.unwrap_or(settings.max_attempts);
    record.details.crashed.then(|| if is_last() { Suspicion::LastAttempt } else { Suspicion::Crashed })
}

#[inline(always)]
pub(super) fn first_expiry(edit: &QueueEdit, mode: TakeMode) -> Option<Tick> {
    let lease =
        edit.queue.settings.lease.filter(|_| matches!(mode, TakeMode::Lease | TakeMode::UnconfirmedLease));
    lease.map(|lease| edit.now.tick().plus(lease))
}
