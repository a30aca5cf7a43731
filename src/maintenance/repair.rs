//! Copying what is sound in a damaged store to a new one.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::backup::build_store;
use super::flow_item::{AFTER_JOBS, BEFORE_JOBS, FlowItem, decode_flow_item};
use super::item::{Item, decode_item};
use super::restore::Restorer;
use super::verify::verify;
use crate::engine::jobs::import::first_imported_queue;
use crate::engine::lifecycle::OpenEngine;
use crate::engine::state::layout::{QUEUES, SCHEMA, STORE_SPACE, TreeKind, totals_from};
use crate::model::{
    Codec, Encoding, Error, JobId, KeyEntry, OpenMode, QueueId, QueueSettings, Result, ShapeEntry, ShapeRole,
    StorageConfig, StoreConfig, Totals,
};
use crate::storage::{Key, LostRun, Salvage, Salvaged, TreeId};

/// What [`repair`] saved, and what it could not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repaired {
    /// Queues in the new store.
    pub queues: u64,
    /// Jobs in the new store, in any state.
    pub jobs: u64,
    /// Records known to be gone. Damage to a journal or the index can cost more than can be counted.
    pub lost_records: u64,
    /// Each piece of damage, in words. If there is any, jobs may be missing, and jobs that were
    /// finished or removed may be back.
    pub problems: Vec<String>,
}

/// Copies every sound record of the store at `damaged` to a new store at `new`, which must be
/// free or an empty directory.
///
/// It finds records by their checksums, so it works when the store or sled cannot open, and it
/// changes nothing in `damaged`. Jobs that were running become ready. If the record of a job's
/// end is lost, the job comes back and runs again.
///
/// ```
/// # let dir = tempfile::tempdir()?; let (damaged, new) = (dir.path().join("a"), dir.path().join("b"));
/// # sledq::PersistentQueue::open(&damaged)?.push(&1_u8)?;
/// let repaired = sledq::repair(&damaged, &new)?;
/// for problem in &repaired.problems {
///     eprintln!("{problem}");
/// }
/// assert_eq!(repaired.jobs, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn repair(damaged: impl AsRef<Path>, new: impl AsRef<Path>) -> Result<Repaired> {
    crate::model::check_is_no_url(damaged.as_ref())?;
    let mut salvage = Salvage::open(damaged.as_ref(), SCHEMA)?;
    let counters = salvage.counters().get(&STORE_SPACE).copied().unwrap_or_default();
    let mut repair = Repair { imported_from: first_imported_queue(counters), ..Repair::default() };
    build_store(damaged.as_ref(), new.as_ref(), 1, |restorer| {
        repair.restore_flows(&mut salvage, restorer, &BEFORE_JOBS)?;
        for round in [Round::Queues, Round::Shapes, Round::Contents, Round::Keys] {
            let counters = salvage.counters();
            salvage.for_each(
                |tree| Round::of(tree) == Some(round),
                |entry| match (entry.tree, decode_salvaged(entry)) {
                    (_, Some((queue, item))) => repair.restore(
                        restorer,
                        queue,
                        item,
                        totals_from(counters.get(&queue.space()).copied().unwrap_or_default()),
                    ),
                    (tree, None) => {
                        repair.count_unusable(repair.of_queue(tree));
                        Ok(())
                    }
                },
            )?;
        }
        repair.restore_flows(&mut salvage, restorer, &AFTER_JOBS)?;
        restorer.allow_ids_below(salvage.next_id(repair.highest_id))
    })?;
    let lost_runs = salvage.lost_runs.iter().map(|run| (run.entries, repair.describe_lost_run(run)));
    let lost_bodies =
        salvage.lost_bodies.iter().map(|&(tree, key)| (1, repair.describe_lost_body(tree, key)));
    let (counts, losses): (Vec<u64>, Vec<_>) = lost_runs.chain(lost_bodies).unzip();
    let mut report = repair.report;
    report.lost_records += counts.iter().sum::<u64>();
    report.problems.splice(..0, std::mem::take(&mut salvage.problems).into_iter().chain(losses));
    if report.problems.is_empty() {
        report.problems.extend(verify_untouched(damaged.as_ref()).err().map(|error| error.to_string()));
    }
    Ok(report)
}

/// A salvage reads around some damage without noticing it, so a store that seemed sound is verified.
fn verify_untouched(path: &Path) -> Result<()> {
    let storage = StorageConfig { mode: OpenMode::Scratch, ..StorageConfig::default() };
    let engine =
        OpenEngine::open(path, &StoreConfig { storage, ..StoreConfig::default() }, || Ok(Vec::new()))?;
    verify(&engine).map(drop)
}

#[derive(Default)]
struct Repair {
    report: Repaired,
    names: BTreeMap<QueueId, Arc<str>>,
    /// Entries come newest first, so for each of these the first one wins.
    groups: HashSet<(QueueId, Arc<str>)>,
    schedules: HashSet<(QueueId, String)>,
    highest_id: u64,
    /// The first queue of an import that did not finish. As an open would, a repair leaves that import out.
    imported_from: Option<QueueId>,
}

impl Repair {
    fn describe_lost_run(&self, LostRun { tree, entries, ids }: &LostRun) -> String {
        let name = SCHEMA.iter().find(|kind| kind.kind == tree.kind).map_or("?", |kind| kind.name);
        let mut text =
            format!("a run of the tree `{name}`{} is damaged; records lost: {entries}", self.of_queue(*tree));
        if TreeKind::of_tree(*tree).and_then(TreeKind::state).is_some() {
            text += &format!(", with job ids from {} to {}", ids.start(), ids.end());
        }
        text
    }

    fn describe_lost_body(&self, tree: TreeId, key: Key) -> String {
        let holder = if key.id == 0 { "a schedule".to_owned() } else { format!("job {}", key.id) };
        format!("the payload of {holder}{} is damaged", self.of_queue(tree))
    }

    fn count_unusable(&mut self, of_whom: String) {
        self.report.lost_records += 1;
        let problem = format!("some records{of_whom} make no sense, and were left out");
        if !self.report.problems.contains(&problem) {
            self.report.problems.push(problem);
        }
    }

    fn of_queue(&self, tree: TreeId) -> String {
        self.names.get(&QueueId(tree.space.0)).map(|name| format!(" of queue {name:?}")).unwrap_or_default()
    }

    fn restore(&mut self, restorer: &mut Restorer, queue: QueueId, item: Item, totals: Totals) -> Result<()> {
        let is_first = match &item {
            _ if self.imported_from.is_some_and(|first| queue >= first) => false,
            Item::Queue { settings, .. } if !self.names.contains_key(&queue) => {
                return self.restore_queue(restorer, queue, settings.clone(), totals);
            }
            Item::Queue { .. } => false,
            Item::Shape { number, .. } => {
                self.names.get(&queue).is_none_or(|name| !restorer.has_shape(name, *number))
            }
            Item::Group(rule) => self.groups.insert((queue, rule.name.clone())),
            Item::Schedule { info, .. } => self.schedules.insert((queue, info.name.clone())),
            Item::Job { id, .. } => !restorer.has_job(*id),
            Item::Key { .. } => true,
        };
        if !is_first {
            return Ok(());
        }
        if !self.names.contains_key(&queue) {
            let settings = QueueSettings {
                name: format!("recovered-{}", queue.0).into(),
                codec: guess_codec(&item),
                ..QueueSettings::default()
            };
            self.report
                .problems
                .push(format!("a queue's name and settings are lost; its jobs are in {:?}", settings.name));
            self.restore_queue(restorer, queue, settings, totals)?;
        }
        self.replace_lost_shapes(restorer, queue, &item)?;
        if let Item::Job { id, .. } | Item::Key { entry: KeyEntry { job: id, .. }, .. } = item {
            self.highest_id = self.highest_id.max(id.0);
            restorer.allow_ids_below(id.0.saturating_add(1))?;
        }
        let (is_job, is_key) = (matches!(item, Item::Job { .. }), matches!(item, Item::Key { .. }));
        match restorer.restore(&self.names[&queue], item) {
            Ok(()) => self.report.jobs += u64::from(is_job),
            // A key is refused if it is an older copy, or if it was held by a job that is lost.
            Err(Error::Invalid { .. } | Error::TooLarge { .. }) => {
                if !is_key {
                    self.count_unusable(format!(" of queue {:?}", self.names[&queue]));
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn restore_flows(
        &mut self,
        salvage: &mut Salvage,
        restorer: &mut Restorer,
        trees: &[TreeId],
    ) -> Result<()> {
        if self.imported_from.is_some() {
            return Ok(());
        }
        let counters = salvage.counters();
        // Without the index the counts of batches are lost, and so is the proof that no member is.
        let has_counts = salvage.has_index();
        trees.iter().try_for_each(|&wanted| {
            salvage.for_each(
                |tree| tree == wanted,
                |Salvaged { tree, key, head, body }| {
                    let Some(item) = decode_flow_item(tree, key, &head, &body, |space| {
                        counters.get(&space).copied().unwrap_or_default()
                    }) else {
                        self.count_unusable(" of a flow".to_owned());
                        return Ok(());
                    };
                    let Some(mut item) = item else { return Ok(()) };
                    if let FlowItem::Batch { settings, .. } = &mut item
                        && !has_counts
                        && !restorer.has_job(JobId(key.id))
                    {
                        settings.cancelled = true;
                        self.report.problems.push(format!(
                            "batch {:?} may have lost members, and counts as cancelled until it is retried",
                            settings.name
                        ));
                    }
                    self.highest_id = self.highest_id.max(key.id);
                    restorer.allow_ids_below(key.id.saturating_add(1))?;
                    match restorer.restore_flow(&item) {
                        // It is an older copy, or belongs to a job that is lost. A job that lacks an edge is cancelled.
                        Err(Error::Invalid { .. } | Error::TooLarge { .. }) => Ok(()),
                        restored => restored,
                    }
                },
            )
        })
    }

    /// What has lost its shape can still be read by position.
    fn replace_lost_shapes(&mut self, restorer: &mut Restorer, queue: QueueId, item: &Item) -> Result<()> {
        let name = &self.names[&queue];
        for (number, bytes) in item.shapes() {
            if !restorer.has_shape(name, number) {
                let entry = ShapeEntry {
                    role: ShapeRole::Kept,
                    retired: true,
                    encoding: codec_of(bytes).without_shape(),
                };
                restorer.restore(name, Item::Shape { number, entry })?;
                self.report.problems.push(format!("shape {number} of queue {name:?} is lost; only the type that wrote its jobs reads them right"));
            }
        }
        Ok(())
    }

    fn restore_queue(
        &mut self,
        restorer: &mut Restorer,
        queue: QueueId,
        mut settings: QueueSettings,
        totals: Totals,
    ) -> Result<()> {
        // A deleted queue has come back beside its successor.
        while restorer.has_queue(&settings.name) {
            settings.name = format!("recovered-{}-{}", queue.0, fastrand::u16(..)).into();
        }
        let name = settings.name.clone();
        restorer.restore(&name, Item::Queue { settings, totals })?;
        self.names.insert(queue, name);
        self.report.queues += 1;
        Ok(())
    }
}

fn guess_codec(item: &Item) -> Codec {
    let payload = match item {
        Item::Job { record, body, .. } => record.split_body(body).unwrap_or_default().0,
        Item::Schedule { payload, .. } => payload,
        Item::Shape { entry, .. } => return entry.encoding.codec(),
        _ => &[],
    };
    codec_of(payload)
}

fn codec_of(bytes: &[u8]) -> Codec {
    if Encoding::Json.parse::<serde::de::IgnoredAny>(bytes).is_ok() { Codec::Json } else { Codec::Bincode }
}

/// The rounds of a repair, each of which needs the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Round {
    Queues,
    Shapes,
    Contents,
    Keys,
}

impl Round {
    /// `None` for the indexes that a restore builds again, and the history, which no copy has.
    fn of(tree: TreeId) -> Option<Self> {
        match TreeKind::of_tree(tree) {
            _ if tree == QUEUES => Some(Self::Queues),
            Some(TreeKind::Shapes) => Some(Self::Shapes),
            Some(TreeKind::Keys) => Some(Self::Keys),
            None | Some(TreeKind::Groups | TreeKind::Charged | TreeKind::KeyExpiries | TreeKind::History) => {
                None
            }
            Some(_) => Some(Self::Contents),
        }
    }
}

/// The item in a salvaged entry, and the queue that it belonged to. A queue comes without totals.
fn decode_salvaged(entry: Salvaged) -> Option<(QueueId, Item)> {
    if entry.tree == QUEUES {
        let queue =
            Item::Queue { settings: serde_json::from_slice(&entry.head).ok()?, totals: Totals::default() };
        return Some((QueueId(entry.key.rank.try_into().ok()?), queue));
    }
    Some((
        QueueId(entry.tree.space.0),
        decode_item(TreeKind::of_tree(entry.tree)?, entry.key, &entry.head, entry.body)?,
    ))
}
