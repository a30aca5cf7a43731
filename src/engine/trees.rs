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
//! | queues (space 0) | - / queue / - | JSON | |

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::job::{EventKind, Record, State, Totals};
use crate::storage::{COUNTERS_PER_SPACE, Forest, Head, Key, Space, TreeId};

/// A number that the store gives each queue name, and never gives again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueId(pub u32);

pub(super) const STORE_SPACE: Space = Space(0);
pub(super) const QUEUES: TreeId = TreeId { space: STORE_SPACE, kind: 0 };
/// The counter in the store's space that numbers the queues.
pub(super) const QUEUES_MADE: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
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
}

impl Kind {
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
    const OTHERS: [Self; 5] =
        [Self::Keys, Self::KeyExpiries, Self::Groups, Self::GroupRules, Self::Schedules];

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
    pub fn space(self) -> Space {
        Space(self.0)
    }

    #[inline]
    pub(super) fn tree(self, kind: Kind) -> TreeId {
        TreeId { space: self.space(), kind: kind as u8 }
    }
}

/// The key of something that is numbered but is no job. Its id stays 0, since ids are for jobs.
pub(super) fn numbered(number: impl Into<i64>) -> Key {
    Key::ranked(number.into(), 0)
}

#[inline]
pub(super) fn decode_record(forest: &Forest, key: Key, head: &[u8]) -> Result<Record> {
    Record::decode(head).ok_or_else(|| forest.corrupt(format!("the record of job {} makes no sense", key.id)))
}

/// Settings change rarely and grow with releases, so they are stored as JSON.
pub(super) fn encode_json(value: &impl Serialize) -> Result<Head> {
    let bytes = serde_json::to_vec(value).map_err(|error| crate::Error::invalid(error.to_string()))?;
    Ok(bytes.into())
}

pub(super) fn decode_json<T: DeserializeOwned>(forest: &Forest, head: &[u8]) -> Result<T> {
    serde_json::from_slice(head)
        .map_err(|error| forest.corrupt(format!("stored settings make no sense: {error}")))
}

impl Totals {
    pub(crate) fn from_counters(counters: [u64; COUNTERS_PER_SPACE]) -> Self {
        let mut totals = Self::default();
        totals.by_kind().into_iter().for_each(|(kind, total)| *total = counters[kind as usize]);
        totals
    }

    pub(super) fn by_kind(&mut self) -> [(EventKind, &mut u64); COUNTERS_PER_SPACE] {
        [
            (EventKind::Pushed, &mut self.pushed),
            (EventKind::Popped, &mut self.popped),
            (EventKind::Claimed, &mut self.claimed),
            (EventKind::Completed, &mut self.completed),
            (EventKind::Retried, &mut self.retried),
            (EventKind::Failed, &mut self.failed),
            (EventKind::Cancelled, &mut self.cancelled),
            (EventKind::LeaseLost, &mut self.leases_lost),
        ]
    }
}
