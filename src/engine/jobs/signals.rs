//! What is said about a queue and not stored: its bound, that it is closed or stopped, and the ends of its channel.

use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::engine_state::EngineState;
use crate::engine::state::queues::ClosingSet;
use crate::model::{ChannelSide, QueueId, QueueSignal, Result, SessionId, check_bound};
use crate::storage::Trees;

pub(crate) fn set_bound(engine: &Engine, id: QueueId, max: usize) -> Result<()> {
    check_bound(max)?;
    engine.read(|_, state| state.queues.get(id).map(drop).map(|()| apply_bound(state, id, max)))
}

pub(super) fn apply_bound(state: &mut EngineState, id: QueueId, max: usize) {
    state.queues.get_mut(id).into_iter().for_each(|queue| queue.bound = Some(max));
    state.wake_everyone_on(id);
}

pub(crate) fn signal(engine: &Engine, id: QueueId, signal: QueueSignal) {
    // Before the receivers hear of it, since they may end the process.
    if matches!(signal, QueueSignal::Detach(ChannelSide::Sender))
        && let Err(error) = engine.accept(|_| Ok(()))
    {
        error.report("syncing a channel's last messages");
    }
    engine.in_memory(|_, state| apply(state, engine.caller.session, id, signal));
}

pub(super) fn apply(state: &mut EngineState, sender: Option<SessionId>, id: QueueId, signal: QueueSignal) {
    let Some(queue) = state.queues.get_mut(id) else { return };
    let session = sender.and_then(|session| state.sessions.by_id.get_mut(&session));
    match (signal, session) {
        (QueueSignal::Close, _) => queue.close(sender),
        (QueueSignal::Stop, None) => queue.stopped = true,
        // Ctrl-C in one process must not end the work of the others.
        (QueueSignal::Stop, Some(session)) => {
            session.stopped.insert(id);
            for pool in &session.pools {
                state.pools.get_mut(pool).into_iter().for_each(|pool| pool.stop_queue(id));
            }
        }
        (QueueSignal::Attach(side), session) => {
            *queue.ends(side) += usize::from(session.is_none_or(|session| session.ends.insert((id, side))));
            return;
        }
        (QueueSignal::Detach(side), session) => {
            let ends = queue.ends(side);
            *ends =
                ends.saturating_sub(session.is_none_or(|session| session.ends.remove(&(id, side))).into());
            if *ends > 0 {
                return;
            }
        }
    }
    state.wake_everyone_on(id);
}

pub(crate) fn close_when_finished(engine: &Engine, queues: &[QueueId]) -> Result<()> {
    engine.read(|storage, state| {
        add_closing_set(state, storage.trees(), engine.caller.session, queues);
        Ok(())
    })
}

pub(super) fn add_closing_set(
    state: &mut EngineState,
    trees: &Trees,
    closer: Option<SessionId>,
    queues: &[QueueId],
) {
    if let Some(first) =
        state.queues.add_closing_set(ClosingSet { closer, queues: queues.iter().copied().collect() })
    {
        state.close_finished_sets(first, trees);
    }
}
