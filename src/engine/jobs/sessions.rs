//! Sessions coming and going, and the running jobs that they keep from one owner to the next.

use rustc_hash::FxHashMap;
use std::cell::Cell;

use super::settle::{extend, settle, settle_running};
use super::start::{first_expiry, suspicion};
use super::{pools, signals};
use crate::engine::runtime::context::QueueEdit;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::engine_state::EngineState;
use crate::engine::runtime::receipts::session_of;
use crate::engine::runtime::step::Step;
use crate::engine::state::layout::RECEIPTS;
use crate::engine::state::leases::{AttemptStart, Lease};
use crate::engine::state::sessions::SessionState;
use crate::model::log::trace;
use crate::model::{
    ChannelSide, Error, Holder, JobId, LeaseToken, QueueId, QueueSignal, Record, Result, SessionId,
    SessionSnapshot, Settlement, TakeMode, Wait,
};
use crate::storage::{Key, Lane, Reservation};

const SLICE_ENTRIES: usize = 256;
const SIDES: [ChannelSide; 2] = [ChannelSide::Sender, ChannelSide::Receiver];

/// For an open. The jobs that were running stay with the sessions that are `alive`, and the others are ready again.
pub(crate) fn recover(engine: &Engine, alive: &[SessionId]) -> Result<()> {
    let queues = engine.read(|_, state| Ok(Vec::from_iter(state.queues.iter().map(|queue| queue.id))))?;
    let returned = Cell::new(0_u64);
    for &queue in &queues {
        let mut from = Key::MIN;
        let fate = |edit: &mut QueueEdit, id, record: &Record| match record.details.holder {
            Some(holder) if alive.contains(&holder.session) => {
                resume(edit, id, record, holder);
                None
            }
            holder => {
                returned.set(returned.get() + 1);
                Some(after_death(holder))
            }
        };
        engine.run(Wait::Never, |step| settle_running(step, queue, &mut from, fate).map(Step::until))?;
    }
    if returned.get() > 0 {
        trace!(
            WARN,
            jobs = returned.get(),
            "recovered the jobs of a process that ended without closing the store"
        );
    }
    if !alive.is_empty() {
        engine.in_memory(|_, state| {
            for &queue in &queues {
                SIDES
                    .into_iter()
                    .for_each(|side| signals::apply(state, None, queue, QueueSignal::Attach(side)));
            }
            state.sessions.with_stand_ins = queues;
        });
    }
    // On a full disk the store must still open, and the next open tries again.
    remove_receipts(engine, |session| !alive.contains(&session))
        .or_else(|error| if error.is_disk_full() { Ok(()) } else { Err(error) })
}

/// Its lease starts over, since the last owner's clock is gone.
fn resume(edit: &mut QueueEdit, id: JobId, record: &Record, holder: Holder) {
    let (group, now) = (record.details.group.as_ref(), edit.now);
    let has_groups = group.is_some() || edit.queue.groups.is_some();
    let lane = if has_groups { edit.groups().groups.job_resumed(group, now) } else { Lane(0) };
    let start =
        AttemptStart { at: record.updated, number: record.attempts, ready_since: AttemptStart::UNKNOWN };
    let (expiry, suspicion) =
        (first_expiry(edit, holder.mode), suspicion(&edit.queue.settings, record, record.attempts));
    edit.queue.leases.grant(
        id,
        Lease {
            number: holder.lease,
            session: Some(holder.session),
            mode: holder.mode,
            expiry,
            lane,
            suspicion,
            start,
        },
    );
}

fn after_death(holder: Option<Holder>) -> Settlement<'static> {
    // A pop hands its job out only once that is removed.
    if holder.is_some_and(|holder| matches!(holder.mode, TakeMode::Pop | TakeMode::Blameless)) {
        Settlement::Release
    } else {
        Settlement::Lost { crashed: true }
    }
}

/// For once the sessions that outlived the last owner have had their time to come back.
pub(crate) fn remove_stand_ins(engine: &Engine) {
    engine.in_memory(|_, state| {
        for queue in std::mem::take(&mut state.sessions.with_stand_ins) {
            SIDES.into_iter().for_each(|side| signals::apply(state, None, queue, QueueSignal::Detach(side)));
        }
    });
}

/// Makes the store agree with what a session says of itself. No other call of the session is under way.
pub(crate) fn attach(engine: &Engine, session: SessionId, snapshot: &SessionSnapshot) -> Result<()> {
    engine.read(|storage, state| {
        withdraw(state, session);
        state
            .sessions
            .by_id
            .insert(session, SessionState { name: snapshot.name.clone(), ..SessionState::default() });
        let ends = snapshot.ends.iter().map(|&(queue, side)| (queue, QueueSignal::Attach(side)));
        let closed = snapshot.closed.iter().map(|&queue| (queue, QueueSignal::Close));
        let stopped = snapshot.stopped.iter().map(|&queue| (queue, QueueSignal::Stop));
        ends.chain(closed)
            .chain(stopped)
            .for_each(|(queue, signal)| signals::apply(state, Some(session), queue, signal));
        snapshot.bounds.iter().for_each(|&(queue, max)| signals::apply_bound(state, queue, max));
        snapshot
            .closing_sets
            .iter()
            .for_each(|set| signals::add_closing_set(state, storage.trees(), Some(session), set));
        snapshot.pools.iter().for_each(|pool| pools::insert(state, Some(session), pool));
        Ok(())
    })?;
    let known = FxHashMap::from_iter(snapshot.claims.iter().copied());
    for (token, time_left) in known.iter().filter(|(_, time_left)| !time_left.is_zero()) {
        passing_over_deleted(extend(engine, &[*token], *time_left))?;
    }
    // Any other is from a take whose answer was lost.
    settle_claims(engine, session, |token, _| (!known.contains_key(&token)).then_some(Settlement::Release))
}

/// Ends a session that has said goodbye, or else has died.
pub(crate) fn end(engine: &Engine, session: SessionId, has_died: bool) -> Result<()> {
    let settled = settle_claims(engine, session, |_, holder| {
        Some(if has_died || holder.mode == TakeMode::InHand {
            after_death(Some(holder))
        } else {
            Settlement::Release
        })
    });
    engine.in_memory(|_, state| withdraw(state, session));
    settled.and_then(|()| remove_receipts(engine, |other| other == session))
}

/// Undoes all that the session has said and that is not stored, except its bounds.
fn withdraw(state: &mut EngineState, session: SessionId) {
    let Some(known) = state.sessions.by_id.remove(&session) else { return };
    known.pools.into_iter().for_each(|pool| pools::remove(state, pool));
    known
        .ends
        .into_iter()
        .for_each(|(queue, side)| signals::apply(state, None, queue, QueueSignal::Detach(side)));
    state.queues.remove_closing_sets(session);
    let closed =
        state.queues.iter().filter(|queue| queue.closers.contains(&Some(session))).map(|queue| queue.id);
    for id in Vec::<QueueId>::from_iter(closed) {
        // Its schedules may fire again.
        if let Ok(queue) = state.queues.touch(id) {
            queue.closers.retain(|closer| *closer != Some(session));
        }
    }
}

fn settle_claims(
    engine: &Engine,
    session: SessionId,
    fate: impl Fn(LeaseToken, Holder) -> Option<Settlement<'static>>,
) -> Result<()> {
    let claims = engine.step(|step| {
        let leases = step
            .state
            .queues
            .iter()
            .flat_map(|queue| queue.leases.holders().map(|(id, holder)| (queue.id, id, holder)));
        let claims =
            leases.filter(|(_, _, holder)| holder.session == session).filter_map(|(queue, id, holder)| {
                let token = LeaseToken { queue, id, lease: holder.lease };
                Some((token, fate(token, holder)?))
            });
        Ok(Vec::from_iter(claims))
    })?;
    let slices = claims
        .chunk_by(|(a, _), (b, _)| a.queue == b.queue)
        .flat_map(|of_queue| of_queue.chunks(SLICE_ENTRIES));
    // It goes on after an error, which at least ends the leases of that slice.
    slices.map(|slice| passing_over_deleted(settle(engine, slice))).fold(Ok(()), Result::and)
}

fn passing_over_deleted<T>(outcome: Result<T>) -> Result<()> {
    outcome.map(drop).or_else(|error| if matches!(error, Error::QueueDeleted) { Ok(()) } else { Err(error) })
}

fn remove_receipts(engine: &Engine, has_ended: impl Fn(SessionId) -> bool) -> Result<()> {
    let mut from = Key::MIN;
    engine.run(Wait::Never, |step| {
        let page = step.storage.reader().scan(RECEIPTS, from, SLICE_ENTRIES)?;
        let stale =
            Vec::from_iter(page.iter().map(|(key, _)| *key).filter(|&key| has_ended(session_of(key))));
        if !stale.is_empty() {
            stale.iter().try_for_each(|&key| step.storage.reader().prefetch(RECEIPTS, key))?;
            step.commit(Reservation::FOR_MOVES, |changes| {
                stale.iter().try_for_each(|&key| changes.commit.remove(RECEIPTS, key))
            })?;
        }
        from = page.last().map_or(from, |(last, _)| last.successor());
        Ok(Step::until(page.is_empty()))
    })
}
