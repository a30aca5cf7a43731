//! Filling an empty store from a stream of items, with their ids, states and times.

use std::collections::HashMap;
use std::sync::Arc;

use super::edit::Moving;
use super::key_holders::KeyHolders;
use super::keys::{KeyHold, UniqueKey};
use super::step::{Patience, Step, Txn};
use super::trees::Kind;
use super::{Engine, Item, QueueId};
use crate::job::{IdSet, JobId, KeyLink, Record, State, Totals, check_name};
use crate::storage::Purpose;
use crate::{Error, Result};

/// Far beyond any real store, and far enough from `u64::MAX` that ids never overflow.
const MAX_NEXT_ID: u64 = 1 << 62;

/// Each item is checked, since it may come from a file that someone edited. One that is refused
/// changes nothing.
pub(crate) struct Restorer<'a> {
    engine: &'a Engine,
    next_id: u64,
    queues: HashMap<Arc<str>, QueueId>,
    jobs: IdSet,
    key_holders: KeyHolders,
    /// The jobs that a key has named.
    keyed: IdSet,
}

impl Drop for Restorer<'_> {
    fn drop(&mut self) {
        self.engine.lock().core.iter_mut().for_each(|core| core.importing = false);
    }
}

impl<'a> Restorer<'a> {
    /// Ids are kept, so the store must have no jobs whose ids could collide.
    pub fn new(engine: &'a Engine, next_id: u64) -> Result<Self> {
        let holds_data =
            |tree| Kind::of_tree(tree).is_some_and(|kind| !matches!(kind, Kind::Groups | Kind::GroupRules));
        {
            let mut guard = engine.lock();
            let core = guard.live()?;
            if core.storage.forest().tree_ids().any(holds_data) {
                return Err(Error::invalid(
                    "the store already holds jobs, keys or schedules; import into a new one",
                ));
            } else if std::mem::replace(&mut core.importing, true) {
                return Err(Error::Importing);
            }
        }
        let mut restorer = Self {
            engine,
            next_id: 0,
            queues: HashMap::new(),
            jobs: IdSet::default(),
            key_holders: KeyHolders::default(),
            keyed: IdSet::default(),
        };

        restorer.allow_ids_below(next_id)?;
        Ok(restorer)
    }

    pub fn allow_ids_below(&mut self, next_id: u64) -> Result<()> {
        if next_id > MAX_NEXT_ID {
            return Err(Error::invalid(format!(
                "the next id {next_id} is too large; the limit is {MAX_NEXT_ID}"
            )));
        }
        self.next_id = self.next_id.max(next_id);
        self.engine.read(|core| core.storage.skip_ids_to(next_id))
    }

    pub fn has_queue(&self, name: &str) -> bool {
        self.queues.contains_key(name)
    }

    pub fn has_job(&self, id: JobId) -> bool {
        self.jobs.contains(id)
    }

    /// Adds an item to the queue `name`. [`Error::Invalid`] and [`Error::TooLarge`] are about the item.
    pub fn restore(&mut self, name: &str, item: Item) -> Result<()> {
        if let Item::Queue { settings, totals } = item {
            return self.restore_queue(settings, totals);
        }
        let queue = *self
            .queues
            .get(name)
            .ok_or_else(|| Error::invalid(format!("queue {name:?} is used before it is defined")))?;
        match item {
            Item::Queue { .. } => Ok(()),
            Item::Group(rule) => {
                check_name("group name", &rule.name)?;
                self.engine.change_group_rule(queue, &rule.name, |stored| stored.clone_from(&rule))
            }
            Item::Schedule { info, payload } => {
                info.check()?;
                let timetable = info.timetable_or_warn();
                self.add(payload.len(), |txn| {
                    txn.edit(queue)?.store_schedule(info.clone(), timetable.clone(), payload.clone())
                })
            }
            Item::Job { id, state, record, body } => self.restore_job(queue, id, state, record, &body),
            Item::Key { key, job, hold } => self.restore_key(queue, &UniqueKey::new(&key)?, job, hold),
        }
    }

    /// Deletes the queues that were restored, after a failure.
    pub fn undo(self) -> Result<()> {
        self.queues.keys().try_for_each(|name| self.engine.delete_queue(name).map(drop))
    }

    fn restore_queue(&mut self, settings: crate::job::QueueSettings, mut totals: Totals) -> Result<()> {
        let name = settings.name.clone();
        if self.has_queue(&name) {
            return Err(Error::invalid(format!("queue {name:?} is defined twice")));
        }
        settings.check()?;
        // An empty queue of that name may have another codec, which its handles remember.
        self.engine.delete_queue(&name)?;
        let id = self.add(0, |txn| {
            let id = txn.store_settings(settings.clone())?;
            totals
                .by_kind()
                .into_iter()
                .for_each(|(kind, total)| txn.core.storage.count(id.space(), kind as u8, *total));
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
        body: &Arc<[u8]>,
    ) -> Result<()> {
        record.check()?;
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
        } else {
            let kind = Kind::for_job(state, &record);
            self.add(body.len(), |txn| {
                let mut edit = txn.edit(queue)?;
                edit.queue.may_have_chores |= state.is_finished();
                edit.enter(Moving::new(id, record.clone(), body.clone()), kind, &[])
            })?;
            self.jobs.insert(id);
            if let Some(KeyLink::Held(hash)) = record.details.key {
                self.key_holders.insert(id, queue, hash);
            }
            return Ok(());
        };
        Err(Error::invalid(format!("job {id} {problem}")))
    }

    fn restore_key(&mut self, queue: QueueId, key: &UniqueKey, job: JobId, hold: KeyHold) -> Result<()> {
        self.check_id(job)?;
        let refuse = |problem| Err(Error::invalid(format!("the key {:?} {problem}", key.text())));
        if hold == KeyHold::Unfinished && !self.key_holders.holds(job, queue, key.hash()) {
            return refuse(
                "is not held by the job that it names; restore its text and queue, or drop the line",
            );
        } else if self.keyed.contains(job) {
            return refuse("names a job that has another key");
        }
        self.add(key.text().len(), |txn| {
            let mut edit = txn.edit(queue)?;
            if edit.find_key(key)?.is_some() {
                return refuse("appears twice");
            }
            edit.store_key(key, job, hold);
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

    fn add<T>(&self, bytes: usize, mut add: impl FnMut(&mut Txn) -> Result<T>) -> Result<T> {
        Error::check_size("record", bytes, i32::MAX as usize, "no store can hold it")?;
        self.engine.run(Patience::None, |txn| {
            txn.core.storage.reserve(bytes, Purpose::Grow)?;
            add(txn).map(Step::Done)
        })
    }
}
