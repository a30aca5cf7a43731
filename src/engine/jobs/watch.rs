//! Looking whether a topic holds, and leaving a bell for when it may. Nothing is taken or pushed,
//! so a caller that vanishes leaves nothing to undo.

use crossbeam_channel::Sender;

use super::by_id::locate;
use super::channel::handover_outcome;
use super::due_budget::DueBudget;
use super::pools;
use super::take::next_job;
use crate::engine::policy::groups::NextJob;
use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::state::alarm::Alarm;
use crate::engine::state::flow_layout::Outcome;
use crate::engine::state::waiters::Waiter;
use crate::model::{BatchId, Bell, Condition, Probed, QueueId, Result, Ring, Topic, Wait};
use crate::storage::Room;

/// `None` if the topic holds, and otherwise when time alone could change that.
type Found = Step<Option<Alarm>>;

/// With `bells`, it is told there of a change, until the topic is [forgotten](forget).
pub(crate) fn probe(engine: &Engine, topic: Topic, bells: Option<&Sender<Ring>>) -> Result<Probed> {
    let mut budget = DueBudget::FOR_A_CALL;
    engine.run(Wait::Never, |step| {
        let found = look(step, topic, &mut budget)?;
        if let (Step::Done(_), Some(bells)) = (&found, bells) {
            hang(step, Bell::new(topic, bells.clone()))?;
        }
        Ok(found.map(|alarm| {
            alarm.map_or(Probed::Holds, |alarm| Probed::NotYet(engine.real_time_of(alarm, step.now)))
        }))
    })
}

fn look(step: &mut StepContext, topic: Topic, budget: &mut DueBudget) -> Result<Found> {
    let holds = match topic {
        Topic::Queue(id, _) if step.queue(id)?.stopped => true,
        Topic::Queue(_, Condition::Stopped) | Topic::Shutdown(_) | Topic::Time => false,
        Topic::Queue(id, condition) => return look_for_work(step, id, condition, budget),
        Topic::Room(id, jobs, ticket) => {
            let queue = step.queue(id)?;
            let wanted = jobs.saturating_add(queue.waiters.line.room_to_leave(Some(ticket)));
            let can_never_fit = queue.bound.is_some_and(|max| jobs > max);
            queue.is_closed()
                || queue.stopped
                || can_never_fit
                || queue.has_room(step.storage.trees(), wanted)
        }
        Topic::End(id) => match step.state.flows.batch(BatchId(id.0)) {
            Some(batch) => batch.outcome != Outcome::Pending,
            None => locate(step.storage.reader(), id)?.is_none_or(|found| found.state.is_finished()),
        },
        Topic::Handover(queue, message) => handover_outcome(step, queue, message)?.is_some(),
        Topic::Lost(token) => !step.holds(token)?,
        Topic::Pool(id) => {
            return Ok(match pools::take_one(step, id, None, budget)? {
                Step::Sleep(sleep) => Step::Done(Some(sleep.alarm)),
                step => step.map(|_| None),
            });
        }
    };
    Ok(Step::Done((!holds).then(Alarm::default)))
}

fn look_for_work(
    step: &mut StepContext,
    id: QueueId,
    condition: Condition,
    budget: &mut DueBudget,
) -> Result<Found> {
    step.edit(id, Room::FOR_MOVES, |edit| {
        let next = next_job(edit, budget)?;
        let (queue, trees) = (&mut *edit.queue, edit.commit.trees());
        let is_over = queue.gives_no_more(trees, condition == Condition::Message)
            || condition == Condition::WorkOrFinished && queue.is_finished(trees);
        Ok(match next {
            NextJob::CommitFull => Step::Again,
            NextJob::Nothing if budget.renew() => Step::Again,
            NextJob::Nothing if !is_over => Step::Done(Some(queue.set_taker_alarm(trees))),
            NextJob::Nothing | NextJob::Found(_) => Step::Done(None),
        })
    })
}

fn hang(step: &mut StepContext, bell: Bell) -> Result<()> {
    let state = &mut *step.state;
    match bell.topic {
        Topic::Queue(id, _) => {
            let bells = &mut state.queues.touch(id)?.waiters.bells;
            bells.retain(|other| other.topic != bell.topic);
            bells.push(bell);
        }
        // Also if it holds, so that the room is kept until its pusher comes.
        Topic::Room(id, jobs, ticket) => {
            state.queues.touch(id)?.waiters.line.join(ticket, jobs, Waiter::Bell(bell))
        }
        Topic::End(id) => state.events.add_bell(id, bell),
        Topic::Lost(token) => state.events.add_bell(token.id, bell),
        Topic::Handover(id, message) => {
            _ = state.queues.touch(id)?.waiters.senders.insert(message, Waiter::Bell(bell))
        }
        Topic::Pool(id) => {
            if let Some(pool) = state.pools.get(&id) {
                pool.workers.bell.get_or_init(|| bell).arm();
            }
        }
        Topic::Shutdown(_) | Topic::Time => {}
    }
    Ok(())
}

/// For a topic that nobody awaits any more.
pub(crate) fn forget(engine: &Engine, topic: Topic) {
    engine.in_memory(|trees, state| match topic {
        Topic::End(id) => state.events.remove_bell(id, topic),
        Topic::Lost(token) => state.events.remove_bell(token.id, topic),
        Topic::Queue(id, _) | Topic::Room(id, ..) | Topic::Handover(id, _) => {
            let Some(queue) = state.queues.get_mut(id) else { return };
            match topic {
                Topic::Room(_, _, ticket) => queue.waiters.line.leave(ticket),
                Topic::Handover(_, message) => _ = queue.waiters.senders.remove(&message),
                _ => queue.waiters.bells.retain(|bell| bell.topic != topic),
            }
            queue.wake_first_pusher(trees);
        }
        Topic::Pool(_) | Topic::Shutdown(_) | Topic::Time => {}
    });
}
