//! Whose turn it is among a queue's groups. This is memory only; `policy::groups` keeps it in step
//! with the trees.
//!
//! Each group with ready jobs has a lane of the ready tree and a *floor*: a key that none of its
//! jobs is below. A floor may be too low, which is put right when the group's turn comes. So
//! removing a job needs no bookkeeping here, and a group that must wait is never read.
//!
//! A group whose budget is spent may still start the jobs that are *charged* to it. It then stands in line by a second
//! floor, of those alone.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::alarm::Alarm;
use super::kept_places::KeptPlaces;
use crate::model::{GroupRule, GroupStatus, Limits, Now, QueueSettings, Tick, Timestamp, lesser};
use crate::storage::{Key, Lane};

/// Names come from outside, as hosts do, so they get the standard library's keyed hash.
type ByName<T> = std::collections::HashMap<Arc<str>, T>;

pub(crate) struct Groups {
    default_limits: Limits,
    lanes: ByName<Lane>,
    groups: FxHashMap<Lane, Group>,
    /// The groups that may start a job: by their floor's score, then longest without a turn.
    allowed: BTreeSet<(i64, Turn, Lane)>,
    /// The groups within their least interval or their cool-down, by its end.
    throttled: BTreeSet<(Tick, Lane)>,
    /// Each rule with the number that it is stored under.
    rules: ByName<(i64, GroupRule)>,
    pauses: BTreeSet<(Timestamp, Arc<str>)>,
    /// A copy of the queue's.
    kept_places: KeptPlaces,
    /// In an ordered queue the groups take no turns, and the one with the oldest job goes first.
    goes_by_age: bool,
    /// False if no group has ever had one, which spares each start a look.
    pub has_budgets: bool,
    last_lane: Lane,
    /// The last that was found by its name.
    recent_lane: Cell<Lane>,
    last_turn: Turn,
    last_rule: i64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Turn(u64);

struct Group {
    name: Arc<str>,
    /// `None` if it has no ready job.
    floor: Option<Key>,
    is_spent: bool,
    /// Kept only while it is spent.
    charged_floor: Option<Key>,
    running: u32,
    /// Spares most turns the hashing of its name.
    has_rule: bool,
    last_start: Option<Tick>,
    cools_until: Option<Tick>,
    /// Whether a take has found it without ready jobs since its last start.
    has_left_line: bool,
    turn: Turn,
    eligibility: Eligibility,
}

/// Where to look for a group's next job.
#[derive(Clone, Copy)]
pub(crate) struct Standing {
    pub floor: Key,
    /// Then only its charged jobs count.
    pub is_spent: bool,
}

#[derive(Clone, Copy)]
enum Eligibility {
    Allowed {
        score: i64,
    },
    Throttled {
        until: Tick,
    },
    /// Empty, spent, paused, at its limit of running jobs, or behind a kept place. The end of an interval does not change that.
    Blocked,
}

impl Group {
    /// None of the jobs that its budget allows is below this.
    fn floor_in_line(&self) -> Option<Key> {
        if self.is_spent { self.floor.and(self.charged_floor) } else { self.floor }
    }

    /// For a change of its limits. An idle group may be forgotten at any moment, and a new interval must not depend
    /// on whether that has happened.
    fn forget_start_if_idle(&mut self, now: &Now) {
        let is_throttled = matches!(self.eligibility, Eligibility::Throttled { until } if until > now.tick());
        self.last_start.take_if(|_| self.has_left_line && self.running == 0 && !is_throttled);
    }
}

impl Groups {
    /// For a queue whose jobs so far have no group, and so share lane 0.
    pub fn new(settings: &QueueSettings, kept_places: &KeptPlaces, running: u32, now: &Now) -> Self {
        let mut groups = Self {
            default_limits: settings.group_limits,
            kept_places: kept_places.clone(),
            goes_by_age: settings.limits.is_ordered(),
            has_budgets: settings.group_limits.budget.is_some(),
            lanes: ByName::default(),
            groups: FxHashMap::default(),
            allowed: BTreeSet::new(),
            throttled: BTreeSet::new(),
            rules: ByName::default(),
            pauses: BTreeSet::new(),
            last_lane: Lane(0),
            recent_lane: Cell::new(Lane(0)),
            last_turn: Turn::default(),
            last_rule: 0,
        };
        groups.add("".into(), Lane(0));
        groups.change(Lane(0), now, |group| (group.floor, group.running) = (Some(Key::MIN), running));
        groups
    }

    /// The group's lane. The caller must give a new one a floor at once, since a group is forgotten
    /// only when its floor or its running jobs change.
    pub fn lane_of(&mut self, name: Option<&Arc<str>>) -> Lane {
        let Some(name) = name else { return Lane(0) };
        if let Some(lane) = self.find_lane(name) {
            return lane;
        }
        let mut lane = self.last_lane;
        while self.groups.contains_key(&lane) || lane == self.last_lane {
            lane = Lane(lane.0.wrapping_add(1));
        }
        self.add(name.clone(), lane);
        lane
    }

    /// A push asks twice in a row, and hashing a name costs more than comparing it.
    pub fn find_lane(&self, name: &str) -> Option<Lane> {
        let recent = self.recent_lane.get();
        if recent != Lane(0) && self.groups.get(&recent).is_some_and(|group| *group.name == *name) {
            return Some(recent);
        }
        self.lanes.get(name).copied().inspect(|&lane| self.recent_lane.set(lane))
    }

    pub fn add(&mut self, name: Arc<str>, lane: Lane) {
        self.last_lane = lane;
        self.lanes.insert(name.clone(), lane);
        let (turn, has_rule) = (self.next_turn(), self.rules.contains_key(&name));
        self.groups.insert(
            lane,
            Group {
                name,
                floor: None,
                is_spent: false,
                charged_floor: None,
                running: 0,
                has_rule,
                last_start: None,
                cools_until: None,
                has_left_line: false,
                turn,
                eligibility: Eligibility::Blocked,
            },
        );
    }

    pub fn floor(&self, lane: Lane) -> Option<Key> {
        self.groups.get(&lane)?.floor
    }

    /// The group's lane, if its stored floor would have to come down for a job with this score.
    pub fn lane_with_floor_above(&self, name: &str, score: i64) -> Option<Lane> {
        self.find_lane(name).filter(|&lane| self.floor(lane).is_some_and(|floor| score < floor.rank))
    }

    pub fn name(&self, lane: Lane) -> &str {
        self.groups.get(&lane).map_or("", |group| &group.name)
    }

    pub fn set_floor(&mut self, lane: Lane, floor: Option<Key>, now: &Now) {
        // A group that was empty joins the back of the line.
        let turn = self.floor(lane).is_none().then(|| self.next_turn());
        self.change(lane, now, |group| {
            (group.floor, group.turn) = (floor, turn.unwrap_or(group.turn));
            group.has_left_line |= floor.is_none();
        });
    }

    pub fn set_charged_floor(&mut self, lane: Lane, floor: Option<Key>, now: &Now) {
        self.change(lane, now, |group| group.charged_floor = floor);
    }

    /// For a charged job that has become ready again.
    pub fn lower_charged_floor(&mut self, key: Key, now: &Now) {
        self.has_budgets = true;
        self.change(key.lane, now, |group| group.charged_floor = lesser(group.charged_floor, Some(key)));
    }

    /// That of the group whose turn it is.
    pub fn front(&self) -> Option<Standing> {
        self.standing(self.allowed.first()?.2)
    }

    #[inline]
    fn standing(&self, lane: Lane) -> Option<Standing> {
        let group = self.groups.get(&lane)?;
        Some(Standing { floor: group.floor_in_line()?, is_spent: group.is_spent })
    }

    /// Of all groups that may have ready jobs within their budgets, the likeliest first.
    pub fn standings(&self) -> impl Iterator<Item = Standing> {
        let throttled = self.throttled.iter().map(|(_, lane)| lane);
        throttled.chain(self.groups.keys()).filter_map(|&lane| self.standing(lane))
    }

    /// Whether the group's first job would be where its floor is in the line of groups.
    pub fn stands_at_floor(&self, first: Key, floor: Key) -> bool {
        first.rank == floor.rank && (first == floor || !self.goes_by_age && !self.is_held_up(first))
    }

    fn is_held_up(&self, key: Key) -> bool {
        let name = || self.name(key.lane);
        !self.kept_places.is_empty()
            && self.kept_places.hold_up_in(name(), key)
            && self.limits_of(name()).is_ordered()
    }

    /// Its own, filled in from the default.
    pub fn limits_of(&self, name: &str) -> Limits {
        self.rules.get(name).map_or(self.default_limits, |(_, rule)| rule.limits.or(self.default_limits))
    }

    /// The floor of an ordered group whose running jobs are all of one set, if that set may have one more.
    pub fn floor_for_set(&self, lane: Lane) -> Option<Key> {
        let group =
            self.groups.get(&lane).filter(|group| matches!(group.eligibility, Eligibility::Blocked))?;
        let is_paused = self.rules.get(&group.name).is_some_and(|(_, rule)| rule.paused_until.is_some());
        let limits = self.limits_of(&group.name);
        group.floor.filter(|_| {
            limits.is_ordered()
                && !is_paused
                && !group.is_spent
                && limits.max_running.is_none_or(|max| group.running < max)
        })
    }

    /// Whether that group's `first` job goes on with the set, before the `other` job whose turn it is.
    pub fn joins_set_before(&self, first: Key, other: Option<Key>) -> bool {
        let order = |key: Key| (key.rank, if self.goes_by_age { key.id } else { 0 });
        !self.is_held_up(first) && other.is_none_or(|other| order(first) <= order(other))
    }

    pub fn change_kept_places(&mut self, group: &str, now: &Now, change: impl FnOnce(&mut KeptPlaces)) {
        change(&mut self.kept_places);
        if let Some(&lane) = self.lanes.get(group) {
            self.change(lane, now, |_| {});
        }
    }

    pub fn go_by_age(&mut self, goes_by_age: bool, now: &Now) {
        if std::mem::replace(&mut self.goes_by_age, goes_by_age) != goes_by_age {
            for lane in Vec::from_iter(self.groups.keys().copied()) {
                let turn = self.next_turn();
                self.change(lane, now, |group| group.turn = turn);
            }
        }
    }

    /// The floors of the groups that are allowed to run, in turn.
    pub fn allowed_floors(&self) -> impl Iterator<Item = Key> {
        self.allowed.iter().filter_map(|(_, _, lane)| self.floor(*lane))
    }

    pub fn job_started(&mut self, key: Key, keeps_running: bool, now: &Now) {
        let turn = self.next_turn();
        self.change(key.lane, now, |group| {
            *if group.is_spent { &mut group.charged_floor } else { &mut group.floor } = Some(key.successor());
            group.running += u32::from(keeps_running);
            (group.last_start, group.has_left_line) = (Some(now.tick()), false);
            group.turn = turn;
        });
    }

    /// For a job that was running when the store was opened, and goes on. Returns its lane.
    pub fn job_resumed(&mut self, name: Option<&Arc<str>>, now: &Now) -> Lane {
        let lane = self.lane_of(name);
        self.change(lane, now, |group| group.running += 1);
        lane
    }

    pub fn job_ended(&mut self, lane: Lane, started: Timestamp, now: &Now) {
        let Some(group) = self.groups.get_mut(&lane) else { return };
        group.running = group.running.saturating_sub(1);
        let rule = group.has_rule.then(|| self.rules.get(&group.name)).flatten();
        let own = rule.and_then(|(_, rule)| rule.limits.cool_down.as_ref());
        if let Some(cool_down) = own.or(self.default_limits.cool_down.as_ref()) {
            group.cools_until = Some(now.tick().plus(cool_down.rest(now.wall().since(started))));
        } else if !matches!(group.eligibility, Eligibility::Blocked) {
            return;
        }
        self.change(lane, now, |_| {});
    }

    /// Lets the groups run again whose least interval and cool-down are over.
    pub fn end_throttles(&mut self, now: &Now) {
        while let Some(&(until, lane)) = self.throttled.first()
            && until <= now.tick()
        {
            self.change(lane, now, |_| {});
        }
    }

    pub fn set_default_limits(&mut self, limits: Limits, now: &Now) {
        self.default_limits = limits;
        self.has_budgets |= limits.budget.is_some();
        for lane in self.groups.keys().copied().collect::<Vec<_>>() {
            self.change(lane, now, |group| group.forget_start_if_idle(now));
        }
    }

    /// The group's rule, and its number if it is stored.
    pub fn rule(&self, name: &str) -> (Option<i64>, GroupRule) {
        match self.rules.get(name) {
            Some((number, rule)) => (Some(*number), rule.clone()),
            None => (None, GroupRule { name: name.into(), ..GroupRule::default() }),
        }
    }

    pub fn rule_number(&self, lane: Lane) -> Option<i64> {
        self.rules.get(self.name(lane)).map(|(number, _)| *number)
    }

    pub fn next_rule_number(&self) -> i64 {
        self.last_rule + 1
    }

    /// Replaces a group's rule. With no number, the group has none any more.
    pub fn set_rule(&mut self, number: Option<i64>, rule: GroupRule, now: &Now) {
        let name = rule.name.clone();
        self.has_budgets |= rule.limits.budget.is_some() || rule.used > 0;
        if let Some(until) = self.rules.remove(&name).and_then(|(_, old)| old.paused_until) {
            self.pauses.remove(&(until, name.clone()));
        }
        if let Some(number) = number {
            self.last_rule = self.last_rule.max(number);
            self.pauses.extend(rule.paused_until.map(|until| (until, name.clone())));
            self.rules.insert(name.clone(), (number, rule));
        }
        if let Some(&lane) = self.lanes.get(&name) {
            self.change(lane, now, |group| {
                group.forget_start_if_idle(now);
                group.has_rule = number.is_some();
            });
        }
    }

    /// A group whose pause is over, though its rule still names it.
    pub fn pause_to_end(&self, now: &Now) -> Option<Arc<str>> {
        self.pauses.first().filter(|(until, _)| *until <= now.wall()).map(|(_, name)| name.clone())
    }

    /// Without their backlogs, which the trees know.
    pub fn statuses(&self, running: impl Iterator<Item = Lane>, max: usize, now: &Now) -> Vec<GroupStatus> {
        let busy = running.chain(self.throttled.iter().map(|(_, lane)| *lane));
        let paused = self.pauses.iter().map(|(_, name)| &**name);
        let held_up =
            self.kept_places.failed().map(|(_, name)| name).filter(|name| self.limits_of(name).is_ordered());
        let rules = || self.rules.values().map(|(_, rule)| rule);
        let with_jobs = || self.groups.values().filter(|group| group.floor.is_some());
        let blocked = with_jobs().filter(|group| matches!(group.eligibility, Eligibility::Blocked));
        let names = held_up
            .chain(paused)
            .chain(with_jobs().filter(|group| group.is_spent).map(|group| &*group.name))
            .chain(busy.map(|lane| self.name(lane)))
            .chain(blocked.map(|group| &*group.name))
            .chain(rules().filter(|rule| !rule.limits.is_unlimited()).map(|rule| &*rule.name))
            .chain(self.allowed.iter().map(|(_, _, lane)| self.name(*lane)))
            .chain(rules().map(|rule| &*rule.name));
        let mut seen = std::collections::HashSet::new();
        names.filter(|name| seen.insert(*name)).take(max).map(|name| self.status(name, now)).collect()
    }

    pub fn statuses_by_name(&self, first: &str, max: usize, now: &Now) -> Vec<GroupStatus> {
        let mut least = BTreeSet::new();
        for name in
            self.lanes.keys().chain(self.rules.keys()).map(|name| &**name).filter(|name| *name >= first)
        {
            if (least.len() < max || Some(&name) < least.last()) && least.insert(name) && least.len() > max {
                least.pop_last();
            }
        }
        least.into_iter().map(|name| self.status(name, now)).collect()
    }

    pub fn status(&self, name: &str, now: &Now) -> GroupStatus {
        let (group, rule) = (self.lanes.get(name).and_then(|lane| self.groups.get(lane)), self.rule(name).1);
        let throttled_for = group.and_then(|group| match group.eligibility {
            Eligibility::Throttled { until } if until > now.tick() => Some(until.since(now.tick())),
            _ => None,
        });
        GroupStatus {
            name: name.to_owned(),
            running: group.map_or(0, |group| group.running),
            backlog: 0,
            used: rule.used,
            limits: rule.limits.or(self.default_limits),
            throttled_for,
            held_up_by: self.kept_places.first_failed_in(name).filter(|_| self.limits_of(name).is_ordered()),
            paused_until: rule.paused_until.filter(|until| *until > now.wall()),
        }
    }

    pub fn alarm(&self) -> Alarm {
        Alarm {
            wall: self.pauses.first().map(|(until, _)| *until),
            tick: self.throttled.first().map(|(until, _)| *until),
        }
    }

    fn next_turn(&mut self) -> Turn {
        self.last_turn.0 += 1;
        self.last_turn
    }

    /// Changes a group and puts it where it now belongs, or forgets it if nothing is left to know.
    fn change(&mut self, lane: Lane, now: &Now, change: impl FnOnce(&mut Group)) {
        let Some(group) = self.groups.get_mut(&lane) else { return };
        match group.eligibility {
            Eligibility::Allowed { score } => drop(self.allowed.remove(&(score, group.turn, lane))),
            Eligibility::Throttled { until } => drop(self.throttled.remove(&(until, lane))),
            Eligibility::Blocked => {}
        }
        change(group);

        let rule = group.has_rule.then(|| self.rules.get(&group.name)).flatten().map(|(_, rule)| rule);
        let own_limits = rule.map(|rule| rule.limits.or(self.default_limits));
        let limits = own_limits.as_ref().unwrap_or(&self.default_limits);
        if self.has_budgets {
            let is_spent = limits.budget.is_some_and(|budget| rule.map_or(0, |rule| rule.used) >= budget);
            if !std::mem::replace(&mut group.is_spent, is_spent) {
                group.charged_floor = group.floor;
            }
        }
        let floor = group.floor_in_line();
        if let Some(floor) = floor.filter(|_| self.goes_by_age) {
            group.turn = Turn(floor.id);
        }
        let held_back = rule.is_some_and(|rule| rule.paused_until.is_some())
            || limits.max_running.is_some_and(|max| group.running >= max)
            || limits.is_ordered()
                && (group.running > 0
                    || floor.is_some_and(|floor| self.kept_places.hold_up_in(&group.name, floor)));
        group.cools_until.take_if(|_| limits.cool_down.is_none());
        let interval_end =
            group.last_start.zip(limits.min_interval).map(|(start, interval)| start.plus(interval));
        group.eligibility =
            match (interval_end.max(group.cools_until).filter(|&until| until > now.tick()), floor) {
                (Some(until), _) => {
                    self.throttled.insert((until, lane));
                    Eligibility::Throttled { until }
                }
                (None, Some(floor)) if !held_back => {
                    self.allowed.insert((floor.rank, group.turn, lane));
                    Eligibility::Allowed { score: floor.rank }
                }
                (None, None) if group.floor.is_none() && group.running == 0 && lane != Lane(0) => {
                    self.lanes.remove(&group.name);
                    self.groups.remove(&lane);
                    return;
                }
                _ => Eligibility::Blocked,
            };
    }
}
