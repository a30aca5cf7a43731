//! Reading a queue: counts, statistics and pages of jobs.

use super::queue::Queue;
use super::trees::{Kind, decode_record};
use super::{Core, Engine, QueueId};
use crate::Result;
use crate::job::{Counts, Cursor, Job, State, Stats, Totals};
use crate::storage::{Forest, Key, Value};
use crate::time::Timestamp;

const PAGE_JOBS: usize = 1024;
/// How many groups to ask for the next job before settling for any ready one.
const MAX_GROUPS_ASKED: usize = 16;

impl Queue {
    fn counts(&self, forest: &Forest) -> Counts {
        let count = |state| Kind::holding(state).iter().map(|&kind| self.count(forest, kind)).sum();
        Counts {
            ready: count(State::Ready),
            scheduled: count(State::Scheduled),
            running: count(State::Running),
            completed: count(State::Completed),
            failed: count(State::Failed),
            cancelled: count(State::Cancelled),
        }
    }

    pub fn view(&self, forest: &Forest, cursor: Cursor, value: &Value) -> Result<Job> {
        let record = decode_record(forest, cursor.key, &value.head)?;
        Ok(Job {
            queue: self.settings.name.clone(),
            codec: self.settings.codec,
            cursor,
            max_attempts: record.details.max_attempts.unwrap_or(self.settings.max_attempts),
            record,
            body: forest.load(&value.body)?,
        })
    }

    /// Since when the job that would be taken next has been ready or due.
    fn next_ready_since(&self, forest: &mut Forest, now: Timestamp) -> Result<Option<Timestamp>> {
        let ready = self.id.tree(Kind::Ready);
        let floors = self.groups.iter().flat_map(|groups| groups.allowed_floors()).take(MAX_GROUPS_ASKED);
        let in_turn =
            floors.map(|floor| forest.first_in_lane(ready, floor)).find_map(Result::transpose).transpose()?;
        if let Some(key) = in_turn.or(forest.first(ready))
            && let Some(value) = forest.get(ready, key)?
        {
            return Ok(Some(decode_record(forest, key, &value.head)?.updated));
        }
        Ok(forest
            .first(self.id.tree(Kind::Scheduled))
            .map(|key| Timestamp(key.rank))
            .filter(|due| *due <= now))
    }
}

impl Engine {
    pub fn len(&self, id: QueueId) -> usize {
        self.peek(id, |queue, core| queue.len(core.storage.forest())).unwrap_or(0)
    }

    pub fn counts(&self, id: QueueId) -> Counts {
        self.peek(id, |queue, core| queue.counts(core.storage.forest())).unwrap_or_default()
    }

    pub fn stats(&self, id: QueueId) -> Result<Stats> {
        self.read(|Core { queues, storage, .. }| {
            let (queue, forest, now) =
                (queues.get(&id).ok_or(crate::Error::QueueDeleted)?, storage.reader(), self.clock.wall());
            Ok(Stats {
                name: queue.name(),
                codec: queue.settings.codec,
                paused: queue.settings.paused,
                counts: queue.counts(forest),
                totals: Totals::from_counters(forest.counters(id.space())),
                next_waited: queue.next_ready_since(forest, now)?.map(|since| now.since(since)),
            })
        })
    }

    /// In order of their names. A queue that is deleted meanwhile is left out.
    pub fn all_stats(&self) -> Result<Vec<Stats>> {
        let stats = self.queues()?.into_iter().map(|queue| self.stats(queue.id));
        stats.filter(|stats| !matches!(stats, Err(crate::Error::QueueDeleted))).collect()
    }

    /// The next few jobs of one state from `from` on. Only the end gives none.
    pub fn page(&self, id: QueueId, state: State, from: Key) -> Result<Vec<Job>> {
        self.read(|core| {
            let mut entries = Vec::new();
            // A state may span two trees, and past the end of one's page the other's is not in order.
            let mut horizon = None;
            for &kind in Kind::holding(state) {
                let page = core.storage.reader().scan(id.tree(kind), from, PAGE_JOBS)?;
                horizon = crate::storage::lesser(horizon, page.last().map(|(last, _)| *last));
                entries.extend(page);
            }
            entries.retain(|(key, _)| Some(*key) <= horizon);
            entries.sort_by_key(|(key, _)| *key);
            let queue = core.queue(id)?;
            entries
                .iter()
                .map(|(key, value)| queue.view(core.storage.forest(), Cursor { state, key: *key }, value))
                .collect()
        })
    }
}
