//! The stored results of a job's steps, and the list of its prerequisites.

use super::moves;
use crate::engine::runtime::engine::Engine;
use crate::engine::runtime::step::Step;
use crate::engine::state::flow_layout::{Node, NodeId, encode_step, neighbours, parse_step, step_key};
use crate::engine::state::layout::{DEPENDENTS, PREREQUISITES, STEPS, TreeKind, blob_bytes};
use crate::engine::state::record_layout::record_at;
use crate::model::{BatchId, Encoded, Error, JobId, LeaseToken, Prerequisite, Result, SharedBytes, Wait};
use crate::storage::{Commit, Key, Room};

const PAGE_STEPS: usize = 16;
const PAGE_PREREQUISITES: usize = 256;

pub(crate) fn load(engine: &Engine, job: JobId, name: &str) -> Result<Option<Encoded>> {
    let pinned = engine.read(|storage, _| {
        let value = storage.reader().get(STEPS, step_key(job, name))?;
        Ok(value
            .filter(|value| *value.head == *name.as_bytes())
            .map(|value| storage.trees().pin(&value.body)))
    })?;
    let Some(body) = pinned.map(|body| body.read().map_err(|error| error.about_job(job))).transpose()? else {
        return Ok(None);
    };
    parse_step(&body)
        .map(Some)
        .ok_or_else(|| Error::corrupt(engine.database.path(), format!("a step of job {job} makes no sense")))
}

/// Sorted.
pub(crate) fn names(engine: &Engine, job: JobId) -> Result<Vec<String>> {
    let (mut names, mut from) = (Vec::new(), Key { lane: step_key(job, "").lane, ..Key::MIN });
    engine.run(Wait::Never, |step| {
        let mut page = step.storage.reader().scan(STEPS, from, PAGE_STEPS)?;
        page.retain(|(key, _)| key.lane == from.lane);
        // Jobs whose ids agree in their low bits share a lane.
        names.extend(
            page.iter()
                .filter(|(key, _)| key.id == job.0)
                .map(|(_, step)| String::from_utf8_lossy(&step.head).into_owned()),
        );
        from = page.last().map_or(from, |(last, _)| last.successor());
        Ok(Step::until(page.is_empty()))
    })?;
    names.sort_unstable();
    Ok(names)
}

/// Stores a step of a running job, unless it has one of that name.
pub(crate) fn save(engine: &Engine, token: LeaseToken, name: &str, result: &Encoded) -> Result<()> {
    let (body, id, key) = (body(result)?, NodeId::from(token.id), Key::by_id(token.id.0));
    super::shedding::making_room(engine, true, || {
        engine.step(|step| {
            if !step.holds(token)? {
                return Err(Error::LeaseLost);
            } else if step.storage.reader().head(STEPS, step_key(token.id, name))?.is_some() {
                return Ok(());
            }
            let record = record_at(step.storage.reader(), token.queue.tree(TreeKind::Running), key)?
                .ok_or(Error::LeaseLost)?;
            let node = Node::read(step.storage.reader(), id)?;
            step.edit(token.queue, Room::to_grow(body.len() - blob_bytes(&body)), |edit| {
                edit.commit.require_blobs([&body].into_iter())?;
                match node {
                    Some(node) if node.has_steps => {}
                    Some(node) => edit.flows().replace_node(id, &Node { has_steps: true, ..node })?,
                    None => {
                        edit.flows().add_node(
                            id,
                            &Node {
                                queue: Some(token.queue),
                                batch: record.details.flow.batch,
                                has_steps: true,
                                ..Node::default()
                            },
                        );
                        moves::amend(edit, TreeKind::Running, key, |record| {
                            record.details.flow.linked = true
                        })?;
                    }
                }
                put(edit.commit, token.id, name, body.clone());
                Ok(())
            })
        })
    })
}

pub(crate) fn body(result: &Encoded) -> Result<SharedBytes> {
    encode_step(result).map(SharedBytes::from)
}

/// The job's node says that it has steps, and it has none of that name.
pub(crate) fn put(commit: &mut Commit, job: JobId, name: &str, body: SharedBytes) {
    commit.put(STEPS, step_key(job, name), name.as_bytes(), &body);
}

/// The next few of a job's prerequisites, in order of their ids. Only the end gives none.
pub(crate) fn prerequisites(
    engine: &Engine,
    job: JobId,
    after: Option<Prerequisite>,
) -> Result<Vec<Prerequisite>> {
    let from = match after {
        Some(Prerequisite::Job(JobId(id)) | Prerequisite::Batch(BatchId(id))) => NodeId(id + 1),
        _ => NodeId(0),
    };
    engine.read(|storage, state| {
        let page = neighbours(storage.reader(), PREREQUISITES, job.into(), from, PAGE_PREREQUISITES)?;
        let name = |NodeId(id)| {
            if state.flows.batch(BatchId(id)).is_some() {
                Prerequisite::Batch(BatchId(id))
            } else {
                Prerequisite::Job(JobId(id))
            }
        };
        Ok(page.into_iter().map(|(id, _)| name(id)).collect())
    })
}

/// The first few jobs that wait for a job or a batch, in order of their ids.
pub(crate) fn dependents(engine: &Engine, of: JobId, max: usize) -> Result<Vec<JobId>> {
    engine.read(|storage, _| {
        let page =
            neighbours(storage.reader(), DEPENDENTS, of.into(), NodeId(0), max.clamp(1, PAGE_PREREQUISITES))?;
        Ok(page.into_iter().take(max).map(|(NodeId(id), _)| JobId(id)).collect())
    })
}
