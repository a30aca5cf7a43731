//! One moment of a store, as items.

use std::collections::HashMap;

use super::flow_item::{AFTER_JOBS, BEFORE_JOBS, FlowItem, decode_flow_item};
use super::item::{Item, decode_item};
use super::losses::Losses;
use crate::engine::jobs::import::first_imported_queue;
use crate::engine::policy::groups::StoredGroup;
use crate::engine::runtime::engine::Engine;
use crate::engine::state::layout::{STEPS, STORE_SPACE, TreeKind, totals_from};
use crate::engine::state::record_layout::{decode_record, encode_record};
use crate::model::{Error, JobId, KeyHold, QueueId, QueueSettings, Result};
use crate::storage::{Key, Lane, TreeId, TreesSnapshot};

/// One moment of a store, readable at leisure while the store goes on.
pub(super) struct Snapshot {
    pub trees: TreesSnapshot,
    /// In order of their names.
    pub queues: Vec<(QueueId, QueueSettings)>,
    pub next_id: u64,
}

/// An item, with the settings of its queue if it has one.
#[allow(clippy::large_enum_variant, reason = "nearly all are jobs, and each lives briefly")]
pub(crate) enum Piece<'a> {
    Of(&'a QueueSettings, Item),
    Flow(FlowItem),
}

pub(crate) type Show<'a> = &'a mut dyn FnMut(Piece) -> Result<()>;

impl Snapshot {
    pub fn of(engine: &Engine) -> Result<Self> {
        engine.read(|storage, state| {
            let queues = state.queues.iter().map(|queue| (queue.id, queue.settings.clone())).collect();
            Ok(Self { trees: TreesSnapshot::of(storage), queues, next_id: storage.next_id() })
        })
    }

    /// For a copy, which must not hold half of an import.
    pub fn to_copy(engine: &Engine) -> Result<Self> {
        let snapshot = Self::of(engine)?;
        if first_imported_queue(snapshot.trees.counters(STORE_SPACE)).is_some() {
            Err(Error::Importing)
        } else {
            Ok(snapshot)
        }
    }

    /// Shows each item, except those whose large bodies are damaged and what refers to them. The order depends only
    /// on what the store holds.
    pub fn for_each(mut self, show: Show) -> Result<Losses> {
        let mut losses = Losses::new(self.trees.root());
        self.for_each_flow_item(&BEFORE_JOBS, show, &mut losses)?;
        for (id, settings) in std::mem::take(&mut self.queues) {
            self.release_running(id)?;
            let totals = totals_from(self.trees.counters(id.space()));
            show(Piece::Of(&settings, Item::Queue { settings: settings.clone(), totals }))?;
            for kind in [TreeKind::Shapes, TreeKind::GroupRules, TreeKind::Schedules]
                .into_iter()
                .chain(TreeKind::JOBS)
                .chain([TreeKind::Keys])
            {
                self.trees.for_each(id.tree(kind), |trees, key, value| {
                    let nonsense =
                        || trees.corrupt(format!("an entry of queue {:?} makes no sense", settings.name));
                    let body = match trees.load(&value.body) {
                        Err(error) if error.is_damage() && kind.state().is_some() => {
                            losses.add_job(JobId(key.id), &settings.name);
                            return Ok(());
                        }
                        Err(error) if error.is_damage() && kind == TreeKind::Schedules => {
                            let Some(Item::Schedule { info, .. }) =
                                decode_item(kind, key, &value.head, Default::default())
                            else {
                                return Err(nonsense());
                            };
                            losses.add(format!("schedule {:?} of queue {:?}", info.name, settings.name));
                            return Ok(());
                        }
                        body => body?,
                    };
                    match decode_item(kind, key, &value.head, body).ok_or_else(nonsense)? {
                        Item::Key { entry, .. }
                            if entry.hold == KeyHold::Unfinished && losses.has_job(entry.job) =>
                        {
                            Ok(())
                        }
                        item => show(Piece::Of(&settings, item)),
                    }
                })?;
            }
        }
        self.for_each_flow_item(&AFTER_JOBS, show, &mut losses).map(|()| losses)
    }

    fn for_each_flow_item(&mut self, trees: &[TreeId], show: Show, losses: &mut Losses) -> Result<()> {
        trees.iter().try_for_each(|&tree| {
            self.trees.for_each(tree, |trees, key, value| {
                let body = match trees.load(&value.body) {
                    Err(error) if error.is_damage() && tree == STEPS => {
                        losses.add(format!(
                            "step {:?} of job {}",
                            String::from_utf8_lossy(&value.head),
                            key.id
                        ));
                        return Ok(());
                    }
                    body => body?,
                };
                let item = decode_flow_item(tree, key, &value.head, &body, |space| trees.counters(space));
                match item.ok_or_else(|| trees.corrupt("an entry of a flow makes no sense"))? {
                    // A restore cancels a job that lacks an edge, so nothing runs without its prerequisite.
                    Some(FlowItem::Edge { after, .. }) if losses.has_job(JobId(after.0)) => Ok(()),
                    Some(FlowItem::Edge { job, .. } | FlowItem::Step { job, .. }) if losses.has_job(job) => {
                        Ok(())
                    }
                    item => item.map_or(Ok(()), |item| show(Piece::Flow(item))),
                }
            })
        })
    }

    /// A claim means nothing in a copy, so there a running job is ready, as after a close.
    fn release_running(&mut self, queue: QueueId) -> Result<()> {
        let (trees, running) = (&mut self.trees, queue.tree(TreeKind::Running));
        if trees.len(running) == 0 {
            return Ok(());
        }
        let mut lanes = HashMap::new();
        trees.for_each(queue.tree(TreeKind::Groups), |trees, key, value| {
            StoredGroup::decode(trees, key, &value.head)
                .map(|group| _ = lanes.insert(group.name, group.floor.lane))
        })?;
        let mut last_lane = lanes.values().max().copied().unwrap_or_default();
        while let Some(key) = trees.first(running) {
            trees.move_entry(running, key, |trees, head| {
                let mut record = decode_record(trees, key, head)?;
                record.attempts = record.attempts.saturating_sub(1);
                let lane = record.details.group.clone().map_or(Lane(0), |group| {
                    *lanes.entry(group).or_insert_with(|| {
                        last_lane.0 = last_lane.0.saturating_add(1);
                        last_lane
                    })
                });
                Ok((
                    queue.tree(TreeKind::Ready),
                    Key { lane, rank: record.score, id: key.id },
                    encode_record(&record),
                ))
            })?;
        }
        Ok(())
    }
}
