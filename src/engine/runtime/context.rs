//! What a step works with, in views that narrow so that code can touch only what it needs. A step
//! can read everything, a commit can change the queues, an edit one queue, and a policy its own part
//! of that queue.

use super::engine_state::EngineState;
use super::events::Events;
use crate::engine::policy::flows::FlowsEdit;
use crate::engine::policy::groups::GroupsEdit;
use crate::engine::policy::keys::KeysEdit;
use crate::engine::policy::schedules::SchedulesEdit;
use crate::engine::policy::shapes::ShapesEdit;
use crate::engine::state::flows::Flows;
use crate::engine::state::groups::Groups;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::queue::QueueState;
use crate::engine::state::queues::Queues;
use crate::model::{
    Caller, Durability, Encoding, Error, LeaseToken, Now, QueueId, Result, ShapeNo, ShapeRole,
};
use crate::storage::{Commit, Fetched, Key, Reservation, Storage, TreeId};

pub(crate) struct StepContext<'a> {
    pub storage: &'a mut Storage,
    pub state: &'a mut EngineState,
    pub now: &'a Now<'a>,
    pub fetched: &'a Fetched,
    pub caller: &'a Caller,
    /// False once the call's wait is used up. The step must then not sleep.
    pub may_sleep: bool,
}

impl StepContext<'_> {
    #[inline]
    pub fn queue(&self, id: QueueId) -> Result<&QueueState> {
        self.state.queues.get(id)
    }

    /// Whether the claim still holds its job.
    #[inline(always)]
    pub fn holds(&self, token: LeaseToken) -> Result<bool> {
        Ok(self.queue(token.queue)?.leases.is_held(token, || self.now.tick()))
    }

    /// A channel's message does not wait for the disk, but its sync is due soon.
    #[inline(always)]
    pub fn note_send(&mut self) {
        if self.caller.durability == Durability::Accepted {
            self.state.timers.note_send();
        }
    }

    /// Commits what `change` does. If it fails after its first change, the store halts, so all
    /// that can refuse the call must come before that.
    #[inline(always)]
    pub fn commit<T>(
        &mut self,
        reservation: Reservation,
        change: impl FnOnce(&mut Changes) -> Result<T>,
    ) -> Result<T> {
        if self.caller.read_only || !self.storage.has_at_hand(reservation) {
            self.make_room(reservation)?;
        }
        let EngineState { queues, events, flows, .. } = self.state;
        let mut changes = Changes {
            commit: Commit::begin(self.storage, self.fetched),
            queues,
            events,
            flows,
            now: self.now,
            caller: self.caller,
        };
        match change(&mut changes) {
            Ok(value) => {
                changes.commit.finish()?;
                Ok(value)
            }
            Err(error) => Err(changes.commit.abort(error)),
        }
    }

    #[cold]
    fn make_room(&mut self, reservation: Reservation) -> Result<()> {
        if self.caller.read_only {
            return Err(Error::read_only());
        }
        if self.caller.is_non_blocking { Err(Error::WouldBlock) } else { self.storage.get_room(reservation) }
    }

    /// A [commit](Self::commit) on one queue.
    #[inline(always)]
    pub fn edit<T>(
        &mut self,
        queue: QueueId,
        reservation: Reservation,
        edit: impl FnOnce(&mut QueueEdit) -> Result<T>,
    ) -> Result<T> {
        self.commit(
            reservation,
            #[inline(always)]
            |changes| edit(&mut changes.queue(queue)?),
        )
    }

    /// The number for a value that is about to be stored. A new shape gets a commit of its own first.
    #[inline(always)]
    pub fn admit_shape(&mut self, id: QueueId, role: ShapeRole, encoding: &Encoding) -> Result<ShapeNo> {
        let queue = self.queue(id)?;
        match queue.shapes.number(role, encoding, &queue.settings) {
            Some(number) => Ok(number),
            None => self.admit_new_shape(id, role, encoding),
        }
    }

    #[cold]
    fn admit_new_shape(&mut self, id: QueueId, role: ShapeRole, encoding: &Encoding) -> Result<ShapeNo> {
        self.edit(id, Reservation::NONE, |edit| edit.shapes().admit(role, encoding))
    }
}

/// A commit under way.
pub(crate) struct Changes<'s> {
    pub commit: Commit<'s>,
    pub queues: &'s mut Queues,
    pub events: &'s mut Events,
    pub flows: &'s mut Flows,
    pub now: &'s Now<'s>,
    pub caller: &'s Caller,
}

impl<'s> Changes<'s> {
    #[inline(always)]
    pub fn queue(&mut self, id: QueueId) -> Result<QueueEdit<'_, 's>> {
        Ok(QueueEdit {
            commit: &mut self.commit,
            queue: self.queues.touch(id)?,
            events: self.events,
            flows: self.flows,
            now: self.now,
            caller: self.caller,
        })
    }

    #[inline]
    pub fn flows(&mut self) -> FlowsEdit<'_, 's> {
        FlowsEdit { commit: &mut self.commit, flows: self.flows }
    }
}

/// One queue, open for change within a commit.
pub(crate) struct QueueEdit<'a, 's> {
    pub commit: &'a mut Commit<'s>,
    pub queue: &'a mut QueueState,
    pub events: &'a mut Events,
    pub flows: &'a mut Flows,
    pub now: &'a Now<'a>,
    pub caller: &'a Caller,
}

impl<'s> QueueEdit<'_, 's> {
    #[inline]
    pub fn tree(&self, kind: TreeKind) -> TreeId {
        self.queue.id.tree(kind)
    }

    #[inline(always)]
    pub fn first(&self, kind: TreeKind) -> Option<Key> {
        self.commit.trees().first(self.tree(kind))
    }

    /// Whether anybody must be told of single jobs as they move. For most queues this is all that listeners,
    /// waiters for jobs, rendezvous and bulk changes cost.
    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        let QueueState { waiters, sweeps, .. } = &*self.queue;
        self.events.has_listeners()
            | self.events.has_waiters()
            | !waiters.senders.is_empty()
            | !sweeps.is_empty()
    }

    #[inline]
    pub fn keys(&mut self) -> KeysEdit<'_, 's> {
        KeysEdit { commit: self.commit, queue: self.queue.id, now: self.now }
    }

    #[inline]
    pub fn flows(&mut self) -> FlowsEdit<'_, 's> {
        FlowsEdit { commit: self.commit, flows: self.flows }
    }

    /// From the first call on, the queue keeps track of groups.
    pub fn groups(&mut self) -> GroupsEdit<'_, 's> {
        let QueueState { id, groups, settings, leases, kept_places, .. } = self.queue;
        let groups = groups.get_or_insert_with(|| {
            Box::new(Groups::new(settings, kept_places, leases.len() as u32, self.now))
        });
        GroupsEdit { commit: self.commit, queue: *id, groups, now: self.now }
    }

    pub fn schedules(&mut self) -> SchedulesEdit<'_, 's> {
        self.queue.may_have_timers = true;
        SchedulesEdit {
            commit: self.commit,
            queue: self.queue.id,
            schedules: &mut self.queue.schedules,
            now: self.now,
        }
    }

    pub fn shapes(&mut self) -> ShapesEdit<'_, 's> {
        ShapesEdit { commit: self.commit, queue: self.queue.id, shapes: &mut self.queue.shapes }
    }
}
