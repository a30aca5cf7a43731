//! One line of an export. The names here are a public format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::flow_item::FlowItem;
use super::item::Item;
use crate::engine::state::flow_layout::NodeId;
use crate::model::{
    BatchId, BatchSettings, Counts, Encoded, Encoding, GroupRule, Hint, JobId, KeyEntry, KeyHold, Payload,
    QueueSettings, Record, Result, ScheduleInfo, ShapeEntry, ShapeNo, State, Totals, When, decompress,
};

pub(super) const EXPORT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(clippy::large_enum_variant, reason = "only one is held at a time")]
pub(super) enum Line {
    /// The first line.
    Store {
        format: u32,
        next_id: u64,
    },
    Queue {
        settings: QueueSettings,
        #[serde(default, with = "crate::model::private_serde")]
        totals: Totals,
    },
    Shape {
        queue: Arc<str>,
        number: ShapeNo,
        entry: ShapeEntry,
    },
    Group {
        queue: Arc<str>,
        rule: GroupRule,
    },
    Schedule {
        queue: Arc<str>,
        #[serde(with = "crate::model::private_serde")]
        entry: ScheduleInfo,
        payload: Payload,
    },
    Job {
        queue: Arc<str>,
        id: JobId,
        state: State,
        #[serde(default)]
        record: Record,
        payload: Payload,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<Payload>,
    },
    Key {
        queue: Arc<str>,
        key: Box<str>,
        job: JobId,
        hold: KeyHold,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        hint: Option<Hint>,
    },
    Batch {
        id: BatchId,
        settings: BatchSettings,
        members: u64,
        gone: Counts,
    },
    Gone {
        id: NodeId,
        succeeded: bool,
    },
    Edge {
        job: JobId,
        after: NodeId,
        when: When,
    },
    Step {
        job: JobId,
        name: Box<str>,
        encoding: Encoding,
        result: Payload,
    },
    /// The last line, so that an export that was cut short is noticed.
    End {},
}

impl Line {
    pub fn from_item(settings: &QueueSettings, item: Item) -> Self {
        let (queue, wrap) =
            (settings.name.clone(), |bytes: &[u8]| Payload::from_bytes(settings.codec, bytes));
        match item {
            Item::Queue { settings, totals } => Self::Queue { settings, totals },
            Item::Shape { number, entry } => Self::Shape { queue, number, entry },
            Item::Group(rule) => Self::Group { queue, rule },
            Item::Schedule { info, payload } => {
                Self::Schedule { queue, entry: info, payload: wrap(&payload) }
            }
            Item::Job { id, state, mut record, body } => {
                let (payload, result) = record.split_body(&body).unwrap_or((&body, None));
                // One that is damaged goes as it is, with its mark.
                let plain = record
                    .details
                    .is_compressed
                    .then(|| decompress(id, settings.codec, payload).ok())
                    .flatten();
                plain.iter().for_each(|_| record.details.is_compressed = false);
                let payload = plain.as_deref().unwrap_or(payload);
                Self::Job { queue, id, state, payload: wrap(payload), result: result.map(wrap), record }
            }
            Item::Key { key, entry: KeyEntry { job, hold, hint } } => {
                Self::Key { queue, key, job, hold, hint }
            }
        }
    }

    pub fn from_flow_item(item: FlowItem) -> Self {
        match item {
            FlowItem::Batch { id, settings, gone, members } => Self::Batch { id, settings, members, gone },
            FlowItem::Gone { id, succeeded } => Self::Gone { id, succeeded },
            FlowItem::Edge { job, after, when } => Self::Edge { job, after, when },
            FlowItem::Step { job, name, result: Encoded { bytes, encoding } } => {
                Self::Step { job, name, result: Payload::from_bytes(encoding.codec(), &bytes), encoding }
            }
        }
    }

    /// `None` for a line that is not about flows.
    pub fn to_flow_item(&self) -> Result<Option<FlowItem>> {
        Ok(Some(match *self {
            Self::Batch { id, ref settings, members, gone } => {
                FlowItem::Batch { id, settings: settings.clone(), gone, members }
            }
            Self::Gone { id, succeeded } => FlowItem::Gone { id, succeeded },
            Self::Edge { job, after, when } => FlowItem::Edge { job, after, when },
            Self::Step { job, ref name, ref encoding, ref result } => FlowItem::Step {
                job,
                name: name.clone(),
                result: Encoded { bytes: result.to_bytes(encoding.codec())?, encoding: encoding.clone() },
            },
            _ => return Ok(None),
        }))
    }

    /// The item and the name of its queue. `None` for a line that belongs to no queue.
    pub fn into_item<'a>(
        self,
        settings_of: impl Fn(&str) -> Result<&'a QueueSettings>,
    ) -> Result<Option<(Arc<str>, Item)>> {
        Ok(Some(match self {
            Self::Store { .. }
            | Self::End {}
            | Self::Batch { .. }
            | Self::Gone { .. }
            | Self::Edge { .. }
            | Self::Step { .. } => return Ok(None),
            Self::Queue { settings, totals } => (settings.name.clone(), Item::Queue { settings, totals }),
            Self::Shape { queue, number, entry } => (queue, Item::Shape { number, entry }),
            Self::Group { queue, rule } => (queue, Item::Group(rule)),
            Self::Schedule { queue, entry, payload } => {
                let payload = payload.to_bytes(settings_of(&queue)?.codec)?;
                (queue, Item::Schedule { info: entry, payload })
            }
            Self::Job { queue, id, state, mut record, payload, result } => {
                let QueueSettings { codec, compression, .. } = *settings_of(&queue)?;
                let mut body = payload.to_bytes(codec)?;
                if !record.details.is_compressed
                    && let Some(compressed) = compression.compress(&body)
                {
                    (body, record.details.is_compressed) = (compressed, true);
                }
                if let Some(result) = result {
                    let result = result.to_bytes(codec)?;
                    record.details.result_bytes = Some(result.len() as u32);
                    body = [&body[..], &result].concat().into();
                }
                (queue, Item::Job { id, state, record, body })
            }
            Self::Key { queue, key, job, hold, hint } => {
                (queue, Item::Key { key, entry: KeyEntry { job, hold, hint } })
            }
        }))
    }
}
