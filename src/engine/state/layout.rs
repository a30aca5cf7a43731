//! Which tree holds what, and under which key.
//!
//! | tree | lane / rank / id | head | body |
//! |---|---|---|---|
//! | ready | group / score / job | record | payload |
//! | scheduled | - / due time / job | record | payload |
//! | running | - / - / job | record | payload |
//! | completed, results, failed, cancelled | - / finish time / job | record | payload, result |
//! | keys | - / hash / job | hold, key | |
//! | key expiries | - / expiry / job | hash | |
//! | groups | - / lane / - | least score, name | |
//! | group rules, schedules | - / number / - | JSON | a schedule's payload |
//! | shapes | - / number / - | | JSON |
//! | queues (space 0) | - / queue / - | JSON | |
//! | owners (space 0) | - / block of ids / job | queue | |

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::{Cursor, Error, JobId, QueueId, Record, Result, State, Totals};
use crate::storage::{CounterValues, Head, Key, KindName, Lane, Schema, Space, TreeId, Trees};

pub(crate) const STORE_SPACE: Space = Space(0);
pub(crate) const QUEUES: TreeId = TreeId { space: STORE_SPACE, kind: 0 };
/// The counter in the store's space that numbers the queues.
pub(crate) const QUEUES_MADE: u8 = 0;
pub(crate) const OWNERS: TreeId = TreeId { space: STORE_SPACE, kind: 14 };
/// The counter that holds the id from which on the owners are complete, or 0 before their first entry.
pub(crate) const OWNERS_FROM: u8 = 1;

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
    KindName { kind: OWNERS.kind, name: "owners", has_lanes: false },
];

impl TreeKind {
    pub const JOBS: [Self; 7] = [
        Self::Ready,
        Self::Scheduled,
        Self::Running,
        Self::Completed,
        Self::Results,
        Self::Failed,
        Self::Cancelled,
    ];
    pub const FINISHED: [Self; 4] = [Self::Completed, Self::Results, Self::Failed, Self::Cancelled];
    const OTHERS: [Self; 6] =
        [Self::Keys, Self::KeyExpiries, Self::Groups, Self::GroupRules, Self::Schedules, Self::Shapes];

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
            State::Completed => &[Self::Completed, Self::Results],
            State::Failed => &[Self::Failed],
            State::Cancelled => &[Self::Cancelled],
        }
    }

    /// `None` for a tree that holds no jobs.
    pub fn state(self) -> Option<State> {
        State::ALL.iter().copied().find(|&state| Self::holding(state).contains(&self))
    }

    /// The tree for a job with this state and record.
    pub fn for_job(state: State, record: &Record) -> Self {
        if record.details.result_bytes.is_some() { Self::Results } else { Self::holding(state)[0] }
    }

    /// The rank that a job with this record has in this tree.
    #[inline]
    pub fn rank(self, record: &Record) -> i64 {
        match self {
            Self::Ready => record.score,
            Self::Scheduled => record.due.unwrap_or(record.updated).0,
            Self::Running => 0,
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
