//! Reading a whole store and checking it against its own rules.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::id_sets::{IdSet, KeyHolders};
use super::item::{Item, decode_item};
use super::snapshot::Snapshot;
use super::verify_flows::FlowCheck;
use crate::engine::policy::groups::StoredGroup;
use crate::engine::policy::id_index;
use crate::engine::runtime::engine::Engine;
use crate::engine::state::layout::{
    FLOW_TREES, ID_INDEX, IN_BACKOFF, QUEUES, RECEIPTS, STORE_HISTORY, TreeKind,
};
use crate::model::{
    Error, JobId, KeyEntry, KeyHold, KeyLink, QueueId, Record, Result, ShapeNo, State, UniqueKey, Verified,
};
use crate::storage::{Key, Lane, TreeId, Trees, Value};

pub(crate) fn verify(engine: &Engine) -> Result<Verified> {
    engine.database.check_files()?;
    let Snapshot { mut trees, queues, next_id } = Snapshot::of(engine)?;
    let mut check = Check { next_id, flows: FlowCheck::new(&mut trees)?, ..Check::default() };
    trees.check_runs()?;
    let spaces: HashSet<_> = queues.iter().map(|(id, _)| id.space()).collect();
    let belongs = |tree: TreeId| TreeKind::of_tree(tree).is_some() && spaces.contains(&tree.space);
    if trees.tree_ids().any(|tree| {
        ![QUEUES, ID_INDEX, RECEIPTS, STORE_HISTORY].contains(&tree)
            && !FLOW_TREES.contains(&tree)
            && !belongs(tree)
    }) || trees.len(QUEUES) != queues.len() as u64
    {
        return Err(trees.corrupt("its trees do not match its queues"));
    }
    trees.for_each(ID_INDEX, |_, key, value| {
        check.id_index.extend(id_index::parse_queue(&value.head).map(|queue| (key.rank, queue)));
        Ok::<_, Error>(())
    })?;
    for (id, settings) in &queues {
        check.queue(&mut trees, *id, &settings.name)?;
    }
    Ok(Verified { batches: check.flows.finish(&mut trees)?, ..check.found })
}

#[derive(Default)]
struct Check {
    next_id: u64,
    found: Verified,
    flows: FlowCheck,
    jobs: IdSet,
    key_holders: KeyHolders,
    /// Each unfinished job with its successor, which is met later.
    successions: HashSet<(JobId, JobId)>,
    /// Each block of ids with each queue that lists it.
    id_index: HashSet<(i64, QueueId)>,
    /// Of the queue being checked, like the rest.
    groups: HashMap<Lane, (Arc<str>, Key)>,
    shapes: HashSet<ShapeNo>,
    expiring_keys: u64,
    charged_jobs: u64,
    jobs_in_backoff: u64,
}

impl Check {
    fn queue(&mut self, trees: &mut Trees, queue: QueueId, name: &str) -> Result<()> {
        self.found.queues += 1;
        (self.groups, self.shapes, self.expiring_keys, self.charged_jobs, self.jobs_in_backoff) =
            Default::default();
        let broken = |trees: &Trees, rule: &str| trees.corrupt(format!("in queue {name:?}, {rule}"));
        for kind in [TreeKind::Shapes, TreeKind::Groups, TreeKind::GroupRules, TreeKind::Schedules]
            .into_iter()
            .chain(TreeKind::JOBS)
            .chain([TreeKind::Keys])
        {
            let (mut entries, mut previous) = (0, None);
            trees.for_each(queue.tree(kind), |trees, key, value| {
                entries += 1;
                let in_order = previous.replace(key) < Some(key);
                let problem = if in_order {
                    self.entry(trees, queue, kind, key, &value)?
                } else {
                    Some("is out of order")
                };
                problem.map_or(Ok(()), |problem| {
                    Err(broken(trees, &format!("{kind:?} entry {} {problem}", key.id)))
                })
            })?;
            if entries != trees.len(queue.tree(kind)) {
                return Err(broken(trees, &format!("the {kind:?} count differs from a scan")));
            }
        }
        if self.expiring_keys != trees.len(queue.tree(TreeKind::KeyExpiries)) {
            return Err(broken(trees, "an expiry has no key"));
        } else if self.charged_jobs != trees.len(queue.tree(TreeKind::Charged)) {
            return Err(broken(trees, "a budget lists a job that is not ready"));
        } else if self.jobs_in_backoff != trees.counters(queue.space())[usize::from(IN_BACKOFF)] {
            return Err(broken(trees, "the count of jobs in backoff differs from a scan"));
        }
        Ok(())
    }

    /// What is wrong with the entry, if anything.
    fn entry(
        &mut self,
        trees: &mut Trees,
        queue: QueueId,
        kind: TreeKind,
        key: Key,
        value: &Value,
    ) -> Result<Option<&'static str>> {
        if kind == TreeKind::Groups {
            let group = StoredGroup::decode(trees, key, &value.head)?;
            self.groups.insert(group.floor.lane, (group.name, group.floor));
            return Ok(None);
        }
        Ok(match decode_item(kind, key, &value.head, trees.load(&value.body)?) {
            None => Some("makes no sense"),
            Some(_) if key.id >= self.next_id => Some("has an id that was never handed out"),
            Some(item) if item.shapes().any(|(shape, _)| !self.shapes.contains(&shape)) => {
                Some("has a shape that is not stored")
            }
            Some(Item::Shape { number, .. }) => {
                self.shapes.insert(number);
                None
            }
            Some(Item::Job { id, .. })
                if id_index::must_be_listed(trees, queue, id)
                    && !self.id_index.contains(&(id_index::block_of(id), queue)) =>
            {
                Some("cannot be found by its id")
            }
            Some(Item::Job { id, state, record, .. }) => {
                if let Some(KeyLink::Held(hash)) = record.details.key
                    && !state.is_finished()
                {
                    self.key_holders.insert(id, queue, hash);
                }
                self.successions
                    .extend(record.details.successor.filter(|_| !state.is_finished()).map(|next| (id, next)));
                let is_charged = record.details.is_charged && state == State::Ready;
                self.charged_jobs += u64::from(is_charged);
                self.jobs_in_backoff += u64::from(record.details.in_backoff);
                if is_charged && trees.head(queue.tree(TreeKind::Charged), key)?.is_none() {
                    return Ok(Some("is not listed by its budget"));
                } else if record
                    .details
                    .follows
                    .is_some_and(|holder| !self.successions.contains(&(holder, id)))
                {
                    return Ok(Some("follows a job that will not hand over to it"));
                }
                self.job(kind, key, id, state, &record).or(self.flows.job(trees, id, kind, state, &record)?)
            }
            Some(Item::Key { key: text, entry: KeyEntry { job, hold, .. } }) => {
                self.found.keys += 1;
                self.expiring_keys += u64::from(matches!(hold, KeyHold::Until(_)));
                match hold {
                    _ if UniqueKey::new(&text)?.hash() != key.rank => Some("is under the wrong hash"),
                    KeyHold::Unfinished if !self.key_holders.holds(job, queue, key.rank) => {
                        Some("is held by no unfinished job")
                    }
                    KeyHold::Until(expiry)
                        if trees
                            .get(queue.tree(TreeKind::KeyExpiries), Key::ranked(expiry.0, job.0))?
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
        kind: TreeKind,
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
        } else if TreeKind::for_job(state, record) != kind && TreeKind::for_job(state, record).held() != kind
            || kind.rank(record) != key.rank
            || record.due.is_some() != (state == State::Scheduled)
        {
            Some("is not where its record belongs")
        } else {
            (!in_its_lane).then_some("cannot be found by its group")
        }
    }
}
