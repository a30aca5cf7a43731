//! Making, changing and deleting queues.

use std::sync::Arc;

use super::bulk;
use super::due::remove_expired;
use crate::engine::policy::flows;
use crate::engine::runtime::context::Changes;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::state::layout::{QUEUES, QUEUES_MADE, STORE_SPACE, TreeKind, encode_json, numbered};
use crate::engine::state::queue::QueueState;
use crate::model::{
    Error, GroupRule, QueueId, QueueInfo, QueueOptions, QueueSettings, Result, Wait, check_name,
};
use crate::storage::Reservation;

/// The queue of that name, made if need be, with `options` stored.
pub(crate) fn open(engine: &Engine, name: &str, options: &QueueOptions) -> Result<QueueInfo> {
    let info = engine.step(|step| {
        let settings = options.apply(name, step.state.queues.named(name).map(|queue| &queue.settings))?;
        if let Some(queue) = step
            .state
            .queues
            .named(name)
            .filter(|queue| engine.caller.read_only && queue.settings == settings)
        {
            return Ok(queue.info());
        }
        let id = step.commit(Reservation::NONE, |changes| store_settings(changes, settings))?;
        Ok(step.queue(id)?.info())
    })?;
    if engine.caller.read_only {
        return Ok(info);
    }
    // So that a tighter retention has taken effect when this returns.
    engine.run(Wait::Never, |step| {
        step.edit(info.id, Reservation::FOR_MOVES, remove_expired).map(Step::until)
    })?;
    Ok(info)
}

/// Stores the settings of the queue that they name, and makes it if it is new.
pub(crate) fn store_settings(changes: &mut Changes, settings: QueueSettings) -> Result<QueueId> {
    settings.check()?;
    let existing = match changes.queues.named(&settings.name) {
        Some(queue) if queue.settings == settings => return Ok(queue.id),
        existing => existing.map(|queue| queue.id),
    };
    let head = encode_json(&settings)?;
    changes.commit.make_room(Reservation::FOR_MOVES)?;
    let id = match existing {
        Some(id) => changes.commit.remove(QUEUES, numbered(id.0)).map(|()| id)?,
        None => make_queue(changes, settings.name.clone())?,
    };
    changes.commit.put(QUEUES, numbered(id.0), &head, &[]);

    let mut edit = changes.queue(id)?;
    let (now, group_limits) = (edit.now, settings.group_limits);
    // A new interval counts from the last start only if that is still holding the queue back.
    if edit.queue.next_start().is_none_or(|start| start <= now.tick()) {
        edit.queue.last_start = None;
    }
    let (is_ordered, expire_after) = (settings.limits.is_ordered(), settings.expire_after);
    let old = std::mem::replace(&mut edit.queue.settings, settings);
    if old.group_limits != group_limits {
        edit.groups().groups.set_default_limits(group_limits, now);
    }
    edit.queue.groups.iter_mut().for_each(|groups| groups.go_by_age(is_ordered, now));
    if old.expire_after != expire_after {
        edit.queue.expiries.start_over(expire_after.is_some());
    }
    if (old.max_bytes, old.when_full) != (edit.queue.settings.max_bytes, edit.queue.settings.when_full) {
        edit.queue.waiters.wake_all();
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
    if let Some(deleted) = engine.step(|step| step.earlier_answer())? {
        return Ok(deleted);
    }
    let named = engine.read(|_, state| Ok(state.queues.named(name).map(|queue| queue.id)))?;
    let Some(queue) = named else { return Ok(false) };
    loop {
        match delete_unread(engine, queue).and_then(|is_done| {
            if is_done { Ok(true) } else { bulk::remove_all(engine, queue).map(|()| false) }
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
        step.earlier_answer::<bool>()?;
        let (trees, queue) = (step.storage.trees(), step.state.queues.touch(id)?);
        if flows::are_in_use(trees) && TreeKind::JOBS.iter().any(|&kind| queue.count(trees, kind) > 0) {
            // So that pushes cannot keep it from ever being empty.
            queue.close(None);
            return Ok(false);
        }
        step.commit(Reservation::FOR_MOVES, |changes| {
            changes.commit.remove(QUEUES, numbered(id.0))?;
            changes.commit.drop_space(id.space());
            changes.events.job_ended(None);
            changes.keep_answer(true)
        })?;
        step.state.wake_everyone_on(id);
        if let Some(queue) = step.state.queues.remove(id) {
            step.state.timers.remove(&queue);
        }
        step.state.close_finished_sets(id, step.storage.trees());
        Ok(true)
    })
}

pub(crate) fn change_group_rule(
    engine: &Engine,
    id: QueueId,
    group: &str,
    change: impl Fn(&mut GroupRule),
) -> Result<()> {
    check_name("group name", group)?;
    engine
        .step(|step| step.edit(id, Reservation::FOR_MOVES, |edit| edit.groups().change_rule(group, &change)))
}
