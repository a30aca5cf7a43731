//! Filling an empty store from a stream of items, with their ids, states and times.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::flow_item::FlowItem;
use super::id_sets::{IdSet, KeyHolders};
use super::item::Item;
use super::restore_flows::{FlowRestorer, admit_job};
use crate::engine::jobs::import;
use crate::engine::jobs::moves;
use crate::engine::jobs::queues::{self, store_settings};
use crate::engine::policy::keys;
use crate::engine::runtime::context::Changes;
use crate::engine::runtime::engine::Engine;
use crate::engine::state::layout::{ID_INDEX, TreeKind, blob_bytes};
use crate::model::{
    Error, FlowMarks, JobId, KeyEntry, KeyHold, KeyLink, QueueId, QueueSettings, Record, Result, ShapeNo,
    SharedBytes, State, Totals, UniqueKey, check_name,
};
use crate::storage::Reservation;

/// Far beyond any real store, and far enough from `u64::MAX` that ids never overflow.
const MAX_NEXT_ID: u64 = 1 << 62;

/// Each item is checked, since it may come from a file that someone edited. One that is refused
/// changes nothing.
pub(super) struct Restorer<'a> {
    engine: &'a Engine,
    next_id: u64,
    queues: HashMap<Arc<str>, QueueId>,
    shapes: HashSet<(QueueId, ShapeNo)>,
    jobs: IdSet,
    key_holders: KeyHolders,
    /// The jobs that a key has named.
    keyed: IdSet,
    /// The jobs that name a successor, and those that name the job before them: each as its queue and both ids.
    with_successors: HashSet<(QueueId, JobId, JobId)>,
    successors: Vec<(QueueId, JobId, JobId)>,
    flows: FlowRestorer,
    has_ended: bool,
}

impl Drop for Restorer<'_> {
    /// After a panic, or a copy that has failed.
    fn drop(&mut self) {
        if !self.has_ended
            && let Err(error) = import::undo(self.engine)
        {
            error.report("undoing an import, which the next open finishes");
        }
    }
}

impl<'a> Restorer<'a> {
    pub fn new(engine: &'a Engine, next_id: u64) -> Result<Self> {
        import::begin(engine)?;
        let mut restorer = Self {
            engine,
            next_id: 0,
            queues: HashMap::new(),
            shapes: HashSet::new(),
            jobs: IdSet::default(),
            key_holders: KeyHolders::default(),
            keyed: IdSet::default(),
            with_successors: HashSet::new(),
            successors: Vec::new(),
            flows: FlowRestorer::default(),
            has_ended: false,
        };

        restorer.allow_ids_below(next_id)?;
        restorer.forget_owners()?;
        Ok(restorer)
    }

    pub fn allow_ids_below(&mut self, next_id: u64) -> Result<()> {
        if next_id > MAX_NEXT_ID {
            return Err(Error::invalid(format!(
                "the next id {next_id} is too large; the limit is {MAX_NEXT_ID}"
            )));
        }
        self.next_id = self.next_id.max(next_id);
        self.engine.read(|storage, _| storage.skip_ids_to(next_id))
    }

    /// They are of jobs that are gone, whose ids may now come again.
    fn forget_owners(&self) -> Result<()> {
        self.engine.step(|step| {
            step.state.id_index_sweeps.note_old_id();
            for id in Vec::from_iter(step.state.queues.iter().map(|queue| queue.id)) {
                step.state.queues.touch(id)?.last_id_block = None;
            }
            if step.storage.trees().len(ID_INDEX) == 0 {
                return Ok(());
            }
            step.commit(Reservation::FOR_MOVES, |changes| {
                changes.commit.clear(ID_INDEX);
                Ok(())
            })
        })
    }

    pub fn has_queue(&self, name: &str) -> bool {
        self.queues.contains_key(name)
    }

    pub fn has_shape(&self, queue: &str, shape: ShapeNo) -> bool {
        self.queues.get(queue).is_some_and(|&queue| self.shapes.contains(&(queue, shape)))
    }

    pub fn has_job(&self, id: JobId) -> bool {
        self.jobs.contains(id)
    }

    /// Adds an item to the queue `name`. [`Error::Invalid`] and [`Error::TooLarge`] are about the item.
    pub fn restore(&mut self, name: &str, item: Item) -> Result<()> {
        if let Item::Queue { settings, totals } = item {
            return self.restore_queue(settings, totals);
        }
        let queue = *self.queues.get(name).ok_or_else(|| undefined_queue(name))?;
        if let Some((shape, _)) = item.shapes().find(|(shape, _)| !self.has_shape(name, *shape)) {
            return Err(Error::invalid(format!(
                "shape {shape} of queue {name:?} is used before it is defined; put its \"shape\" line first"
            )));
        }
        match item {
            Item::Queue { .. } => Ok(()),
            Item::Shape { number, .. } if number.is_plain() || self.has_shape(name, number) => {
                Err(Error::invalid(format!("shape {number} of queue {name:?} is defined already")))
            }
            Item::Shape { number, entry } => {
                self.add(0, |changes| changes.queue(queue)?.shapes().store(number, entry.clone()))?;
                self.shapes.insert((queue, number));
                Ok(())
            }
            Item::Group(rule) => {
                check_name("group name", &rule.name)?;
                queues::change_group_rule(self.engine, queue, &rule.name, |stored| stored.clone_from(&rule))
            }
            Item::Schedule { info, payload } => {
                info.check()?;
                let timetable = info.timetable_or_warn();
                self.add(payload.len(), |changes| {
                    changes.queue(queue)?.schedules().store(info.clone(), timetable.clone(), payload.clone())
                })
            }
            Item::Job { id, state, record, body } => self.restore_job(queue, id, state, record, &body),
            Item::Key { key, entry } => self.restore_key(queue, &UniqueKey::new(&key)?, entry),
        }
    }

    /// [`Error::Invalid`] and [`Error::TooLarge`] are about the item.
    pub fn restore_flow(&mut self, item: &FlowItem) -> Result<()> {
        let id = match *item {
            FlowItem::Batch { id, .. } => JobId(id.0),
            FlowItem::Gone { id, .. } => JobId(id.0),
            FlowItem::Edge { job, .. } | FlowItem::Step { job, .. } => job,
        };
        self.check_id(id)?;
        if matches!(item, FlowItem::Batch { .. }) && !self.jobs.insert(id) {
            return Err(Error::invalid(format!("the id {id} appears twice")));
        }
        self.flows.restore(self.engine, item)
    }

    /// For once all items are restored.
    pub fn finish(mut self) -> Result<()> {
        for &(queue, _, id) in self.successors.iter().filter(|link| !self.with_successors.contains(link)) {
            self.add(0, |changes| moves::start_orphan(&mut changes.queue(queue)?, id))?;
        }
        self.flows.finish(self.engine)?;
        import::end(self.engine)?;
        self.has_ended = true;
        Ok(())
    }

    /// Removes what was restored, after a failure.
    pub fn undo(mut self) -> Result<()> {
        self.has_ended = true;
        import::undo(self.engine)
    }

    fn restore_queue(&mut self, settings: QueueSettings, mut totals: Totals) -> Result<()> {
        let name = settings.name.clone();
        if self.has_queue(&name) {
            return Err(Error::invalid(format!("queue {name:?} is defined twice")));
        }
        settings.check()?;
        // An empty queue of that name may have another codec, which its handles remember.
        queues::delete(self.engine, &name)?;
        let id = self.add(0, |changes| {
            let id = store_settings(changes, settings.clone())?;
            changes.queue(id)?.queue.is_importing = true;
            totals.by_kind().into_iter().for_each(|(kind, total)| {
                changes.commit.count(id.space(), kind as u8, i64::try_from(*total).unwrap_or(i64::MAX))
            });
            Ok(id)
        })?;
        self.queues.insert(name, id);
        Ok(())
    }

    fn restore_job(
        &mut self,
        queue: QueueId,
        id: JobId,
        state: State,
        record: Record,
        body: &SharedBytes,
    ) -> Result<()> {
        record.check()?;
        Error::check_size("record", body.len(), i32::MAX as usize, "no store can hold it")?;
        self.check_id(id)?;
        let state = if state == State::Running { State::Ready } else { state };
        let holds_key = matches!(record.details.key, Some(KeyLink::Held(_)));
        let problem = if self.has_job(id) {
            "appears twice"
        } else if record.due.is_some() != (state == State::Scheduled) {
            "must have a due time if it is scheduled, and only then"
        } else if record.details.result_bytes.is_some() && state != State::Completed {
            "has a result but is not completed"
        } else if holds_key && state.is_finished() {
            "is finished but holds a key"
        } else if record.details.in_backoff && state != State::Scheduled {
            "is in backoff but not scheduled"
        } else if record.details.follows.is_some_and(|before| state != State::Waiting || before >= id) {
            "may follow only an earlier job, and only while it is waiting"
        } else {
            let kind = TreeKind::for_job(state, &record);
            self.add(body.len() - blob_bytes(body), |changes| {
                changes.commit.require_blobs([body].into_iter())?;
                let mut edit = changes.queue(queue)?;
                edit.queue.may_have_timers |= state.is_finished();
                let mut record = record.clone();
                if state == State::Waiting || record.details.flow != FlowMarks::NONE {
                    admit_job(&mut edit, id, state, &mut record)?;
                }
                let kind = if record.details.flow.is_none() { kind } else { kind.held() };
                moves::add(&mut edit, id, &record, kind, body)
            })?;
            self.flows.expect_edges(id, state, &record.details.flow);
            self.jobs.insert(id);
            let successor = record.details.successor.filter(|_| !state.is_finished());
            self.with_successors.extend(successor.map(|next| (queue, id, next)));
            self.successors.extend(record.details.follows.map(|before| (queue, before, id)));
            if let Some(KeyLink::Held(hash)) = record.details.key {
                self.key_holders.insert(id, queue, hash);
            }
            return Ok(());
        };
        Err(Error::invalid(format!("job {id} {problem}")))
    }

    fn restore_key(&mut self, queue: QueueId, key: &UniqueKey, entry: KeyEntry) -> Result<()> {
        let KeyEntry { job, hold, .. } = entry;
        self.check_id(job)?;
        let refuse = |problem| Err(Error::invalid(format!("the key {:?} {problem}", key.text())));
        if hold == KeyHold::Unfinished && !self.key_holders.holds(job, queue, key.hash()) {
            return refuse(
                "is not held by the job that it names; restore its text and queue, or drop the line",
            );
        } else if self.keyed.contains(job) {
            return refuse("names a job that has another key");
        }
        self.add(key.text().len(), |changes| {
            let mut edit = changes.queue(queue)?;
            if keys::find(edit.commit.reader(), queue, key)?.is_some() {
                return refuse("appears twice");
            }
            edit.keys().store(key, entry);
            Ok(())
        })?;
        self.keyed.insert(job);
        Ok(())
    }

    fn check_id(&self, id: JobId) -> Result<()> {
        if !(1..self.next_id).contains(&id.0) {
            return Err(Error::invalid(format!(
                "the id {id} must be at least 1 and below the store's next id, {}",
                self.next_id
            )));
        }
        Ok(())
    }

    fn add<T>(&self, bytes: usize, mut add: impl FnMut(&mut Changes) -> Result<T>) -> Result<T> {
        Error::check_size("record", bytes, i32::MAX as usize, "no store can hold it")?;
        self.engine.step(|step| step.commit(Reservation::to_grow(bytes), &mut add))
    }
}

pub(super) fn undefined_queue(name: &str) -> Error {
    Error::invalid(format!("queue {name:?} is used before it is defined; put its \"queue\" line first"))
}
