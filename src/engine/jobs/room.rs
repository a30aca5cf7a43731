//! Whether the queues of a commit have room for its jobs, and what happens if one has not.

use super::dropping::drop_for;
use crate::engine::runtime::context::StepContext;
use crate::engine::runtime::step::Step;
use crate::engine::runtime::turn::Turn;
use crate::engine::state::queue::QueueState;
use crate::model::{Cap, Error, NewJob, QueueId, Result, Room, RoomWanted, WhenFull};
use crate::storage::{Reservation, Trees};

/// What a commit adds to each queue that has a cap.
#[derive(Default)]
pub(super) struct Shares {
    by_queue: Vec<(QueueId, Room)>,
    disk_bytes: u64,
}

impl Shares {
    pub fn add(&mut self, job: &NewJob) {
        let share = self.note_on_disk(job);
        // A job that waits for others takes no room in its queue until they are done.
        if job.options.prerequisites().is_empty() {
            *share = share.and(job);
        }
    }

    /// For a push that updates a job of `queue`. If that takes room there, its payload had `replaced_bytes`.
    pub fn add_update(&mut self, job: &NewJob, queue: &QueueState, replaced_bytes: Option<usize>) {
        let (alone, share) = (Room::default().and(job).bytes, self.note_on_disk(job));
        share.bytes += match replaced_bytes {
            // So that it is refused as one that can never fit.
            _ if queue.settings.max_bytes.is_some_and(|max| alone > max) => alone,
            Some(bytes) => job.payload.bytes.len().saturating_sub(bytes) as u64,
            None => 0,
        };
    }

    /// Returns the share of its queue.
    fn note_on_disk(&mut self, job: &NewJob) -> &mut Room {
        let index = self.by_queue.iter().rposition(|(queue, _)| *queue == job.queue).unwrap_or_else(|| {
            self.by_queue.push((job.queue, Room::default()));
            self.by_queue.len() - 1
        });
        self.disk_bytes += Room::default().and(job).disk_bytes;
        &mut self.by_queue[index].1
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_queue.is_empty()
    }

    fn iter(&self) -> impl Iterator<Item = (QueueId, Room)> {
        self.by_queue.iter().map(|&(queue, share)| {
            (queue, Room { disk_bytes: self.disk_bytes, is_for_a_push: true, ..share })
        })
    }

    /// It is done if every queue has room or can make some. Otherwise the push waits or fails.
    pub fn admit(&self, step: &mut StepContext, turn: &mut Turn) -> Result<Step<()>> {
        let (trees, mut full) = (step.storage.trees(), None);
        for (id, room) in self.iter() {
            let queue = step.queue(id)?;
            if let Some(cap) = queue.cap_below(trees, room) {
                return Err(room.never_fits(cap, queue.name()));
            }
            let cap = match queue.settings.when_full {
                WhenFull::DropOldest => cap_beyond_drops(queue, trees, room),
                _ => turn.cap_in_the_way(queue, trees, room),
            };
            let is_awaited = queue.settings.when_full == WhenFull::Wait;
            // A refusal comes before a wait.
            if let Some(cap) = cap.filter(|_| full.is_none_or(|other: RoomWanted| other.is_awaited)) {
                full = Some(RoomWanted { queue: id, room, cap, is_awaited });
            }
        }
        let Some(wanted) = full else { return Ok(Step::Done(())) };
        let queue = step.queue(wanted.queue)?;
        if !(wanted.is_awaited && (step.may_sleep || turn.caller_waits && queue.stopped)) {
            Err(wanted.full(queue.name()))
        } else if queue.stopped {
            Err(Error::Stopped { queue: queue.name() })
        } else {
            turn.wait(step, wanted.queue, wanted.room)
        }
    }

    /// For a commit that nothing else refuses. Returns false if it has had to drop jobs, so that it must be planned again.
    pub fn make_room(&self, step: &mut StepContext) -> Result<bool> {
        for (id, room) in self.iter() {
            let (queue, trees) = (step.queue(id)?, step.storage.trees());
            // A commit with an ack passes a cap that it can never fit, and then drops nothing.
            if queue.settings.when_full == WhenFull::DropOldest
                && queue.cap_in_the_way(trees, room, 0).is_some()
                && queue.cap_below(trees, room).or_else(|| cap_beyond_drops(queue, trees, room)).is_none()
            {
                return step.edit(id, Reservation::FOR_MOVES, |edit| drop_for(edit, room)).map(|()| false);
            }
        }
        Ok(true)
    }
}

/// The store's cap, if the rest of the store leaves no room even without all the jobs that this queue could drop.
fn cap_beyond_drops(queue: &QueueState, trees: &Trees, room: Room) -> Option<Cap> {
    trees
        .disk_cap()
        .filter(|_| trees.excess_over_cap(room.disk_bytes) > queue.bytes(trees))
        .map(|cap| Cap::Disk(cap.bytes()))
}
