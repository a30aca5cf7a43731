//! Groups in the trees: their stored floors and rules, and finding the job whose turn it is.

use std::sync::Arc;

use super::edit::Edit;
use super::groups::{GroupRule, Groups};
use super::take::Next;
use super::trees::{Kind, decode_json, encode_json, numbered};
use super::{Engine, QueueId};
use crate::Result;
use crate::job::check_name;
use crate::storage::{Forest, Head, Key, Lane, Purpose};
use crate::wire::{Reader, Writer};

/// The entry that lets a reopen know a group and its least score without reading its jobs.
pub(super) struct StoredGroup {
    pub name: Arc<str>,
    pub floor: Key,
}

impl StoredGroup {
    pub fn decode(forest: &Forest, key: Key, head: &[u8]) -> Result<Self> {
        let mut input = Reader::new(head);
        let mut read = || {
            let floor = Key { lane: Lane(key.rank.try_into().ok()?), rank: input.i64()?, id: 0 };
            Some(Self { floor, name: input.text()?.into() })
        };
        read().ok_or_else(|| forest.corrupt(format!("the entry of group {} makes no sense", key.rank)))
    }
}

impl Engine {
    /// Changes and stores the rule of one group.
    pub fn change_group_rule(
        &self,
        queue: QueueId,
        group: &str,
        change: impl Fn(&mut GroupRule),
    ) -> Result<()> {
        check_name("group name", group)?;
        self.edit(queue, |edit| {
            edit.storage.reserve(0, Purpose::Drain)?;
            edit.change_group_rule(group, &change)
        })
    }
}

impl Edit<'_> {
    pub fn groups(&mut self) -> &mut Groups {
        let queue = &mut *self.queue;
        queue.groups.get_or_insert_with(|| {
            Box::new(Groups::new(queue.settings.group_limits, queue.leases.len() as u32, self.now))
        })
    }

    /// Reads the stored groups and rules, when the store opens.
    pub fn load_groups(&mut self) -> Result<()> {
        let now = self.now;
        let (groups, rules) = (self.tree(Kind::Groups), self.tree(Kind::GroupRules));
        if self.count(Kind::Groups) + self.count(Kind::GroupRules) == 0
            && self.queue.settings.group_limits.is_unlimited()
        {
            return Ok(());
        }
        let mut loaded = Groups::new(self.queue.settings.group_limits, 0, now);
        self.storage.reader().for_each(rules, |forest, key, value| {
            decode_json(forest, &value.head).map(|rule| loaded.set_rule(Some(key.rank), rule, now))
        })?;
        self.storage.reader().for_each(groups, |forest, key, value| {
            StoredGroup::decode(forest, key, &value.head).map(|StoredGroup { name, floor }| {
                loaded.add(name, floor.lane);
                loaded.set_floor(floor.lane, Some(floor), now);
            })
        })?;
        self.queue.groups = Some(Box::new(loaded));
        Ok(())
    }

    /// Gives a job that is becoming ready its lane, and keeps its group's floor at or below it.
    pub fn join_group(&mut self, group: Option<&Arc<str>>, key: Key) -> Result<Key> {
        let key = Key { lane: self.groups().lane_of(group), ..key };
        if self.groups().floor(key.lane).is_none_or(|floor| key < floor) {
            self.set_floor(key.lane, Some(key))?;
        }
        Ok(key)
    }

    pub fn next_in_turn(&mut self) -> Result<Next> {
        let ready = self.tree(Kind::Ready);
        while let Some(floor) = self.groups().front() {
            match self.storage.reader().first_in_lane(ready, floor)? {
                Some(key) if key.rank == floor.rank => return Ok(Next::Job(key)),
                // The floor was too low, so it may not be this group's turn after all.
                first => self.set_floor(floor.lane, first)?,
            }
            if self.storage.slice_is_full() {
                return Ok(Next::Unfinished);
            }
        }
        Ok(Next::Nothing)
    }

    /// Only the floor's score is stored, so most claims write nothing for their group.
    fn set_floor(&mut self, lane: Lane, floor: Option<Key>) -> Result<()> {
        let (old, new) = (self.groups().floor(lane).map(|key| key.rank), floor.map(|key| key.rank));
        if lane != Lane(0) && old != new {
            let (tree, key) = (self.tree(Kind::Groups), numbered(lane.0));
            if old.is_some() {
                self.storage.remove(tree, key)?;
            }
            if let Some(score) = new {
                let mut head = Head::new();
                head.i64(score);
                head.short(self.groups().name(lane).as_bytes());
                self.storage.put(tree, key, head, Arc::default());
            }
        }
        let now = self.now;
        self.groups().set_floor(lane, floor, now);
        Ok(())
    }

    /// Lets groups run whose rest or pause is over. Returns whether that was all of them.
    pub fn wake_groups(&mut self) -> Result<bool> {
        let now = self.now;
        self.groups().end_rests(now);
        while let Some(group) = self.groups().pause_to_end(now) {
            if self.storage.slice_is_full() {
                return Ok(false);
            }
            self.change_group_rule(&group, |rule| rule.paused_until = None)?;
        }
        Ok(true)
    }

    pub fn change_group_rule(&mut self, group: &str, change: impl FnOnce(&mut GroupRule)) -> Result<()> {
        let (number, old) = self.groups().rule(group);
        let mut rule = old.clone();
        change(&mut rule);
        rule.limits.check()?;
        if rule == old {
            return Ok(());
        }
        let (tree, head) = (self.tree(Kind::GroupRules), encode_json(&rule)?);
        if let Some(number) = number {
            self.storage.remove(tree, numbered(number))?;
        }
        let says_something = !rule.limits.is_unlimited() || rule.paused_until.is_some();
        let number = says_something.then(|| number.unwrap_or(self.groups().next_rule_number()));
        if let Some(number) = number {
            self.storage.put(tree, numbered(number), head, Arc::default());
        }
        let now = self.now;
        self.groups().set_rule(number, rule, now);
        Ok(())
    }
}
