//! A store as a stream of items that no longer depend on its files. Export, backup and repair
//! produce it, and a [`Restorer`](super::restore::Restorer) takes it in.

use crate::engine::policy::keys::parse_head;
use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::parse_record;
use crate::model::{
    GroupRule, JobId, KeyEntry, Private, QueueSettings, Record, ScheduleInfo, ShapeEntry, ShapeNo,
    SharedBytes, State, Totals,
};
use crate::storage::Key;

/// One thing that a queue holds.
#[allow(clippy::large_enum_variant, reason = "nearly all items are jobs, and each lives briefly")]
pub(crate) enum Item {
    /// Comes before the rest of its queue.
    Queue {
        settings: QueueSettings,
        totals: Totals,
    },
    /// Comes before the schedules and jobs that name it.
    Shape {
        number: ShapeNo,
        entry: ShapeEntry,
    },
    Group(GroupRule),
    Schedule {
        info: ScheduleInfo,
        payload: SharedBytes,
    },
    /// The body is the payload, then the result.
    Job {
        id: JobId,
        state: State,
        record: Record,
        body: SharedBytes,
    },
    Key {
        key: Box<str>,
        entry: KeyEntry,
    },
}

impl Item {
    /// The shapes that it names, each with the bytes that have it.
    pub fn shapes(&self) -> impl Iterator<Item = (ShapeNo, &[u8])> {
        let shapes = match self {
            Self::Schedule { info, payload } => [Some((info.shape, &payload[..])), None],
            Self::Job { record, body, .. } => {
                let (payload, result) = record.split_body(body).unwrap_or_default();
                [Some((record.shape, payload)), result.map(|result| (record.details.result_shape, result))]
            }
            _ => [None, None],
        };
        shapes.into_iter().flatten().filter(|(shape, _)| shape.needs_entry())
    }
}

/// `None` if the entry makes no sense, or is an index that a restore builds again.
pub(super) fn decode_item(kind: TreeKind, key: Key, head: &[u8], body: SharedBytes) -> Option<Item> {
    Some(match kind {
        TreeKind::Shapes => Item::Shape {
            number: ShapeNo(key.rank.try_into().ok()?),
            entry: serde_json::from_slice(&body).ok()?,
        },
        TreeKind::GroupRules => Item::Group(serde_json::from_slice(head).ok()?),
        TreeKind::Schedules => {
            Item::Schedule { info: serde_json::from_slice::<Private<_>>(head).ok()?.0, payload: body }
        }
        TreeKind::Keys => parse_head(key, head).map(|(entry, text)| Item::Key { key: text.into(), entry })?,
        _ => {
            let (state, mut record) = (kind.state()?, parse_record(head)?);
            record.forget_holder();
            record.split_body(&body)?;
            Item::Job { id: JobId(key.id), state, record, body }
        }
    })
}
