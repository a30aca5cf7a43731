//! Looking whether a topic holds, and leaving a subscription for when it may. Nothing is taken or pushed,
//! so a caller that vanishes leaves nothing to undo.

use crossbeam_channel::Sender;

use super::by_id::locate;
use super::channel::handover_outcome;
use super::due_budget::DueBudget;
use super::linger::{Linger, linger};
use super::pools;
use super::take::next_job;
use crate::engine::policy::groups::NextJob;
use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::state::alarm::Alarm;
use crate::engine::state::flow_layout::Outcome;
use crate::engine::state::waiters::Waiter;
use crate::model::{
    BatchId, Condition, Notification, Probed, QueueId, Result, SetSize, Subscription, Topic, Wait, WhenFull,
};
use crate::storage::Reservation;

/// `None` if the topic holds, and otherwise when time alone could change that.
type Found = Step<Option<Alarm>>;

/// With `subscriptions`, it is told there of a change, until the topic is [forgotten](forget).
pub(crate) fn probe(
    engine: &Engine,
    topic: Topic,
    subscriptions: Option<&Sender<Notification>>,
) -> Result<Probed> {
    let mut budget = DueBudget::FOR_A_CALL;
    engine.run(Wait::Never, |step| {
        let found = look(step, topic, &mut budget)?;
        if let (Step::Done(_), Some(subscriptions)) = (&found, subscriptions) {
            hang(step, Subscription::new(topic, subscriptions.clone()))?;
        }
        Ok(found.map(|alarm| {
            alarm.map_or(Probed::Holds, |alarm| Probed::NotYet(engine.real_time_of(alarm, step.now)))
        }))
    })
}

fn look(step: &mut StepContext, topic: Topic, budget: &mut DueBudget) -> Result<Found> {
    let holds = match topic {
        Topic::Queue(id, _) | Topic::Set(id, ..) if step.queue(id)?.stopped => true,
        Topic::Queue(_, Condition::Stopped) | Topic::Shutdown(_) | Topic::Time => false,
        Topic::Queue(id, condition) => return look_for_work(step, id, condition, None, budget),
        Topic::Set(id, condition, size) => return look_for_work(step, id, condition, Some(size), budget),
        Topic::Room(id, room, ticket) => {
            let (queue, trees) = (step.queue(id)?, step.storage.trees());
            queue.is_closed()
                || queue.stopped
                || room.is_for_a_push && queue.settings.when_full == WhenFull::Refuse
                || queue.cap_below(trees, room).is_some()
                || queue.has_room(trees, room, queue.waiters.line.room_to_leave(Some(ticket)))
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
    set: Option<SetSize>,
    budget: &mut DueBudget,
) -> Result<Found> {
    step.edit(id, Reservation::FOR_MOVES, |edit| {
        let next = next_job(edit, budget)?;
        let (queue, trees) = (&mut *edit.queue, edit.commit.trees());
        let is_over = queue.gives_no_more(trees, condition == Condition::Message);
        Ok(match next {
            NextJob::CommitFull => Step::Again,
            NextJob::Nothing if budget.renew() => Step::Again,
            NextJob::Nothing if !is_over => Step::Done(Some(queue.set_taker_alarm(trees))),
            NextJob::Found(key) if let Some(size) = set => {
                match linger(edit, key, size, condition == Condition::Message)? {
                    Linger::IsOver => Step::Done(None),
                    Linger::Until(alarm) => Step::Done(Some(alarm)),
                    Linger::CommitFull => Step::Again,
                }
            }
            NextJob::Nothing | NextJob::Found(_) => Step::Done(None),
        })
    })
}

fn hang(step: &mut StepContext, subscription: Subscription) -> Result<()> {
    let state = &mut *step.state;
    match subscription.topic {
        Topic::Queue(id, _) | Topic::Set(id, ..) => {
            let subscriptions = &mut state.queues.touch(id)?.waiters.subscriptions;
            subscriptions.retain(|other| other.topic != subscription.topic);
            subscriptions.push(subscription);
        }
        // Also if it holds, so that the room is kept until its pusher comes.
        Topic::Room(id, room, ticket) => {
            state.short_of_room.insert(id);
            state.queues.touch(id)?.waiters.line.join(ticket, room, Waiter::Subscription(subscription))
        }
        Topic::End(id) => state.events.subscribe(id, subscription),
        Topic::Lost(token) => state.events.subscribe(token.id, subscription),
        Topic::Handover(id, message) => {
            _ = state.queues.touch(id)?.waiters.senders.insert(message, Waiter::Subscription(subscription))
        }
        Topic::Pool(id) => {
            if let Some(pool) = state.pools.get(&id) {
                pool.workers.subscription.get_or_init(|| subscription).arm();
            }
        }
        Topic::Shutdown(_) | Topic::Time => {}
    }
    Ok(())
}

/// For a topic that nobody awaits any more.
pub(crate) fn forget(engine: &Engine, topic: Topic) {
    engine.in_memory(|trees, state| match topic {
        Topic::End(id) => state.events.unsubscribe(id, topic),
        Topic::Lost(token) => state.events.unsubscribe(token.id, topic),
        Topic::Queue(id, _) | Topic::Set(id, ..) | Topic::Room(id, ..) | Topic::Handover(id, _) => {
            let Some(queue) = state.queues.get_mut(id) else { return };
            match topic {
                Topic::Room(_, _, ticket) => queue.waiters.line.leave(ticket),
                Topic::Handover(_, message) => _ = queue.waiters.senders.remove(&message),
                _ => queue.waiters.subscriptions.retain(|subscription| subscription.topic != topic),
            }
            queue.wake_first_pusher(trees);
        }
        Topic::Pool(_) | Topic::Shutdown(_) | Topic::Time => {}
    });
}
