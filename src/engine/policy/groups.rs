//! Groups in the trees: their stored floors and rules, and finding the job whose turn it is.

use std::sync::Arc;

use crate::engine::state::groups::{Groups, Standing};
use crate::engine::state::layout::{TreeKind, decode_json, encode_json, numbered};
use crate::engine::state::queue::QueueState;
use crate::model::{GroupRule, Now, QueueId, Reader, Result, Writer};
use crate::storage::{Commit, Head, Key, Lane, Trees};

/// The entry that lets a reopen know a group and its least score without reading its jobs.
pub(crate) struct StoredGroup {
    pub name: Arc<str>,
    pub floor: Key,
}

impl StoredGroup {
    pub fn decode(trees: &Trees, key: Key, head: &[u8]) -> Result<Self> {
        let mut input = Reader::new(head);
        let mut read = || {
            let floor = Key { lane: Lane(key.rank.try_into().ok()?), rank: input.i64()?, id: 0 };
            Some(Self { floor, name: input.text()?.into() })
        };
        read().ok_or_else(|| trees.corrupt(format!("the entry of group {} makes no sense", key.rank)))
    }
}

/// Reads a queue's stored groups and rules. `None` if it has no use for groups.
pub(crate) fn load_groups(trees: &mut Trees, queue: &QueueState, now: &Now) -> Result<Option<Groups>> {
    let (floors, rules) = (queue.id.tree(TreeKind::Groups), queue.id.tree(TreeKind::GroupRules));
    let charged = trees.len(queue.id.tree(TreeKind::Charged));
    if trees.len(floors) + trees.len(rules) + charged == 0 && queue.settings.group_limits.is_unlimited() {
        return Ok(None);
    }
    let mut groups = Groups::new(&queue.settings, &queue.kept_places, 0, now);
    groups.has_budgets |= charged > 0;
    trees.for_each(rules, |trees, key, value| {
        decode_json(trees, &value.head).map(|rule| groups.set_rule(Some(key.rank), rule, now))
    })?;
    trees.for_each(floors, |trees, key, value| {
        StoredGroup::decode(trees, key, &value.head).map(|StoredGroup { name, floor }| {
            groups.add(name, floor.lane);
            groups.set_floor(floor.lane, Some(floor), now);
        })
    })?;
    Ok(Some(groups))
}

/// Reads what [`GroupsEdit::join`] needs for a job with this score or a higher one.
pub(crate) fn prefetch_join(
    trees: &mut Trees,
    queue: &QueueState,
    group: Option<&str>,
    score: i64,
) -> Result<()> {
    let tree = queue.id.tree(TreeKind::Groups);
    let Some((groups, name)) = queue.groups.as_ref().zip(group).filter(|_| trees.has_runs(tree)) else {
        return Ok(());
    };
    groups.lane_with_floor_above(name, score).map_or(Ok(()), |lane| trees.prefetch(tree, numbered(lane.0)))
}

/// Whether any job is ready that no spent budget holds back.
pub(crate) fn has_job_within_budget(trees: &mut Trees, queue: &QueueState) -> Result<bool> {
    let has_jobs = queue.count(trees, TreeKind::Ready) > 0;
    let Some(groups) = queue.groups.as_ref().filter(|groups| has_jobs && groups.has_budgets) else {
        return Ok(has_jobs);
    };
    let first = groups.standings().find_map(|standing| first_job(trees, queue.id, standing).transpose());
    Ok(first.transpose()?.is_some())
}

#[inline]
fn first_job(
    trees: &mut Trees,
    queue: QueueId,
    Standing { floor, is_spent }: Standing,
) -> Result<Option<Key>> {
    trees.first_in_lane(queue.tree(if is_spent { TreeKind::Charged } else { TreeKind::Ready }), floor)
}

/// Reads what [`GroupsEdit::charge`] needs for the ready job at `key`.
#[inline]
fn prefetch_charge(trees: &mut Trees, queue: QueueId, groups: &Groups, key: Option<Key>) -> Result<()> {
    let Some(key) = key.filter(|_| groups.has_budgets) else { return Ok(()) };
    trees.prefetch(queue.tree(TreeKind::Charged), key)?;
    let rule = groups.rule_number(key.lane).map(numbered);
    rule.map_or(Ok(()), |rule| trees.prefetch(queue.tree(TreeKind::GroupRules), rule))
}

/// What a search for the next ready job found.
pub(crate) enum NextJob {
    Found(Key),
    Nothing,
    /// The commit filled up with work that had to come first, so the search must be repeated.
    CommitFull,
}

/// One queue's groups, open for change.
pub(crate) struct GroupsEdit<'a, 's> {
    pub commit: &'a mut Commit<'s>,
    pub queue: QueueId,
    pub groups: &'a mut Groups,
    pub now: &'a Now<'a>,
}

impl GroupsEdit<'_, '_> {
    /// Gives a job that is becoming ready its lane, and keeps its group's floor at or below it.
    pub fn join(&mut self, group: Option<&Arc<str>>, key: Key) -> Result<Key> {
        let key = Key { lane: self.groups.lane_of(group), ..key };
        if self.groups.floor(key.lane).is_none_or(|floor| key < floor) {
            self.set_floor(key.lane, Some(key))?;
        }
        Ok(key)
    }

    /// For a job that has [joined](Self::join), and that its group's budget has counted before.
    pub fn join_charged(&mut self, key: Key) {
        self.commit.put(self.queue.tree(TreeKind::Charged), key, &[], &[]);
        self.groups.lower_charged_floor(key, self.now);
    }

    /// For the first start of a job from this lane. Returns whether a budget has counted it.
    pub fn charge(&mut self, lane: Lane) -> Result<bool> {
        let name = self.groups.name(lane).to_owned();
        let has_budget = self.groups.limits_of(&name).budget.is_some();
        if has_budget {
            self.change_rule(&name, |rule| rule.used = rule.used.saturating_add(1))?;
        }
        Ok(has_budget)
    }

    pub fn next_in_turn(&mut self) -> Result<NextJob> {
        let floors = self.queue.tree(TreeKind::Groups);
        while let Some(standing @ Standing { floor, is_spent }) = self.groups.front() {
            let read = |trees: &mut Trees| {
                let first = first_job(trees, self.queue, standing)?;
                if first.is_none_or(|key| key.rank != floor.rank) {
                    trees.prefetch(floors, numbered(floor.lane.0))?;
                }
                prefetch_charge(trees, self.queue, self.groups, first).map(|()| first)
            };
            let Some(first) = self.commit.try_read(read)? else { return Ok(NextJob::CommitFull) };
            match first {
                Some(key) if self.groups.stands_at_floor(key, floor) => return Ok(NextJob::Found(key)),
                // The floor was too low, so it may not be this group's turn after all.
                first if is_spent => self.groups.set_charged_floor(floor.lane, first, self.now),
                first => self.set_floor(floor.lane, first)?,
            }
            if self.commit.is_full() {
                return Ok(NextJob::CommitFull);
            }
        }
        Ok(NextJob::Nothing)
    }

    /// Like [`next_in_turn`](Self::next_in_turn), for a set whose last job is of this lane. If that group is ordered, only
    /// this set can take its next job, so it goes on there.
    pub fn next_for_set(&mut self, lane: Lane) -> Result<NextJob> {
        let other = match self.next_in_turn()? {
            NextJob::Found(key) => Some(key),
            NextJob::Nothing => None,
            NextJob::CommitFull => return Ok(NextJob::CommitFull),
        };
        let (ready, floor) = (self.queue.tree(TreeKind::Ready), self.groups.floor_for_set(lane));
        let read = |trees: &mut Trees| {
            trees.prefetch(self.queue.tree(TreeKind::Groups), numbered(lane.0))?;
            let own = floor.map_or(Ok(None), |floor| trees.first_in_lane(ready, floor))?;
            prefetch_charge(trees, self.queue, self.groups, own).map(|()| own)
        };
        let Some(own) = self.commit.try_read(read)? else { return Ok(NextJob::CommitFull) };
        let own = own.filter(|&own| self.groups.joins_set_before(own, other));
        own.map_or(Ok(()), |own| self.set_floor(lane, Some(own)))?;
        Ok(own.or(other).map_or(NextJob::Nothing, NextJob::Found))
    }

    /// Only the floor's score is stored, so most claims write nothing for their group.
    fn set_floor(&mut self, lane: Lane, floor: Option<Key>) -> Result<()> {
        let (old, new) = (self.groups.floor(lane).map(|key| key.rank), floor.map(|key| key.rank));
        if lane != Lane(0) && old != new {
            let (tree, key) = (self.queue.tree(TreeKind::Groups), numbered(lane.0));
            if old.is_some() {
                self.commit.remove(tree, key)?;
            }
            if let Some(score) = new {
                let mut head = Head::new();
                head.i64(score);
                head.short(self.groups.name(lane).as_bytes());
                self.commit.put(tree, key, &head, &[]);
            }
        }
        self.groups.set_floor(lane, floor, self.now);
        Ok(())
    }

    /// Lets groups run whose minimum interval or pause is over. Returns whether that was all of them.
    pub fn resume_due(&mut self) -> Result<bool> {
        self.groups.end_throttles(self.now);
        while let Some(group) = self.groups.pause_to_end(self.now) {
            let rule =
                (self.queue.tree(TreeKind::GroupRules), numbered(self.groups.rule(&group).0.unwrap_or(0)));
            if self.commit.is_full()
                || self.commit.try_read(|trees| trees.prefetch(rule.0, rule.1))?.is_none()
            {
                return Ok(false);
            }
            self.change_rule(&group, |rule| rule.paused_until = None)?;
        }
        Ok(true)
    }

    pub fn change_rule(&mut self, group: &str, change: impl FnOnce(&mut GroupRule)) -> Result<()> {
        let (number, old) = self.groups.rule(group);
        let mut rule = old.clone();
        change(&mut rule);
        rule.limits.check()?;
        if rule == old {
            return Ok(());
        }
        let (tree, head) = (self.queue.tree(TreeKind::GroupRules), encode_json(&rule)?);
        if let Some(number) = number {
            self.commit.remove(tree, numbered(number))?;
        }
        let says_something = !rule.limits.is_unlimited() || rule.paused_until.is_some() || rule.used > 0;
        let number = says_something.then(|| number.unwrap_or(self.groups.next_rule_number()));
        if let Some(number) = number {
            self.commit.put(tree, numbered(number), &head, &[]);
        }
        self.groups.set_rule(number, rule, self.now);
        Ok(())
    }
}
