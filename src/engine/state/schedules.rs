//! A queue's schedules, by name and by their next slot. This is memory only; `policy::schedules`
//! keeps it in step with the trees.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{ScheduleInfo, Timestamp, Timetable};

#[derive(Default)]
pub(crate) struct Schedules {
    by_name: BTreeMap<String, StoredSchedule>,
    /// The *armed* schedules, which fire by themselves, by their next slot.
    slots: BTreeSet<(Timestamp, String)>,
    /// Those that missed a slot while the store was closed. The first taker arms them, so that a
    /// program can first edit or remove them, and looking into a store fires nothing.
    overdue: Vec<String>,
    /// From then until they have fired, which may take that taker several steps.
    pub is_catching_up: bool,
    last_number: i64,
}

#[derive(Clone)]
pub(crate) struct StoredSchedule {
    /// What it is stored under.
    pub number: i64,
    pub info: ScheduleInfo,
    /// `None` if this build or machine cannot read its rule. It is then kept but never fires.
    pub timetable: Option<Timetable>,
}

impl Schedules {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&StoredSchedule> {
        self.by_name.get(name)
    }

    /// In order of their names.
    pub fn infos(&self) -> Vec<ScheduleInfo> {
        self.by_name.values().map(|schedule| schedule.info.clone()).collect()
    }

    /// The earliest slot of an armed schedule, and that schedule's name.
    pub fn next_slot(&self) -> Option<(Timestamp, &str)> {
        self.slots.first().map(|(slot, name)| (*slot, name.as_str()))
    }

    pub fn next_number(&self) -> i64 {
        self.last_number + 1
    }

    /// The name must be free. The schedule is armed unless its next slot has passed by `now`.
    pub fn insert(&mut self, schedule: StoredSchedule, now: Timestamp) {
        let (name, next) = (schedule.info.name.clone(), schedule.info.next);
        self.last_number = self.last_number.max(schedule.number);
        self.by_name.insert(name.clone(), schedule);
        if next > now { self.arm(&name) } else { self.overdue.push(name) }
    }

    pub fn remove(&mut self, name: &str) -> Option<StoredSchedule> {
        let schedule = self.by_name.remove(name)?;
        self.slots.remove(&(schedule.info.next, name.to_owned()));
        Some(schedule)
    }

    pub fn arm(&mut self, name: &str) {
        if let Some(StoredSchedule { info, timetable: Some(_), .. }) = self.by_name.get(name)
            && info.next != Timestamp::MAX
        {
            self.slots.insert((info.next, name.to_owned()));
        }
    }

    pub fn arm_overdue(&mut self) {
        let overdue = std::mem::take(&mut self.overdue);
        overdue.iter().for_each(|name| self.arm(name));
        self.is_catching_up |= !overdue.is_empty();
    }
}
