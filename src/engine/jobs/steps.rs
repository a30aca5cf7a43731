//! The stored results of a job's steps.

use super::moves;
use crate::engine::runtime::engine::Engine;
use crate::engine::state::flow_layout::{Node, NodeId, encode_step, step_key};
use crate::engine::state::layout::{STEPS, TreeKind, blob_bytes};
use crate::engine::state::record_layout::record_at;
use crate::model::{Encoded, Error, JobId, LeaseToken, Record, Result, SharedBytes};
use crate::storage::{Commit, Key, Lane, Reservation, Trees};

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
            step.edit(token.queue, Reservation::to_grow(body.len() - blob_bytes(&body)), |edit| {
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

/// Where the job's steps are. It has read all that removing them needs.
pub(super) fn keys_of(trees: &mut Trees, job: JobId) -> Result<Vec<Key>> {
    let (mut keys, mut from) = (Vec::new(), Key { lane: Lane(job.0 as u32), ..Key::MIN });
    while let Some(key) = trees.first_in_lane(STEPS, from)? {
        // Jobs whose ids agree in their low bits share a lane.
        if key.id == job.0 {
            trees.prefetch(STEPS, key)?;
            keys.push(key);
        }
        from = key.successor();
    }
    Ok(keys)
}

/// The job's node, if that says that it has steps.
pub(super) fn node_with_steps(trees: &mut Trees, job: JobId, record: &Record) -> Result<Option<Node>> {
    let node = if record.details.flow.linked { Node::read(trees, job.into())? } else { None };
    Ok(node.filter(|node| node.has_steps))
}

pub(crate) fn body(result: &Encoded) -> Result<SharedBytes> {
    encode_step(result).map(SharedBytes::from)
}

/// The job's node says that it has steps, and it has none of that name.
pub(crate) fn put(commit: &mut Commit, job: JobId, name: &str, body: SharedBytes) {
    commit.put(STEPS, step_key(job, name), name.as_bytes(), &body);
}
