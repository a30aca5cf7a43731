//! The queues of a store: making, changing and deleting them, and what is not stored about them.

use std::sync::Arc;

use super::queue::Queue;
use super::step::{Patience, Step, Txn};
use super::trees::{QUEUES, QUEUES_MADE, STORE_SPACE, decode_json, encode_json, numbered};
use super::{Core, Engine, QueueId};
use crate::job::{Codec, QueueOptions, QueueSettings};
use crate::storage::Purpose;
use crate::{Error, Result};

/// What a handle needs to know of its queue. None of it ever changes.
#[derive(Clone, Debug)]
pub(crate) struct QueueInfo {
    pub id: QueueId,
    pub name: Arc<str>,
    pub codec: Codec,
}

impl Queue {
    fn info(&self) -> QueueInfo {
        QueueInfo { id: self.id, name: self.settings.name.clone(), codec: self.settings.codec }
    }
}

impl Core {
    fn queue_named(&self, name: &str) -> Result<&Queue> {
        let id = self.names.get(name).ok_or_else(|| Error::NoSuchQueue { queue: name.to_owned() })?;
        self.queue(*id)
    }

    fn register(&mut self, id: QueueId, settings: QueueSettings) {
        self.names.insert(settings.name.clone(), id);
        self.queues.insert(id, Queue::new(id, settings));
    }
}

impl Txn<'_> {
    pub fn load_queues(&mut self) -> Result<()> {
        let mut stored = Vec::new();
        self.core.storage.reader().for_each(QUEUES, |forest, key, value| {
            decode_json(forest, &value.head).map(|settings| stored.push((QueueId(key.rank as u32), settings)))
        })?;
        for (id, settings) in stored {
            self.core.register(id, settings);
            let mut edit = self.edit(id)?;
            edit.load_groups()?;
            edit.load_schedules()?;
        }
        Ok(())
    }

    /// Stores the settings of the queue that they name, and makes it if it is new.
    pub fn store_settings(&mut self, settings: QueueSettings) -> Result<QueueId> {
        settings.check()?;
        let existing = self.core.queue_named(&settings.name).ok();
        let id = match existing.map(|queue| (queue.id, queue.settings == settings)) {
            Some((id, true)) => return Ok(id),
            Some((id, false)) => Some(id),
            None => None,
        };
        let (head, storage) = (encode_json(&settings)?, &mut self.core.storage);
        storage.reserve(0, Purpose::Drain)?;
        let id = match id {
            Some(id) => storage.remove(QUEUES, numbered(id.0)).map(|()| id)?,
            None => {
                let made = storage.forest().counters(STORE_SPACE)[usize::from(QUEUES_MADE)];
                let id = QueueId((made + 1).try_into().map_err(|_| {
                    Error::invalid("the store has used up its queue numbers; back it up into a new one")
                })?);
                storage.count(STORE_SPACE, QUEUES_MADE, 1);
                self.core
                    .register(id, QueueSettings { name: settings.name.clone(), ..QueueSettings::default() });
                id
            }
        };
        self.core.storage.put(QUEUES, numbered(id.0), head, Arc::default());

        let mut edit = self.edit(id)?;
        let (now, group_limits) = (edit.now, settings.group_limits);
        if std::mem::replace(&mut edit.queue.settings, settings).group_limits != group_limits {
            edit.groups().set_default_limits(group_limits, now);
        }
        edit.queue.may_have_chores = true;
        Ok(id)
    }
}

impl Engine {
    /// The queue of that name, made if need be, with `options` stored.
    pub fn open_queue(&self, name: &str, options: &QueueOptions) -> Result<QueueInfo> {
        let info = self.run(Patience::None, |txn| {
            let stored = txn.core.queue_named(name).ok().map(|queue| &queue.settings);
            let id = txn.store_settings(options.apply(name, stored)?)?;
            Ok(Step::Done(txn.core.queue(id)?.info()))
        })?;
        // So that a tighter retention has taken effect when this returns.
        self.run(Patience::None, |txn| txn.edit(info.id)?.clean().map(Step::until))?;
        Ok(info)
    }

    pub fn find_queue(&self, name: &str) -> Result<Option<QueueInfo>> {
        self.read(|core| Ok(core.queue_named(name).ok().map(Queue::info)))
    }

    /// In order of their names.
    pub fn queues(&self) -> Result<Vec<QueueInfo>> {
        self.read(|core| core.names.values().map(|&id| Ok(core.queue(id)?.info())).collect())
    }

    pub fn change_settings(&self, id: QueueId, change: impl Fn(&mut QueueSettings)) -> Result<()> {
        self.run(Patience::None, |txn| {
            let mut settings = txn.core.queue(id)?.settings.clone();
            change(&mut settings);
            txn.store_settings(settings).map(|_| Step::Done(()))
        })
    }

    /// Removes a queue with all that it holds. Returns whether there was one.
    pub fn delete_queue(&self, name: &str) -> Result<bool> {
        self.run(Patience::None, |txn| {
            let core = &mut *txn.core;
            let Some(&id) = core.names.get(name) else { return Ok(Step::Done(false)) };
            core.storage.reserve(0, Purpose::Drain)?;
            core.storage.remove(QUEUES, numbered(id.0))?;
            core.storage.drop_space(id.space());
            core.names.remove(name);
            core.agenda.retain(|(_, queue)| *queue != id);
            core.bulletin.job_ended(None);
            core.queues.remove(&id).iter().for_each(Queue::wake_all);
            Ok(Step::Done(true))
        })
    }

    /// Fails unless a handle from `other` may be used with this engine.
    pub fn check_same(&self, other: &Self) -> Result<()> {
        if !std::ptr::eq(self, other) {
            return Err(Error::invalid(
                "that queue or claim belongs to another store; one commit or pool covers one store",
            ));
        }
        Ok(())
    }

    pub fn check_bound(max: usize) -> Result<()> {
        if max == 0 {
            return Err(Error::invalid("a queue with a bound of 0 could never hold a job; allow at least 1"));
        }
        Ok(())
    }

    pub fn set_bound(&self, id: QueueId, max: usize) -> Result<()> {
        Self::check_bound(max)?;
        self.lock().live()?.queue(id)?;
        self.adjust(id, |queue| queue.bound = Some(max));
        Ok(())
    }

    pub fn bound(&self, id: QueueId) -> Option<usize> {
        self.peek(id, |queue, _| queue.bound)?
    }

    pub fn close_queue(&self, id: QueueId) {
        self.adjust(id, |queue| queue.closed = true);
    }

    pub fn stop_queue(&self, id: QueueId) {
        self.adjust(id, |queue| queue.stopped = true);
    }

    pub fn is_closed(&self, id: QueueId) -> bool {
        self.peek(id, |queue, _| queue.closed) != Some(false)
    }

    pub fn is_stopped(&self, id: QueueId) -> bool {
        self.peek(id, |queue, _| queue.stopped) == Some(true)
    }

    pub fn is_paused(&self, id: QueueId) -> bool {
        self.peek(id, |queue, _| queue.settings.paused) == Some(true)
    }

    pub fn num_waiting(&self, id: QueueId) -> usize {
        self.peek(id, |queue, _| queue.waiters.num_takers + queue.waiters.num_pushers).unwrap_or(0)
    }

    pub fn close_when_finished(&self, names: &[&str]) -> Result<()> {
        self.read(|core| {
            let set = names.iter().map(|name| Ok(core.queue_named(name)?.id)).collect::<Result<_>>()?;
            core.endings.push(set);
            core.close_finished_sets();
            Ok(())
        })
    }
}
