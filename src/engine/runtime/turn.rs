//! Waiting for room in turn, so that a batch is not starved by single pushes.

use std::sync::Arc;

use parking_lot::Condvar;

use super::context::StepContext;
use super::engine::Engine;
use super::engine_state::EngineState;
use super::step::{Role, Sleep, Step};
use crate::engine::state::alarm::Alarm;
use crate::engine::state::queue::QueueState;
use crate::engine::state::waiters::Waiter;
use crate::model::{Cap, QueueId, Result, Room, Ticket, Wait};
use crate::storage::{LockBackoff, Trees};

/// Where one call stands in line. It is in one queue's line at a time, since holding a place in
/// one while it waits for another could deadlock a pipeline.
#[derive(Default)]
pub(crate) struct Turn {
    ticket: Option<Ticket>,
    line: Option<QueueId>,
    /// Its caller does the waiting, and keeps its place between calls.
    pub caller_waits: bool,
}

impl Engine {
    /// Like [`run_with`](Self::run_with), for a call that may wait for room. The step that is done [ends](Turn::end) the turn.
    #[inline(always)]
    pub fn run_in_turn<T>(
        &self,
        backoff: LockBackoff,
        wait: Wait,
        mut step: impl FnMut(&mut StepContext, &mut Turn) -> Result<Step<T>>,
    ) -> Result<T> {
        let mut turn = match wait {
            Wait::ByCaller(place) => Turn {
                ticket: place.map(|(_, ticket)| ticket),
                line: place.map(|(queue, _)| queue),
                caller_waits: true,
            },
            _ => Turn::default(),
        };
        let outcome = self.run_with(
            backoff,
            wait,
            #[inline(always)]
            |context| step(context, &mut turn),
        );
        if turn.line.is_some() && !turn.caller_waits {
            self.in_memory(|trees, state| turn.leave(state, trees));
        }
        outcome
    }
}

impl Turn {
    #[inline]
    pub fn cap_in_the_way(&self, queue: &QueueState, trees: &Trees, wanted: Room) -> Option<Cap> {
        queue.cap_in_the_way(trees, wanted, queue.waiters.line.room_to_leave(self.ticket))
    }

    /// For the step that is done, so that the next pusher does not wait for this one's sync.
    #[inline(always)]
    pub fn end(&mut self, step: &mut StepContext) {
        if self.line.is_some() {
            self.leave(step.state, step.storage.trees());
        }
    }

    pub fn wait<T>(&mut self, step: &mut StepContext, id: QueueId, room: Room) -> Result<Step<T>> {
        if self.line != Some(id) {
            self.leave(step.state, step.storage.trees());
        }
        let (ticket, on) = (*self.ticket.get_or_insert_with(Ticket::draw), Arc::<Condvar>::default());
        step.state.queues.touch(id)?.waiters.line.join(ticket, room, Waiter::Thread(on.clone()));
        step.state.short_of_room.insert(id);
        self.line = Some(id);
        Ok(Step::sleep(Sleep { on, role: Role::Pusher(id), alarm: Alarm::default() }))
    }

    #[cold]
    fn leave(&mut self, state: &mut EngineState, trees: &Trees) {
        if let Some((id, ticket)) = self.line.take().zip(self.ticket)
            && let Some(queue) = state.queues.get_mut(id)
        {
            queue.waiters.line.leave(ticket);
            queue.wake_first_pusher(trees);
        }
    }
}
