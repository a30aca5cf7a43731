//! Stored schedules. Pushing a slot's job and moving the schedule on are one commit, so a slot
//! fires once whatever a crash or the clock does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::edit::Edit;
use super::step::{Patience, Step};
use super::trees::{Kind, decode_json, encode_json, numbered};
use super::{Engine, QueueId};
use crate::Result;
use crate::form::Formed;
use crate::job::{JobId, JobOptions};
use crate::schedule::{Schedule, ScheduleInfo, Timetable};
use crate::storage::{Key, Purpose};
use crate::time::Timestamp;

/// Caps the bytes that one catch-up may push, as a schedule's payload can be large.
const MAX_CATCH_UP_BYTES: usize = 256 << 20;
/// What a schedule's job adds to a commit besides its payload, at most or thereabouts.
const JOB_OVERHEAD_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Schedules {
    by_name: BTreeMap<String, Entry>,
    /// The schedules that fire by themselves, by their next slot.
    slots: BTreeSet<(Timestamp, String)>,
    /// Those that missed a slot while the store was closed. They wait for the first taker, so
    /// that a program can first edit or remove them, and looking into a store fires nothing.
    overdue: Vec<String>,
    last_number: i64,
}

struct Entry {
    /// What it is stored under.
    number: i64,
    info: ScheduleInfo,
    /// `None` if this build or machine cannot read its rule. It is then kept but never fires.
    timetable: Option<Timetable>,
}

impl Schedules {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn next_slot(&self) -> Option<Timestamp> {
        self.slots.first().map(|(slot, _)| *slot)
    }

    fn insert(&mut self, entry: Entry, armed: bool) {
        let name = entry.info.name.clone();
        self.last_number = self.last_number.max(entry.number);
        if entry.timetable.is_some() && entry.info.next != Timestamp::MAX {
            if armed {
                self.slots.insert((entry.info.next, name.clone()));
            } else {
                self.overdue.push(name.clone());
            }
        }
        self.by_name.insert(name, entry);
    }

    fn remove(&mut self, name: &str) -> Option<Entry> {
        let entry = self.by_name.remove(name)?;
        self.slots.remove(&(entry.info.next, name.to_owned()));
        Some(entry)
    }

    fn arm_overdue(&mut self) {
        for name in std::mem::take(&mut self.overdue) {
            if let Some(entry) = self.remove(&name) {
                self.insert(entry, true);
            }
        }
    }
}

impl Engine {
    /// Adds a schedule or replaces the one of that name.
    pub fn set_schedule(
        &self,
        queue: QueueId,
        name: &str,
        schedule: Schedule,
        options: JobOptions,
        payload: Arc<[u8]>,
    ) -> Result<()> {
        let timetable = schedule.rule.compile()?;
        let wanted =
            ScheduleInfo { name: name.to_owned(), schedule, options, next: Timestamp::MAX, last_job: None };
        wanted.check()?;
        self.run(Patience::None, |txn| {
            if txn.core.importing {
                return Err(crate::Error::Importing);
            }
            txn.edit(queue)?.set_schedule(wanted.clone(), &timetable, &payload).map(Step::Done)
        })
    }

    /// Returns whether there was one.
    pub fn remove_schedule(&self, queue: QueueId, name: &str) -> Result<bool> {
        self.edit(queue, |edit| {
            edit.reserve_for_moves()?;
            edit.remove_schedule(name)
        })
    }

    /// In order of their names.
    pub fn schedules(&self, queue: QueueId) -> Result<Vec<ScheduleInfo>> {
        self.read(|core| {
            Ok(core.queue(queue)?.schedules.by_name.values().map(|entry| entry.info.clone()).collect())
        })
    }
}

impl Edit<'_> {
    pub fn load_schedules(&mut self) -> Result<()> {
        let (tree, schedules, now) = (self.tree(Kind::Schedules), &mut self.queue.schedules, self.now.wall());
        self.storage.reader().for_each(tree, |forest, key, value| {
            let Formed::<ScheduleInfo>(info) = decode_json(forest, &value.head)?;
            let timetable = info.timetable_or_warn();
            let armed = info.next > now;
            schedules.insert(Entry { number: key.rank, info, timetable }, armed);
            Ok(())
        })
    }

    fn set_schedule(
        &mut self,
        mut info: ScheduleInfo,
        timetable: &Timetable,
        payload: &Arc<[u8]>,
    ) -> Result<()> {
        let now = self.now.wall();
        info.next = timetable.after(now, now);
        if let Some((number, old)) =
            self.queue.schedules.by_name.get(&info.name).map(|entry| (entry.number, entry.info.clone()))
        {
            if (&old.schedule, &old.options) == (&info.schedule, &info.options)
                && self.schedule_payload(number)? == *payload
            {
                // Registered again as it was, so what it missed is dealt with by its policy.
                if let Some(entry) = self.queue.schedules.remove(&info.name) {
                    self.queue.schedules.insert(entry, true);
                }
                return self.fire_if_due(&info.name).or_else(ignore_full_disk);
            }
            // An edit catches up on nothing, and keeps the beat of a rule that did not change.
            info.last_job = old.last_job;
            if old.schedule.rule == info.schedule.rule {
                info.next = if old.next > now { old.next } else { timetable.after(now, old.next) };
            }
        }
        self.storage.reserve(payload.len(), Purpose::Grow)?;
        self.store_schedule(info, Some(timetable.clone()), payload.clone())
    }

    /// Stores a schedule as it is given, in place of any of that name.
    pub fn store_schedule(
        &mut self,
        info: ScheduleInfo,
        timetable: Option<Timetable>,
        payload: Arc<[u8]>,
    ) -> Result<()> {
        let head = encode_json(&Formed(info.clone()))?;
        self.remove_schedule(&info.name)?;
        let (number, armed) = (self.queue.schedules.last_number + 1, info.next > self.now.wall());
        self.storage.put(self.tree(Kind::Schedules), numbered(number), head, payload);
        self.queue.schedules.insert(Entry { number, info, timetable }, armed);
        self.queue.may_have_chores = true;
        Ok(())
    }

    fn remove_schedule(&mut self, name: &str) -> Result<bool> {
        let Some(entry) = self.queue.schedules.by_name.get(name) else { return Ok(false) };
        self.storage.remove(self.tree(Kind::Schedules), numbered(entry.number))?;
        Ok(self.queue.schedules.remove(name).is_some())
    }

    /// Like [`fire_schedules`](Self::fire_schedules), except that a full disk must not stop a
    /// taker from draining. The slots stay due, and the timekeeper reports it.
    pub fn fire_schedules_for_taker(&mut self) -> Result<bool> {
        self.queue.schedules.arm_overdue();
        self.fire_schedules().or_else(|error| ignore_full_disk(error).map(|()| true))
    }

    /// Fires a slice of the schedules that are due, and returns whether that was all of them.
    pub fn fire_schedules(&mut self) -> Result<bool> {
        while let Some((slot, name)) = self.queue.schedules.slots.first().cloned()
            && slot <= self.now.wall()
            && !self.queue.closed
        {
            if self.storage.slice_is_full() {
                return Ok(false);
            }
            self.fire_if_due(&name)?;
        }
        Ok(true)
    }

    fn fire_if_due(&mut self, name: &str) -> Result<()> {
        let now = self.now.wall();
        let Some(Entry { number, info, timetable: Some(timetable) }) = self.queue.schedules.by_name.get(name)
        else {
            return Ok(());
        };
        if info.next > now || self.queue.closed {
            return Ok(());
        }
        let (number, mut info, timetable) = (*number, info.clone(), timetable.clone());
        let payload = self.schedule_payload(number)?;
        let job_bytes = payload.len() + JOB_OVERHEAD_BYTES;
        let mut jobs =
            timetable.jobs_due(info.next, now, info.schedule.missed).min(1 + MAX_CATCH_UP_BYTES / job_bytes);
        if info.schedule.skip_if_unfinished {
            jobs = if self.is_unfinished(info.last_job)? { 0 } else { jobs.min(1) };
        }
        self.storage.reserve(jobs * job_bytes, Purpose::Grow)?;
        self.storage.reserve_ids(jobs as u64)?;

        for _ in 0..jobs {
            info.last_job = Some(self.push(payload.clone(), &info.options, None)?);
        }
        info.next = timetable.after(now, info.next);
        let (tree, key) = (self.tree(Kind::Schedules), numbered(number));
        let stored = self.storage.lift(tree, key)?;
        self.storage.place(stored, tree, key, encode_json(&Formed(info.clone()))?, &[])?;
        self.queue.schedules.remove(name);
        self.queue.schedules.insert(Entry { number, info, timetable: Some(timetable) }, true);
        Ok(())
    }

    fn schedule_payload(&mut self, number: i64) -> Result<Arc<[u8]>> {
        let tree = self.tree(Kind::Schedules);
        let forest = self.storage.reader();
        let value = forest
            .get(tree, numbered(number))?
            .ok_or_else(|| forest.corrupt("a schedule's entry is missing"))?;
        forest.load(&value.body)
    }

    fn is_unfinished(&mut self, job: Option<JobId>) -> Result<bool> {
        let Some(JobId(id)) = job else { return Ok(false) };
        for tree in [Kind::Running, Kind::Ready, Kind::Scheduled].map(|kind| self.tree(kind)) {
            let found: Option<Key> = self.storage.reader().find_id(tree, id)?;
            if found.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A full disk is met before a firing changes anything, so what went before it can still commit.
pub(super) fn ignore_full_disk(error: crate::Error) -> Result<()> {
    if error.is_disk_full() { Ok(()) } else { Err(error) }
}
