//! Making, changing and deleting queues.

use std::sync::Arc;

use super::bulk;
use super::due::remove_expired;
use crate::engine::policy::{flows, keys};
use crate::engine::runtime::context::Changes;
use crate::engine::runtime::engine::{Concerns, Engine};
use crate::engine::runtime::step::Step;
use crate::engine::state::layout::{QUEUES, QUEUES_MADE, STORE_SPACE, TreeKind, encode_json, numbered};
use crate::engine::state::queue::QueueState;
use crate::model::{
    ChannelSide, Error, GroupRule, JobId, QueueId, QueueInfo, QueueOptions, QueueSettings, QueueSignal,
    Result, SettingChange, Shape, UniqueKey, Wait, check_bound, check_name,
};
use crate::storage::Room;

/// The queue of that name, made if need be, with `options` stored.
pub(crate) fn open(engine: &Engine, name: &str, options: &QueueOptions) -> Result<QueueInfo> {
    let info = engine.step(|step| {
        let settings = options.apply(name, step.state.queues.named(name).map(|queue| &queue.settings))?;
        let id = step.commit(Room::NONE, |changes| store_settings(changes, settings))?;
        Ok(step.queue(id)?.info())
    })?;
    // So that a tighter retention has taken effect when this returns.
    engine.run(Wait::Never, |step| step.edit(info.id, Room::FOR_MOVES, remove_expired).map(Step::until))?;
    Ok(info)
}

pub(crate) fn find(engine: &Engine, name: &str) -> Result<Option<QueueInfo>> {
    engine.read(|_, state| Ok(state.queues.named(name).map(QueueState::info)))
}

/// The shape that the queue's payloads were last given.
pub(crate) fn newest_shape(engine: &Engine, id: QueueId) -> Result<Option<Arc<Shape>>> {
    engine.read(|_, state| Ok(state.queues.get(id)?.shapes.newest_pushed()))
}

pub(crate) fn settings(engine: &Engine, id: QueueId) -> Result<QueueSettings> {
    engine.read(|_, state| Ok(state.queues.get(id)?.settings.clone()))
}

/// One that says nothing, if none is stored.
pub(crate) fn group_rule(engine: &Engine, id: QueueId, group: &str) -> Result<GroupRule> {
    engine.read(|_, state| {
        Ok(state.queues.get(id)?.groups.as_ref().map(|groups| groups.rule(group).1).unwrap_or_default())
    })
}

/// In order of their names.
pub(crate) fn list(engine: &Engine) -> Result<Vec<QueueInfo>> {
    engine.read(|_, state| Ok(state.queues.iter().map(QueueState::info).collect()))
}

pub(crate) fn change_setting(engine: &Engine, id: QueueId, change: SettingChange) -> Result<()> {
    engine.step(|step| {
        let mut settings = step.queue(id)?.settings.clone();
        change.apply(&mut settings);
        step.commit(Room::NONE, |changes| store_settings(changes, settings).map(drop))
    })
}

/// Stores the settings of the queue that they name, and makes it if it is new.
pub(crate) fn store_settings(changes: &mut Changes, settings: QueueSettings) -> Result<QueueId> {
    settings.check()?;
    let existing = match changes.queues.named(&settings.name) {
        Some(queue) if queue.settings == settings => return Ok(queue.id),
        existing => existing.map(|queue| queue.id),
    };
    let head = encode_json(&settings)?;
    changes.commit.make_room(Room::FOR_MOVES)?;
    let id = match existing {
        Some(id) => changes.commit.remove(QUEUES, numbered(id.0)).map(|()| id)?,
        None => make_queue(changes, settings.name.clone())?,
    };
    changes.commit.put(QUEUES, numbered(id.0), head, Arc::default());

    let mut edit = changes.queue(id)?;
    let (now, group_limits) = (edit.now, settings.group_limits);
    if std::mem::replace(&mut edit.queue.settings, settings).group_limits != group_limits {
        edit.groups().groups.set_default_limits(group_limits, now);
    }
    edit.queue.may_have_timers = true;
    Ok(id)
}

fn make_queue(changes: &mut Changes, name: Arc<str>) -> Result<QueueId> {
    let made = changes.commit.trees().counters(STORE_SPACE)[usize::from(QUEUES_MADE)];
    let used_up = |_| Error::invalid("the store has used up its queue numbers; back it up into a new one");
    let id = QueueId((made + 1).try_into().map_err(used_up)?);
    changes.commit.count(STORE_SPACE, QUEUES_MADE, 1);
    changes.queues.insert(QueueState::new(id, QueueSettings { name, ..QueueSettings::default() }));
    Ok(id)
}

/// Removes a queue with all that it holds. Returns whether there was one.
pub(crate) fn delete(engine: &Engine, name: &str) -> Result<bool> {
    let Some(queue) = find(engine, name)? else { return Ok(false) };
    loop {
        match delete_unread(engine, queue.id).and_then(|is_done| {
            if is_done { Ok(true) } else { bulk::remove_all(engine, queue.id).map(|()| false) }
        }) {
            Ok(false) => {}
            Err(Error::QueueDeleted) => return Ok(false),
            done => return done,
        }
    }
}

/// Returns false if the queue has jobs that may be in flows, which must hear of each.
fn delete_unread(engine: &Engine, id: QueueId) -> Result<bool> {
    engine.step(|step| {
        let (trees, queue) = (step.storage.trees(), step.state.queues.touch(id)?);
        if flows::are_in_use(trees) && TreeKind::JOBS.iter().any(|&kind| queue.count(trees, kind) > 0) {
            // So that pushes cannot keep it from ever being empty.
            queue.closed = true;
            return Ok(false);
        }
        step.commit(Room::FOR_MOVES, |changes| {
            changes.commit.remove(QUEUES, numbered(id.0))?;
            changes.commit.drop_space(id.space());
            changes.events.job_ended(None);
            Ok(())
        })?;
        step.state.wake_everyone_on(id);
        if let Some(queue) = step.state.queues.remove(id) {
            step.state.timers.remove(&queue);
        }
        step.state.close_finished_sets(id, step.storage.trees());
        Ok(true)
    })
}

pub(crate) fn set_bound(engine: &Engine, id: QueueId, max: usize) -> Result<()> {
    check_bound(max)?;
    engine.read(|_, state| state.queues.get(id).map(drop))?;
    engine.adjust(id, |queue| {
        queue.bound = Some(max);
        Concerns::Everyone
    });
    Ok(())
}

pub(crate) fn signal(engine: &Engine, id: QueueId, signal: QueueSignal) {
    engine.adjust(id, |queue| {
        fn ends(queue: &mut QueueState, side: ChannelSide) -> &mut usize {
            if side == ChannelSide::Sender { &mut queue.senders } else { &mut queue.receivers }
        }
        match signal {
            QueueSignal::Close => queue.closed = true,
            QueueSignal::Stop => queue.stopped = true,
            QueueSignal::Attach(side) => {
                *ends(queue, side) += 1;
                return Concerns::Nobody;
            }
            QueueSignal::Detach(side) => {
                let ends = ends(queue, side);
                *ends = ends.saturating_sub(1);
                if *ends > 0 {
                    return Concerns::Nobody;
                }
            }
        }
        Concerns::Everyone
    });
}

pub(crate) fn close_when_finished(engine: &Engine, names: &[&str]) -> Result<()> {
    engine.read(|storage, state| {
        let id_of = |&name: &&str| {
            let queue = state.queues.named(name).ok_or_else(|| Error::NoSuchQueue { queue: name.to_owned() });
            queue.map(|queue| queue.id)
        };
        let set = names.iter().map(id_of).collect::<Result<_>>()?;
        state
            .queues
            .add_closing_set(set)
            .into_iter()
            .for_each(|first| state.close_finished_sets(first, storage.trees()));
        Ok(())
    })
}

pub(crate) fn change_group_rule(
    engine: &Engine,
    id: QueueId,
    group: &str,
    change: impl Fn(&mut GroupRule),
) -> Result<()> {
    check_name("group name", group)?;
    engine.step(|step| step.edit(id, Room::FOR_MOVES, |edit| edit.groups().change_rule(group, &change)))
}

/// The job that took the key, if it is still taken.
pub(crate) fn key_holder(engine: &Engine, id: QueueId, key: &UniqueKey) -> Result<Option<JobId>> {
    engine.step(|step| {
        step.queue(id)?;
        keys::holder(step.storage.reader(), id, key, step.now)
    })
}

/// Frees the key. Returns whether it was taken.
pub(crate) fn forget_key(engine: &Engine, id: QueueId, key: &UniqueKey) -> Result<bool> {
    engine.step(|step| {
        let was_taken = keys::holder(step.storage.reader(), id, key, step.now)?.is_some();
        step.edit(id, Room::FOR_MOVES, |edit| edit.keys().remove(key).map(|()| was_taken))
    })
}
