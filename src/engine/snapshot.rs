//! A store as a stream of items that no longer depend on its files. Export, backup and repair
//! produce it, and [`Restorer`](super::Restorer) takes it in.

use std::collections::HashMap;
use std::sync::Arc;

use super::groups::GroupRule;
use super::keys::KeyHold;
use super::trees::{Kind, QUEUES, decode_record};
use super::turns::StoredGroup;
use super::{Engine, QueueId};
use crate::form::Formed;
use crate::job::{JobId, QueueSettings, Record, State, Totals};
use crate::schedule::ScheduleInfo;
use crate::storage::{Forest, Key, Lane, Salvaged, TreeId, Value};
use crate::{Error, Result};

/// One thing that a queue holds.
#[allow(clippy::large_enum_variant, reason = "nearly all items are jobs, and each lives briefly")]
pub(crate) enum Item {
    /// Comes before the rest of its queue.
    Queue {
        settings: QueueSettings,
        totals: Totals,
    },
    Group(GroupRule),
    Schedule {
        info: ScheduleInfo,
        payload: Arc<[u8]>,
    },
    /// The body is the payload, then the result.
    Job {
        id: JobId,
        state: State,
        record: Record,
        body: Arc<[u8]>,
    },
    Key {
        key: Box<str>,
        job: JobId,
        hold: KeyHold,
    },
}

/// One moment of a store, readable at leisure while the store goes on.
pub(crate) struct Snapshot {
    pub(super) forest: Forest,
    /// In order of their names.
    pub(super) queues: Vec<(QueueId, QueueSettings)>,
    pub next_id: u64,
}

impl Engine {
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.read(|core| {
            let queues = core
                .names
                .values()
                .map(|&id| Ok((id, core.queue(id)?.settings.clone())))
                .collect::<Result<_>>()?;
            Ok(Snapshot { forest: core.storage.forest().snapshot(), queues, next_id: core.storage.next_id() })
        })
    }
}

impl Snapshot {
    pub fn root(&self) -> &std::path::Path {
        self.forest.root()
    }

    /// Shows each item with its queue's settings. The order depends only on what the store holds.
    pub fn for_each<E: From<Error>>(
        mut self,
        mut show: impl FnMut(&QueueSettings, Item) -> Result<(), E>,
    ) -> Result<(), E> {
        for (id, settings) in std::mem::take(&mut self.queues) {
            self.release_running(id)?;
            let totals = Totals::from_counters(self.forest.counters(id.space()));
            show(&settings, Item::Queue { settings: settings.clone(), totals })?;
            for kind in [Kind::GroupRules, Kind::Schedules].into_iter().chain(Kind::JOBS).chain([Kind::Keys])
            {
                self.forest.for_each(id.tree(kind), |forest, key, value| {
                    let item = decode(kind, key, &value.head, forest.load(&value.body)?);
                    show(
                        &settings,
                        item.ok_or_else(|| {
                            forest.corrupt(format!("an entry of queue {:?} makes no sense", settings.name))
                        })?,
                    )
                })?;
            }
        }
        Ok(())
    }

    /// A claim means nothing in a copy, so there a running job is ready, as after a close.
    fn release_running(&mut self, queue: QueueId) -> Result<()> {
        let (forest, running) = (&mut self.forest, queue.tree(Kind::Running));
        if forest.len(running) == 0 {
            return Ok(());
        }
        let mut lanes = HashMap::new();
        forest.for_each(queue.tree(Kind::Groups), |forest, key, value| {
            StoredGroup::decode(forest, key, &value.head)
                .map(|group| _ = lanes.insert(group.name, group.floor.lane))
        })?;
        let mut last_lane = lanes.values().max().copied().unwrap_or_default();
        while let Some(key) = forest.first(running) {
            let Value { head, body } = forest.remove(running, key)?;
            let mut record = decode_record(forest, key, &head)?;
            record.attempts = record.attempts.saturating_sub(1);
            let lane = record.details.group.clone().map_or(Lane(0), |group| {
                *lanes.entry(group).or_insert_with(|| {
                    last_lane.0 = last_lane.0.saturating_add(1);
                    last_lane
                })
            });
            forest.insert(
                queue.tree(Kind::Ready),
                Key { lane, rank: record.score, id: key.id },
                Value { head: record.encode(), body },
            );
        }
        Ok(())
    }
}

/// `None` if the entry makes no sense, or is an index that a restore builds again.
pub(super) fn decode(kind: Kind, key: Key, head: &[u8], body: Arc<[u8]>) -> Option<Item> {
    Some(match kind {
        Kind::GroupRules => Item::Group(serde_json::from_slice(head).ok()?),
        Kind::Schedules => {
            Item::Schedule { info: serde_json::from_slice::<Formed<_>>(head).ok()?.0, payload: body }
        }
        Kind::Keys => KeyHold::parse(head).map(|(hold, text)| Item::Key {
            key: text.into(),
            job: JobId(key.id),
            hold,
        })?,
        _ => {
            let (state, record) = (kind.state()?, Record::decode(head)?);
            record.split_body(&body)?;
            Item::Job { id: JobId(key.id), state, record, body }
        }
    })
}

/// The three rounds of a repair, each of which needs the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Round {
    Queues,
    Contents,
    Keys,
}

impl Round {
    /// `None` for the indexes that a restore builds again.
    pub fn of(tree: TreeId) -> Option<Self> {
        match Kind::of_tree(tree) {
            _ if tree == QUEUES => Some(Self::Queues),
            Some(Kind::Keys) => Some(Self::Keys),
            None | Some(Kind::Groups | Kind::KeyExpiries) => None,
            Some(_) => Some(Self::Contents),
        }
    }
}

/// The item in a salvaged entry, and the queue that it belonged to. A queue comes without totals.
pub(crate) fn decode_salvaged(entry: Salvaged) -> Option<(QueueId, Item)> {
    if entry.tree == QUEUES {
        let queue =
            Item::Queue { settings: serde_json::from_slice(&entry.head).ok()?, totals: Totals::default() };
        return Some((QueueId(entry.key.rank.try_into().ok()?), queue));
    }
    Some((
        QueueId(entry.tree.space.0),
        decode(Kind::of_tree(entry.tree)?, entry.key, &entry.head, entry.body)?,
    ))
}
