//! A *session* is one process's use of a store that it shares. It outlasts the store's owners.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::claim::LeaseToken;
use super::pool::{PoolEnd, PoolSource};
use super::push::ChannelSide;
use crate::model::{Durability, PoolId, QueueId, SessionId};

/// From the system's randomness, since a program may have seeded `fastrand` alike in all its processes.
pub(crate) fn unique_number() -> u64 {
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}

/// Names a call of a session, so that it takes effect once however often it is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RequestId {
    /// A slot has one call under way at a time.
    pub slot: u8,
    /// It rises with each call of its slot.
    pub number: u64,
}

/// For whom a call is made.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Caller {
    pub session: Option<SessionId>,
    pub request: Option<RequestId>,
    /// It must not wait, spin or touch the disk, and fails with `WouldBlock` instead.
    pub is_non_blocking: bool,
    pub durability: Durability,
    pub read_only: bool,
}

/// What a session has that only an owner's memory would hold. It tells each new owner.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SessionSnapshot {
    /// Each with what is left of its longest extension.
    pub claims: Vec<(LeaseToken, Duration)>,
    pub bounds: Vec<(QueueId, usize)>,
    pub closed: Vec<QueueId>,
    pub closing_sets: Vec<Vec<QueueId>>,
    pub ends: Vec<(QueueId, ChannelSide)>,
    pub stopped: Vec<QueueId>,
    pub pools: Vec<PoolSpec>,
    /// Its process, for people to read.
    pub name: std::sync::Arc<str>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PoolSpec {
    pub id: PoolId,
    pub sources: Vec<PoolSource>,
    /// The queue of each job that its workers have.
    pub busy: Vec<QueueId>,
    pub ends: PoolEnd,
}
