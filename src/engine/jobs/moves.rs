//! The general move: a job [leaves](leave) its state with its record decoded, and [enters](enter) another with it
//! encoded anew. The moves that nearly every job makes go in rows instead: see `start` and `done`.

use super::tally;
use crate::engine::policy::{groups, id_index, keys};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::state::expiries::Expiries;
use crate::engine::state::flow_layout::{Member, Outcome, OutcomeChange};
use crate::engine::state::kept_places::KeptPlaces;
use crate::engine::state::layout::{HAS_OWN_EXPIRIES, IN_BACKOFF, PLACES_KEPT, TreeKind};
use crate::engine::state::record_layout::{decode_record, encode_record, encode_record_inlined, record_at};
use crate::engine::state::shortlist::Candidate;
use crate::model::{
    BatchId, EventKind, Hint, JobId, KeyEntry, Record, Result, ShapeNo, SharedBytes, State, Timestamp,
    cut_error,
};
use crate::storage::{Detached, Key};

/// What a record needs for an error besides its text, and for the start of its last attempt.
const ERROR_BYTES: usize = 15;
const STARTED_BYTES: usize = 10;

/// A job between two states.
#[must_use]
pub(crate) struct MovingJob {
    pub id: JobId,
    pub record: Record,
    /// The state that it has left.
    from: Option<State>,
    place: PlaceInOrder,
    entry: Detached,
    /// In place of the entry's.
    new_payload: Option<SharedBytes>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PlaceInOrder {
    None,
    /// It has kept it until now.
    Kept,
    /// It has been running, and so keeps it if its queue or group is ordered.
    Reached,
}

/// What a job gets in place of its payload.
#[derive(Clone, Copy)]
pub(super) struct NewPayload<'a> {
    pub bytes: &'a SharedBytes,
    pub shape: ShapeNo,
    pub is_compressed: bool,
}

impl MovingJob {
    /// A move cannot be refused. So at the store's cap the error gets only the room that the job's earlier ones had.
    pub(super) fn add_error(&mut self, edit: &QueueEdit, message: &str) {
        let (at, mut message) = (edit.now.wall(), cut_error(message));
        if !edit.commit.trees().may_grow(ERROR_BYTES + message.len()) {
            let earlier = self.record.details.errors.drain(..).map(|error| ERROR_BYTES + error.message.len());
            let Some(room) = earlier.sum::<usize>().checked_sub(ERROR_BYTES) else { return };
            message = &message[..message.floor_char_boundary(room)];
        }
        self.record.add_error(at, message);
    }

    /// Makes it like a job that is pushed now, but for its id, its options and its key.
    pub(super) fn renew(&mut self, edit: &mut QueueEdit, payload: Option<NewPayload>) {
        self.record.renew(edit.now.wall(), edit.queue.settings.expire_after);
        self.place = PlaceInOrder::None;
        if let Some(NewPayload { bytes, shape, is_compressed }) = payload {
            (self.record.shape, self.record.details.is_compressed) = (shape, is_compressed);
            self.new_payload = Some(bytes.clone());
            edit.queue.replacements = edit.queue.replacements.wrapping_add(1);
        }
    }
}

/// Takes a job out of its tree, and ends its lease if it has one. The caller has
/// [prefetched](super::prefetch) for the whole move.
pub(super) fn leave(edit: &mut QueueEdit, kind: TreeKind, key: Key) -> Result<MovingJob> {
    let entry = edit.commit.detach(edit.tree(kind), key)?;
    let (id, mut record) = (JobId(key.id), decode_record(edit.commit.trees(), key, &entry.value().head)?);
    record.forget_holder();
    let mut place = PlaceInOrder::None;
    if kind == TreeKind::Running {
        let has_room = record.started.is_some() || edit.commit.trees().may_grow(STARTED_BYTES);
        (record.started, place) = (has_room.then_some(record.updated), PlaceInOrder::Reached);
        if let Some(((lane, started), groups)) = edit.queue.leases.end(id).zip(edit.queue.groups.as_mut()) {
            groups.job_ended(lane, started, edit.now);
        }
    }
    note_leaving(edit, id, &record, kind.state());
    if record.details.keeps_place {
        (record.details.keeps_place, place) = (false, PlaceInOrder::Kept);
        change_kept_places(edit, &record, -1, |places| places.remove(id, &record));
    }
    if record.details.in_backoff {
        edit.commit.count(edit.queue.id.space(), IN_BACKOFF, -1);
    }
    if record.details.is_charged && kind == TreeKind::Ready {
        edit.commit.remove(edit.tree(TreeKind::Charged), key)?;
    }
    Ok(MovingJob { id, record, from: kind.state(), place, entry, new_payload: None })
}

fn change_kept_places(edit: &mut QueueEdit, record: &Record, amount: i64, change: impl Fn(&mut KeptPlaces)) {
    edit.commit.count(edit.queue.id.space(), PLACES_KEPT, amount);
    change(&mut edit.queue.kept_places);
    if let Some(groups) = &mut edit.queue.groups {
        groups.change_kept_places(record.details.group.as_deref().unwrap_or_default(), edit.now, change);
    }
}

/// What must be known in memory of a job that has entered a tree, unless it is a plain one that was just pushed.
#[inline(never)]
fn note_arrival(edit: &mut QueueEdit, id: JobId, record: &Record, kind: TreeKind) {
    if record.details.keeps_place {
        change_kept_places(edit, record, 1, |places| places.insert(id, record, kind != TreeKind::Scheduled));
    }
    if record.details.in_backoff {
        edit.commit.count(edit.queue.id.space(), IN_BACKOFF, 1);
    }
    let expiry = record.expiry(edit.queue.settings.expire_after);
    if expiry.is_some() && matches!(kind, TreeKind::Ready | TreeKind::Scheduled | TreeKind::Waiting) {
        let expiries = &mut edit.queue.expiries;
        if record.details.expires_at.is_some() {
            expiries.sweep.iter_mut().for_each(|sweep| sweep.has_met_own = true);
            if !std::mem::replace(&mut expiries.has_own, true) {
                (expiries.are_in_use, edit.queue.may_have_timers) = (true, true);
                edit.commit.count(edit.queue.id.space(), HAS_OWN_EXPIRIES, 1);
            }
        }
        // Where none is noted, plain jobs may have come unnoticed.
        let is_first = expiries.next.is_none() && edit.queue.settings.expire_after.is_some();
        expiries.note(if is_first { Some(Expiries::AT_ONCE) } else { expiry });
    }
}

/// Tells its batch, and the sender of a rendezvous.
pub(super) fn note_leaving(edit: &mut QueueEdit, id: JobId, record: &Record, from: Option<State>) {
    if let Some(sender) = edit.queue.waiters.senders.get(&id) {
        sender.wake();
    }
    if let Some(state) = from.filter(|_| record.details.flow.batch.is_some()) {
        edit.flows().count_member(&record.details.flow, state, -1);
    }
}

/// Tells its flow, and the bulk changes under way.
pub(super) fn note_entering(
    edit: &mut QueueEdit,
    id: JobId,
    record: &Record,
    from: Option<State>,
    to: Option<State>,
) {
    if let Some(state) = to.filter(|_| !record.details.flow.is_none()) {
        tell_flows(edit, id, record, from, state);
    }
    edit.queue.sweeps.note_move(id, from, to);
}

/// The key that its record gives a job in this tree.
#[inline(always)]
fn place(edit: &mut QueueEdit, id: JobId, record: &Record, kind: TreeKind) -> Result<Key> {
    let key = Key::ranked(kind.rank(record), id.0);
    let is_charged = record.details.is_charged;
    let has_lane = kind == TreeKind::Ready
        && (record.details.group.is_some() || is_charged || edit.queue.groups.is_some());
    let key = if has_lane { edit.groups().join(record.details.group.as_ref(), key)? } else { key };
    if has_lane && is_charged {
        edit.groups().join_charged(key);
    }
    if (has_lane || kind == TreeKind::Scheduled)
        && let Some(shortlist) = &mut edit.queue.shortlists[usize::from(!has_lane)]
    {
        shortlist.offer(Candidate::new(record.score, key));
    }
    Ok(key)
}

/// Puts a job back into a tree. `result` joins its body.
pub(super) fn enter(
    edit: &mut QueueEdit,
    mut job: MovingJob,
    kind: TreeKind,
    result: Option<&SharedBytes>,
) -> Result<()> {
    // A ready job keeps its place by its key.
    if matches!(kind, TreeKind::Scheduled | TreeKind::Failed | TreeKind::HeldFailed) {
        let group = job.record.details.group.as_deref().unwrap_or_default();
        if job.place == PlaceInOrder::Kept
            || job.place == PlaceInOrder::Reached && edit.queue.is_ordered(group)
        {
            job.record.details.keeps_place = true;
        }
    }
    if job.record.details.in_backoff && kind != TreeKind::Scheduled {
        job.record.details.in_backoff = false;
    }
    if job.record.details.follows.is_some() && kind != TreeKind::Waiting {
        (job.record.details.follows, job.record.details.flow.not_before) = (None, None);
    }
    note_arrival(edit, job.id, &job.record, kind);
    let key = place(edit, job.id, &job.record, kind)?;
    note_entering(edit, job.id, &job.record, job.from, kind.state());
    let (tree, head) = (edit.tree(kind), encode_record(&job.record));
    match job.new_payload {
        None => edit.commit.attach(job.entry, tree, key, head, result),
        Some(payload) => {
            edit.commit.discard(job.entry);
            edit.commit.put(tree, key, &head, &payload);
        }
    }
    Ok(())
}

/// Stores a job that is in no tree.
#[inline(always)]
pub(crate) fn add(
    edit: &mut QueueEdit,
    id: JobId,
    record: &Record,
    kind: TreeKind,
    body: &[u8],
) -> Result<()> {
    let key = place(edit, id, record, kind)?;
    if let Some(details) = record.details.get() {
        if details.expires_at.is_some() || details.keeps_place || details.in_backoff {
            note_arrival(edit, id, record, kind);
        }
        note_entering(edit, id, record, None, kind.state());
    }
    id_index::list(edit.commit, edit.queue, id);
    edit.commit.put_job(edit.tree(kind), key, &encode_record_inlined(record), body);
    Ok(())
}

/// Makes a job ready, or scheduled if `due` is still to come.
pub(super) fn enqueue(edit: &mut QueueEdit, mut job: MovingJob, due: Option<Timestamp>) -> Result<()> {
    let now = edit.now.wall();
    job.record.updated = now;
    job.record.due = due.filter(|&due| due > now);
    let kind = if job.record.due.is_some() { TreeKind::Scheduled } else { TreeKind::Ready };
    enter(edit, job, kind, None)
}

/// Makes a failed or cancelled job ready or waiting, with all its attempts.
pub(super) fn revive(edit: &mut QueueEdit, mut job: MovingJob) -> Result<()> {
    job.record.attempts = 0;
    if job.record.details.flow.batch.is_some_and(|batch| edit.flows.batch(batch).is_none()) {
        job.record.details.flow.batch = None;
    }
    edit.keys().retake(job.id, &mut job.record)?;
    // Whether it may run is decided when this change reaches its node.
    if job.record.details.flow.prerequisites > 0 { wait(edit, job) } else { enqueue(edit, job, None) }
}

/// Makes a job wait for its prerequisites.
pub(super) fn wait(edit: &mut QueueEdit, mut job: MovingJob) -> Result<()> {
    (job.record.updated, job.record.due, job.record.details.flow.blocked) = (edit.now.wall(), None, false);
    tally::event(edit, EventKind::Waited, job.id);
    enter(edit, job, TreeKind::Waiting, None)
}

/// Changes a job's record and leaves it where it is, with its lease if it has one.
pub(crate) fn amend(
    edit: &mut QueueEdit,
    kind: TreeKind,
    key: Key,
    change: impl FnOnce(&mut Record),
) -> Result<()> {
    let tree = edit.tree(kind);
    let entry = edit.commit.detach(tree, key)?;
    let mut record = decode_record(edit.commit.trees(), key, &entry.value().head)?;
    change(&mut record);
    edit.commit.attach(entry, tree, key, encode_record(&record), None);
    Ok(())
}

/// Keeps a job's batch and node up with its new state. It reads nothing, so no move can fail for it.
fn tell_flows(edit: &mut QueueEdit, id: JobId, record: &Record, from: Option<State>, state: State) {
    let (flow, queue) = (record.details.flow, edit.queue.id);
    if flow.linked && from.is_some_and(|from| Outcome::of(from) != Outcome::of(state)) {
        edit.flows().post(id.into(), OutcomeChange::Is(Outcome::of(state)));
    }
    let Some(batch) = flow.batch.filter(|&batch| edit.flows.batch(batch).is_some()) else { return };
    if from.is_none() {
        edit.flows().add_member(batch, id, Member { queue, score: record.score });
    }
    edit.flows().count_member(&flow, state, 1);
    if from.is_some_and(|from| from.is_finished() != state.is_finished()) {
        review_batch(edit, batch);
    }
}

fn review_batch(edit: &mut QueueEdit, batch: BatchId) {
    if edit.flows().review_batch(batch) {
        edit.events.job_ended(Some(JobId(batch.0)));
    }
}

/// Removes a job for good. If it is unfinished, flows count it as `end`.
pub(super) fn discard(edit: &mut QueueEdit, mut job: MovingJob, end: State) -> Result<()> {
    note_gone(edit, job.id, &mut job.record, job.from.filter(|from| from.is_finished()).unwrap_or(end))?;
    edit.commit.discard(job.entry);
    Ok(())
}

/// Tells its flow and its waiters, and frees its key.
pub(super) fn note_gone(edit: &mut QueueEdit, id: JobId, record: &mut Record, end: State) -> Result<()> {
    let flow = &record.details.flow;
    if flow.linked {
        edit.flows().post(id.into(), OutcomeChange::Gone(Outcome::of(end)));
    }
    if let Some(batch) = flow.batch {
        edit.flows().count_gone(batch, end, 1);
        review_batch(edit, batch);
    }
    edit.events.job_ended(Some(id));
    free_key(edit, id, record, false)
}

/// For a job that has ended. Its successor gets its key, and may start. With `remember`, the record keeps the key's text.
#[inline]
pub(super) fn free_key(edit: &mut QueueEdit, id: JobId, record: &mut Record, remember: bool) -> Result<()> {
    if record.details.successor.is_none() {
        return edit.keys().release(id, record, remember);
    }
    let (trees, queue) = (edit.commit.reader(), edit.queue.id);
    let successor = keys::successor(trees, queue, id, record)?;
    let key = successor.as_ref().map_or(Ok(None), |(_, its)| keys::remembered(its))?;
    // The key may have been forgotten, or have run out.
    let entry =
        key.as_ref().map_or(Ok(None), |key| keys::find(trees, queue, key))?.filter(|entry| entry.job == id);
    record.details.successor = None;
    edit.keys().release(id, record, remember)?;
    let Some((next, its)) = successor else { return Ok(()) };
    // Whatever its hold was, it has lost the key, and a retry must not run it beside or after the update.
    if remember {
        record.details.key.clone_from(&its.details.key);
    }
    let mut job = leave(edit, TreeKind::Waiting, Key::by_id(next.0))?;
    job.record.details.key = None;
    if let Some((key, entry)) = key.zip(entry) {
        edit.keys().remove(&key)?;
        edit.keys().give(
            &key,
            KeyEntry { job: next, hint: Some(Hint::of(&job.record)), ..entry },
            &mut job.record,
        );
    }
    // Bulk work may have read that it is waiting.
    edit.commit.end_soon();
    unblock(edit, job)
}

/// Makes a waiting job ready, or scheduled if it had a delay that is not over.
pub(super) fn unblock(edit: &mut QueueEdit, mut job: MovingJob) -> Result<()> {
    tally::event(edit, EventKind::Unblocked, job.id);
    let due = job.record.details.flow.not_before.take();
    enqueue(edit, job, due)
}

/// For a successor that a copy of the store has without the job before it.
pub(crate) fn start_orphan(edit: &mut QueueEdit, id: JobId) -> Result<()> {
    let tree = edit.tree(TreeKind::Waiting);
    let record = record_at(edit.commit.reader(), tree, Key::by_id(id.0))?.unwrap_or_default();
    groups::prefetch_join(edit.commit.reader(), edit.queue, record.details.group.as_deref(), record.score)?;
    let mut job = leave(edit, TreeKind::Waiting, Key::by_id(id.0))?;
    job.record.details.key = None;
    unblock(edit, job)
}

/// Tells of a move that ends the job, or its attempt if it was running.
pub(super) fn record_end(edit: &mut QueueEdit, kind: EventKind, job: &MovingJob, error: Option<&str>) {
    tally::end(edit, kind, job.id, Some(&job.record).filter(|_| job.from == Some(State::Running)), error);
}
