//! Reading a whole store and checking it against its own rules.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::key_holders::KeyHolders;
use super::keys::{KeyHold, UniqueKey};
use super::snapshot::{Item, Snapshot, decode};
use super::trees::{Kind, QUEUES};
use super::turns::StoredGroup;
use super::{Engine, QueueId};
use crate::Result;
use crate::job::{IdSet, JobId, KeyLink, Record, State};
use crate::storage::{Forest, Key, Lane, Value};

/// What [`Store::verify`](crate::Store::verify) read and found sound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verified {
    /// Queues.
    pub queues: u64,
    /// Jobs, in any state.
    pub jobs: u64,
    /// Unique keys.
    pub keys: u64,
    /// Schedules.
    pub schedules: u64,
}

impl Engine {
    pub fn verify(&self) -> Result<Verified> {
        self.check_files()?;
        let Snapshot { mut forest, queues, next_id } = self.snapshot()?;
        let mut check = Check { next_id, ..Check::default() };
        forest.check_runs()?;
        let belongs = |tree: crate::storage::TreeId| {
            Kind::of_tree(tree).is_some() && queues.iter().any(|(id, _)| id.space() == tree.space)
        };
        if forest.tree_ids().any(|tree| tree != QUEUES && !belongs(tree))
            || forest.len(QUEUES) != queues.len() as u64
        {
            return Err(forest.corrupt("its trees do not match its queues"));
        }
        for (id, settings) in &queues {
            check.queue(&mut forest, *id, &settings.name)?;
        }
        Ok(check.found)
    }

    /// Holding checkpoints back holds writers back, so that is done only to confirm damage.
    fn check_files(&self) -> Result<()> {
        self.sync()?;
        let disk = self.lock().live()?.storage.disk().clone();
        let check = || crate::storage::check_files(&disk, &self.syncer);
        check().or_else(|_| {
            let _no_checkpoints = self.checkpointer.lock();
            check()
        })
    }
}

#[derive(Default)]
struct Check {
    next_id: u64,
    found: Verified,
    jobs: IdSet,
    key_holders: KeyHolders,
    /// Of the queue being checked, like the next.
    groups: HashMap<Lane, (Arc<str>, Key)>,
    expiring_keys: u64,
}

impl Check {
    fn queue(&mut self, forest: &mut Forest, queue: QueueId, name: &str) -> Result<()> {
        self.found.queues += 1;
        (self.groups, self.expiring_keys) = (HashMap::new(), 0);
        let broken = |forest: &Forest, rule: &str| forest.corrupt(format!("in queue {name:?}, {rule}"));
        for kind in [Kind::Groups, Kind::GroupRules, Kind::Schedules]
            .into_iter()
            .chain(Kind::JOBS)
            .chain([Kind::Keys])
        {
            let (mut entries, mut previous) = (0, None);
            forest.for_each(queue.tree(kind), |forest, key, value| {
                entries += 1;
                let in_order = previous.replace(key) < Some(key);
                let problem = if in_order {
                    self.entry(forest, queue, kind, key, &value)?
                } else {
                    Some("is out of order")
                };
                problem.map_or(Ok(()), |problem| {
                    Err(broken(forest, &format!("{kind:?} entry {} {problem}", key.id)))
                })
            })?;
            if entries != forest.len(queue.tree(kind)) {
                return Err(broken(forest, &format!("the {kind:?} count differs from a scan")));
            }
        }
        if self.expiring_keys != forest.len(queue.tree(Kind::KeyExpiries)) {
            return Err(broken(forest, "an expiry has no key"));
        }
        Ok(())
    }

    /// What is wrong with the entry, if anything.
    fn entry(
        &mut self,
        forest: &mut Forest,
        queue: QueueId,
        kind: Kind,
        key: Key,
        value: &Value,
    ) -> Result<Option<&'static str>> {
        if kind == Kind::Groups {
            let group = StoredGroup::decode(forest, key, &value.head)?;
            self.groups.insert(group.floor.lane, (group.name, group.floor));
            return Ok(None);
        }
        Ok(match decode(kind, key, &value.head, forest.load(&value.body)?) {
            None => Some("makes no sense"),
            Some(_) if key.id >= self.next_id => Some("has an id that was never handed out"),
            Some(Item::Job { id, state, record, .. }) => {
                if let Some(KeyLink::Held(hash)) = record.details.key
                    && !state.is_finished()
                {
                    self.key_holders.insert(id, queue, hash);
                }
                self.job(kind, key, id, state, &record)
            }
            Some(Item::Key { key: text, job, hold }) => {
                self.found.keys += 1;
                self.expiring_keys += u64::from(matches!(hold, KeyHold::Until(_)));
                match hold {
                    _ if UniqueKey::new(&text)?.hash() != key.rank => Some("is under the wrong hash"),
                    KeyHold::Unfinished if !self.key_holders.holds(job, queue, key.rank) => {
                        Some("is held by no unfinished job")
                    }
                    KeyHold::Until(expiry)
                        if forest
                            .get(queue.tree(Kind::KeyExpiries), Key::ranked(expiry.0, job.0))?
                            .is_none() =>
                    {
                        Some("has no expiry")
                    }
                    _ => None,
                }
            }
            Some(Item::Schedule { .. }) => {
                self.found.schedules += 1;
                None
            }
            Some(_) => None,
        })
    }

    fn job(
        &mut self,
        kind: Kind,
        key: Key,
        id: JobId,
        state: State,
        record: &Record,
    ) -> Option<&'static str> {
        self.found.jobs += 1;
        let in_its_lane = match record.details.group.as_ref().filter(|_| state == State::Ready) {
            Some(group) => {
                self.groups.get(&key.lane).is_some_and(|(name, floor)| name == group && *floor <= key)
            }
            None => key.lane == Lane(0),
        };
        if !self.jobs.insert(id) {
            Some("is in two states")
        } else if Kind::for_job(state, record) != kind
            || kind.rank(record) != key.rank
            || record.due.is_some() != (state == State::Scheduled)
        {
            Some("is not where its record belongs")
        } else {
            (!in_its_lane).then_some("cannot be found by its group")
        }
    }
}
