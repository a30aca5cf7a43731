//! Schedules in the trees.

use crate::engine::state::layout::{TreeKind, decode_json, encode_json, numbered};
use crate::engine::state::schedules::{Schedules, StoredSchedule};
use crate::model::{Now, Private, QueueId, Result, ScheduleInfo, SharedBytes, Timetable};
use crate::storage::{Commit, TreeId, Trees};

/// Reads a queue's stored schedules.
pub(crate) fn load_schedules(trees: &mut Trees, queue: QueueId, now: &Now) -> Result<Schedules> {
    let mut schedules = Schedules::default();
    trees.for_each(queue.tree(TreeKind::Schedules), |trees, key, value| {
        decode_json(trees, &value.head).map(|Private::<ScheduleInfo>(info)| {
            let timetable = info.timetable_or_warn();
            schedules.insert(StoredSchedule { number: key.rank, info, timetable }, now.wall());
        })
    })?;
    Ok(schedules)
}

/// The payload of the jobs that the schedule pushes.
pub(crate) fn stored_payload(
    trees: &mut Trees,
    queue: QueueId,
    schedule: &StoredSchedule,
) -> Result<SharedBytes> {
    let value = trees.get(queue.tree(TreeKind::Schedules), numbered(schedule.number))?;
    trees.load(&value.ok_or_else(|| trees.corrupt("a schedule's entry is missing"))?.body)
}

/// One queue's schedules, open for change.
pub(crate) struct SchedulesEdit<'a, 's> {
    pub commit: &'a mut Commit<'s>,
    pub queue: QueueId,
    pub schedules: &'a mut Schedules,
    pub now: &'a Now<'a>,
}

impl SchedulesEdit<'_, '_> {
    /// Stores a schedule as it is given, in place of any of that name.
    pub fn store(
        &mut self,
        info: ScheduleInfo,
        timetable: Option<Timetable>,
        payload: SharedBytes,
    ) -> Result<()> {
        let head = encode_json(&Private(info.clone()))?;
        self.remove(&info.name)?;
        let number = self.schedules.next_number();
        self.commit.put(self.tree(), numbered(number), &head, &payload);
        self.schedules.insert(StoredSchedule { number, info, timetable }, self.now.wall());
        Ok(())
    }

    /// Stores where a schedule stands now, and keeps its payload.
    pub fn update(&mut self, schedule: StoredSchedule) -> Result<()> {
        let (tree, key) = (self.tree(), numbered(schedule.number));
        let head = encode_json(&Private(schedule.info.clone()))?;
        let entry = self.commit.detach(tree, key)?;
        self.commit.attach(entry, tree, key, head, None);
        self.schedules.remove(&schedule.info.name);
        self.schedules.insert(schedule, self.now.wall());
        Ok(())
    }

    /// Returns whether there was one.
    pub fn remove(&mut self, name: &str) -> Result<bool> {
        let Some(schedule) = self.schedules.get(name) else { return Ok(false) };
        self.commit.remove(self.tree(), numbered(schedule.number))?;
        Ok(self.schedules.remove(name).is_some())
    }

    fn tree(&self) -> TreeId {
        self.queue.tree(TreeKind::Schedules)
    }
}
