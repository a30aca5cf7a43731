//! Which tree holds what, and under which key.
//!
//! | tree | lane / rank / id | head | body |
//! |---|---|---|---|
//! | ready | group / score / job | record | payload |
//! | scheduled | - / due time / job | record | payload |
//! | running, waiting | - / - / job | record | payload |
//! | held: completed, failed, cancelled | - / - / job | record | payload, result |
//! | completed, results, failed, cancelled | - / finish time / job | record | payload, result |
//! | charged | as in ready | | |
//! | keys | - / hash / job | hold, hint, key | |
//! | key expiries | - / expiry / job | hash | |
//! | groups | - / lane / - | least score, name | |
//! | group rules, schedules | - / number / - | JSON | a schedule's payload |
//! | shapes | - / number / - | | JSON |
//! | history, also in space 0 | - / start of a minute / - | sample | |
//! | history | - / the greatest rank / - | histograms in JSON | |
//! | queues (space 0) | - / queue / - | JSON | |
//! | owners, the id index (space 0) | - / block of ids / job | queue | |
//! | receipts (space 0) | - / session and slot / - | request number | answer |

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::{Cursor, Error, JobId, QueueId, Record, Result, State, Totals};
use crate::storage::{
    CounterValues, Head, Key, KindName, Lane, MAX_INLINE_BYTES, Schema, Space, TreeId, Trees,
};

pub(crate) const STORE_SPACE: Space = Space(0);
pub(crate) const QUEUES: TreeId = TreeId { space: STORE_SPACE, kind: 0 };
/// The counter in the store's space that numbers the queues.
pub(crate) const QUEUES_MADE: u8 = 0;
pub(crate) const ID_INDEX: TreeId = TreeId { space: STORE_SPACE, kind: 14 };
/// The counter that holds the id from which on the id index is complete, or 0 before its first entry.
pub(crate) const ID_INDEX_FROM: u8 = 1;
pub(crate) const BATCHES_MADE: u8 = 2;
/// The counter that holds the number of the first queue of an unfinished import, and otherwise 0.
pub(crate) const IMPORTED_FROM: u8 = 3;
// A queue's counters go on after its totals.
/// 1 while it may have jobs with an expiry of their own.
pub(crate) const HAS_OWN_EXPIRIES: u8 = 12;
/// How many of its jobs keep their places in an order. An open looks for that many.
pub(crate) const PLACES_KEPT: u8 = 13;
/// How many of its scheduled jobs are in backoff.
pub(crate) const IN_BACKOFF: u8 = 14;
/// The last answer to each slot of each session.
pub(crate) const RECEIPTS: TreeId = TreeId { space: STORE_SPACE, kind: 26 };

/// That of all queues together.
pub(crate) const STORE_HISTORY: TreeId = TreeId { space: STORE_SPACE, kind: TreeKind::History as u8 };
// The trees of flows, which `flow_layout` describes.
pub(crate) const BATCHES: TreeId = TreeId { space: STORE_SPACE, kind: 19 };
pub(crate) const MEMBERS: TreeId = TreeId { space: STORE_SPACE, kind: 20 };
pub(crate) const NODES: TreeId = TreeId { space: STORE_SPACE, kind: 21 };
pub(crate) const DEPENDENTS: TreeId = TreeId { space: STORE_SPACE, kind: 22 };
pub(crate) const PREREQUISITES: TreeId = TreeId { space: STORE_SPACE, kind: 23 };
pub(crate) const STEPS: TreeId = TreeId { space: STORE_SPACE, kind: 24 };
pub(crate) const OUTCOME_CHANGES: TreeId = TreeId { space: STORE_SPACE, kind: 25 };
pub(crate) const FLOW_TREES: [TreeId; 7] =
    [BATCHES, MEMBERS, NODES, DEPENDENTS, PREREQUISITES, STEPS, OUTCOME_CHANGES];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum TreeKind {
    Ready = 1,
    Scheduled = 2,
    Running = 3,
    Completed = 4,
    /// Completed with a result. Apart, because they have a retention of their own.
    Results = 5,
    Failed = 6,
    Cancelled = 7,
    Keys = 8 | TreeId::HASHED,
    KeyExpiries = 9,
    Groups = 10,
    GroupRules = 11,
    Schedules = 12,
    Shapes = 13,
    Waiting = 15,
    /// Finished jobs that a flow still needs, which retention does not see.
    HeldCompleted = 16,
    HeldFailed = 17,
    HeldCancelled = 18,
    History = 27,
    /// The keys of the ready jobs that a budget has counted already.
    Charged = 28,
}

/// The names of the trees in sled.
pub(crate) const SCHEMA: Schema = &[
    KindName { kind: QUEUES.kind, name: "queues", has_lanes: false },
    KindName { has_lanes: true, ..TreeKind::Ready.named("ready") },
    TreeKind::Scheduled.named("scheduled"),
    TreeKind::Running.named("running"),
    TreeKind::Completed.named("completed"),
    TreeKind::Results.named("results"),
    TreeKind::Failed.named("failed"),
    TreeKind::Cancelled.named("cancelled"),
    TreeKind::Keys.named("keys"),
    TreeKind::KeyExpiries.named("key_expiries"),
    TreeKind::Groups.named("groups"),
    TreeKind::GroupRules.named("group_rules"),
    TreeKind::Schedules.named("schedules"),
    TreeKind::Shapes.named("shapes"),
    KindName { kind: ID_INDEX.kind, name: "owners", has_lanes: false },
    TreeKind::Waiting.named("waiting"),
    TreeKind::HeldCompleted.named("held_completed"),
    TreeKind::HeldFailed.named("held_failed"),
    TreeKind::HeldCancelled.named("held_cancelled"),
    KindName { kind: BATCHES.kind, name: "batches", has_lanes: false },
    KindName { kind: MEMBERS.kind, name: "members", has_lanes: false },
    KindName { kind: NODES.kind, name: "nodes", has_lanes: false },
    KindName { kind: DEPENDENTS.kind, name: "dependents", has_lanes: false },
    KindName { kind: PREREQUISITES.kind, name: "prerequisites", has_lanes: false },
    KindName { kind: STEPS.kind, name: "steps", has_lanes: true },
    KindName { kind: OUTCOME_CHANGES.kind, name: "news", has_lanes: false },
    KindName { kind: RECEIPTS.kind, name: "receipts", has_lanes: false },
    TreeKind::History.named("history"),
    KindName { has_lanes: true, ..TreeKind::Charged.named("charged") },
];

impl TreeKind {
    pub const JOBS: [Self; 11] = [
        Self::Ready,
        Self::Scheduled,
        Self::Running,
        Self::Completed,
        Self::Results,
        Self::Failed,
        Self::Cancelled,
        Self::Waiting,
        Self::HeldCompleted,
        Self::HeldFailed,
        Self::HeldCancelled,
    ];
    /// Those where a job is found by its id alone.
    pub const BY_ID: [Self; 5] =
        [Self::Running, Self::Waiting, Self::HeldCompleted, Self::HeldFailed, Self::HeldCancelled];
    /// Those that retention applies to.
    pub const FINISHED: [Self; 4] = [Self::Completed, Self::Results, Self::Failed, Self::Cancelled];
    const OTHERS: [Self; 8] = [
        Self::Charged,
        Self::Keys,
        Self::KeyExpiries,
        Self::Groups,
        Self::GroupRules,
        Self::Schedules,
        Self::Shapes,
        Self::History,
    ];

    const fn named(self, name: &'static str) -> KindName {
        KindName { kind: self as u8, name, has_lanes: false }
    }

    pub fn of_tree(tree: TreeId) -> Option<Self> {
        Self::JOBS.into_iter().chain(Self::OTHERS).find(|&kind| kind as u8 == tree.kind)
    }

    pub fn holding(state: State) -> &'static [Self] {
        match state {
            State::Ready => &[Self::Ready],
            State::Scheduled => &[Self::Scheduled],
            State::Running => &[Self::Running],
            State::Completed => &[Self::Completed, Self::Results, Self::HeldCompleted],
            State::Failed => &[Self::Failed, Self::HeldFailed],
            State::Cancelled => &[Self::Cancelled, Self::HeldCancelled],
            State::Waiting => &[Self::Waiting],
        }
    }

    /// `None` for a tree that holds no jobs.
    #[inline]
    pub fn state(self) -> Option<State> {
        Some(match self {
            Self::Ready => State::Ready,
            Self::Scheduled => State::Scheduled,
            Self::Running => State::Running,
            Self::Completed | Self::Results | Self::HeldCompleted => State::Completed,
            Self::Failed | Self::HeldFailed => State::Failed,
            Self::Cancelled | Self::HeldCancelled => State::Cancelled,
            Self::Waiting => State::Waiting,
            _ => return None,
        })
    }

    /// Where a job of this tree is while a flow needs it.
    #[inline]
    pub fn held(self) -> Self {
        match self {
            Self::Completed | Self::Results => Self::HeldCompleted,
            Self::Failed => Self::HeldFailed,
            Self::Cancelled => Self::HeldCancelled,
            other => other,
        }
    }

    /// The tree for a job with this state and record, unless it is [held](Self::held).
    pub fn for_job(state: State, record: &Record) -> Self {
        if record.details.result_bytes.is_some() { Self::Results } else { Self::holding(state)[0] }
    }

    /// The rank that a job with this record has in this tree.
    #[inline]
    pub fn rank(self, record: &Record) -> i64 {
        match self {
            Self::Ready => record.score,
            Self::Scheduled => record.due.unwrap_or(record.updated).0,
            Self::Running | Self::Waiting | Self::HeldCompleted | Self::HeldFailed | Self::HeldCancelled => 0,
            _ => record.updated.0,
        }
    }
}

impl QueueId {
    #[inline]
    pub fn space(self) -> Space {
        Space(self.0)
    }

    #[inline]
    pub fn tree(self, kind: TreeKind) -> TreeId {
        TreeId { space: self.space(), kind: kind as u8 }
    }
}

/// The key of something that is numbered but is no job. Its id stays 0, since ids are for jobs.
pub(crate) fn numbered(number: impl Into<i64>) -> Key {
    Key::ranked(number.into(), 0)
}

/// Settings change rarely and grow with releases, so they are stored as JSON.
pub(crate) fn encode_json(value: &impl Serialize) -> Result<Head> {
    let bytes = serde_json::to_vec(value).map_err(|error| Error::invalid(error.to_string()))?;
    Ok(bytes.into())
}

pub(crate) fn decode_json<T: DeserializeOwned>(trees: &Trees, head: &[u8]) -> Result<T> {
    serde_json::from_slice(head)
        .map_err(|error| trees.corrupt(format!("stored settings make no sense: {error}")))
}

/// The place of a listed job in its tree.
pub(crate) fn key_at(cursor: Cursor) -> Key {
    Key { lane: Lane(cursor.lane), rank: cursor.rank, id: cursor.id.0 }
}

pub(crate) fn cursor_at(state: State, key: Key) -> Cursor {
    Cursor { state, lane: key.lane.0, rank: key.rank, id: JobId(key.id) }
}

/// A queue's counters are its lifetime totals, numbered by [`EventKind`](crate::EventKind).
pub(crate) fn totals_from(counters: CounterValues) -> Totals {
    let mut totals = Totals::default();
    totals.by_kind().into_iter().for_each(|(kind, total)| *total = counters[kind as usize]);
    totals
}

/// How much of a payload or result goes to a data file, and not to the journal.
#[inline]
pub(crate) fn blob_bytes(payload: &[u8]) -> usize {
    if payload.len() > MAX_INLINE_BYTES { payload.len() } else { 0 }
}
