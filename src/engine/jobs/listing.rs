//! Reading a queue: counts, statistics, groups and pages of jobs.

use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::engine_state::EngineState;
use crate::engine::state::groups::Groups;
use crate::engine::state::layout::{TreeKind, cursor_at, key_at, totals_from};
use crate::engine::state::queue::QueueState;
use crate::engine::state::record_layout::record_at;
use crate::engine::state::unread_job::UnreadJob;
use crate::model::{Cursor, GroupStatus, Job, Now, PageRequest, QueueId, Result, State, Stats, Timestamp};
use crate::storage::{Key, Lane, Trees, Value};

pub(crate) const MAX_PAGE_JOBS: usize = 1024;
/// How many groups to ask for the next job before settling for any ready one.
const MAX_GROUPS_ASKED: usize = 16;

pub(crate) fn stats(engine: &Engine, id: QueueId) -> Result<Stats> {
    engine.read(|storage, state| {
        let (queue, trees, now) = (state.queues.get(id)?, storage.reader(), engine.clock.wall());
        Ok(Stats {
            name: queue.name(),
            codec: queue.settings.codec,
            paused: queue.settings.paused,
            counts: queue.counts(trees),
            totals: totals_from(trees.counters(id.space())),
            next_waited: next_ready_since(queue, trees, now)?.map(|since| now.since(since)),
            oldest_running: queue.leases.oldest_start().map(|start| now.since(start)),
            schedules: queue.count(trees, TreeKind::Schedules),
            bytes: queue.bytes(trees),
            held_up_by: queue.held_up_by(),
        })
    })
}

/// Up to `max` of a queue's groups. Each backlog is counted by itself, so that other calls get their turns.
pub(crate) fn groups(
    engine: &Engine,
    id: QueueId,
    first: Option<&str>,
    max: usize,
) -> Result<Vec<GroupStatus>> {
    let mut statuses = engine.read(|_, state| {
        let (queue, now) = (state.queues.get(id)?, Now::new(&engine.clock));
        Ok(queue
            .groups
            .as_ref()
            .map(|groups| match first {
                Some(first) => groups.statuses_by_name(first, max, &now),
                None => groups.statuses(queue.leases.lanes(), max, &now),
            })
            .unwrap_or_default())
    })?;
    for status in &mut statuses {
        status.backlog =
            engine.read(|storage, state| backlog(storage.reader(), state.queues.get(id)?, &status.name))?;
    }
    Ok(statuses)
}

pub(crate) fn group(engine: &Engine, id: QueueId, name: &str) -> Result<GroupStatus> {
    engine.read(|storage, state| {
        let (queue, now) = (state.queues.get(id)?, &Now::new(&engine.clock));
        let status = match &queue.groups {
            Some(groups) => groups.status(name, now),
            None => Groups::new(&queue.settings, &queue.kept_places, queue.leases.len() as u32, now)
                .status(name, now),
        };
        Ok(GroupStatus { backlog: backlog(storage.reader(), queue, name)?, ..status })
    })
}

fn backlog(trees: &mut Trees, queue: &QueueState, group: &str) -> Result<u64> {
    let lane =
        queue.groups.as_ref().map_or(group.is_empty().then_some(Lane(0)), |groups| groups.find_lane(group));
    lane.map_or(Ok(0), |lane| trees.len_of_lane(queue.id.tree(TreeKind::Ready), lane))
}

/// The next few jobs of one state. Only the end gives none.
pub(crate) fn page(engine: &Engine, id: QueueId, request: PageRequest) -> Result<Vec<Job>> {
    let (state, after, max) = (request.state, request.after.map(key_at), request.max.clamp(1, MAX_PAGE_JOBS));
    let order = |a: &Key, b: &Key| if request.is_reversed { b.cmp(a) } else { a.cmp(b) };
    let unread = engine.read(|storage, engine_state| {
        let (mut entries, mut ends) = (Vec::new(), Vec::new());
        for &kind in TreeKind::holding(state) {
            let page = match request.is_reversed {
                true => storage.reader().scan_below(id.tree(kind), after, max)?,
                false => storage.reader().scan(id.tree(kind), after.map_or(Key::MIN, Key::successor), max)?,
            };
            ends.extend(page.last().map(|(last, _)| *last));
            entries.extend(page);
        }
        // A state may span several trees. Past the end of the shortest page, entries of that tree may
        // be missing, so the merged page ends there.
        let end = ends.into_iter().min_by(order);
        entries.retain(|(key, _)| end.is_some_and(|end| order(key, &end).is_le()));
        entries.sort_by(|(a, _), (b, _)| order(a, b));
        let queue = engine_state.queues.get(id)?;
        entries
            .iter()
            .map(|(key, value)| view(queue, engine_state, storage.trees(), cursor_at(state, *key), value))
            .collect::<Result<Vec<_>>>()
    })?;
    // A page ends before a job that cannot be read, so that only the call that starts at it fails.
    let mut jobs = unread.into_iter().map(UnreadJob::read_for_listing);
    let first = jobs.next().transpose()?;
    Ok(first.into_iter().chain(jobs.map_while(Result::ok)).collect())
}

/// A stored job as its users see it.
pub(super) fn view(
    queue: &QueueState,
    EngineState { flows, sessions, .. }: &EngineState,
    trees: &Trees,
    cursor: Cursor,
    value: &Value,
) -> Result<UnreadJob> {
    let mut unread = UnreadJob::new(queue, trees, cursor, value)?;
    let job = &mut unread.job;
    job.batch = flows.batch_of(&job.record.details.flow).map(|batch| batch.settings.name.clone());
    job.worker = (cursor.state == State::Running).then(|| sessions.worker(&job.record)).flatten();
    Ok(unread)
}

/// Since when the job that would be taken next has been ready or due.
fn next_ready_since(queue: &QueueState, trees: &mut Trees, now: Timestamp) -> Result<Option<Timestamp>> {
    let ready = queue.id.tree(TreeKind::Ready);
    let floors = queue.groups.iter().flat_map(|groups| groups.allowed_floors()).take(MAX_GROUPS_ASKED);
    let in_turn =
        floors.map(|floor| trees.first_in_lane(ready, floor)).find_map(Result::transpose).transpose()?;
    if let Some(key) = in_turn.or(trees.first(ready))
        && let Some(record) = record_at(trees, ready, key)?
    {
        return Ok(Some(record.updated));
    }
    let first_due = trees.first(queue.id.tree(TreeKind::Scheduled)).map(|key| Timestamp(key.rank));
    Ok(first_due.filter(|due| *due <= now))
}
