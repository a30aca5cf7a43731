//! The job state machine. It sees payloads only as bytes, and files not at all.
//!
//! One mutex guards everything. A call is a [step](step::Step) that runs under it and ends in at
//! most one commit; encoding, decoding, syncing and users' code stay outside. Each file here
//! holds one group of moves, written as methods of [`Edit`](edit::Edit).

mod bulk;
mod bulletin;
mod by_id;
mod channel;
mod checkpoints;
mod chores;
mod contention;
mod due;
mod edit;
mod groups;
mod key_holders;
mod keys;
mod leases;
mod lifecycle;
mod listing;
mod push;
mod queue;
mod registry;
#[cfg(unix)]
mod remote;
mod restore;
mod roster;
mod schedules;
mod settle;
mod snapshot;
mod step;
mod take;
mod trees;
mod turns;
mod verify;
mod wake;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;

pub(crate) use self::channel::{End, Sent};
pub(crate) use self::groups::GroupRule;
pub(crate) use self::keys::{KeyHold, UniqueKey};
pub(crate) use self::leases::Ticket;
pub(crate) use self::lifecycle::{Config, Running};
pub(crate) use self::push::{Ack, NewJob};
pub(crate) use self::registry::QueueInfo;
pub(crate) use self::restore::Restorer;
pub(crate) use self::roster::{RosterId, Source};
pub(crate) use self::settle::Outcome;
pub(crate) use self::snapshot::{Item, Round, decode_salvaged};
pub(crate) use self::step::Patience;
pub(crate) use self::take::{Grip, Haul, Taken, Took, Want};
pub(crate) use self::trees::QueueId;
pub use self::verify::Verified;
use self::{bulletin::Bulletin, queue::Queue, roster::Roster};
use crate::Error;
use crate::clock::Clock;
use crate::storage::{Checkpointer, Storage, Syncer};
use crate::time::Timestamp;

pub(crate) struct Engine {
    guarded: Mutex<Guarded>,
    traffic: contention::Traffic,
    /// Taken before `guarded`, never after. `None` once the store is closed.
    checkpointer: Mutex<Option<Checkpointer>>,
    syncer: Arc<Syncer>,
    signals: Signals,
    clock: Clock,
    syncs_every_commit: bool,
    pub max_payload_bytes: usize,
    pub max_commit_bytes: usize,
}

struct Guarded {
    /// `None` once the store is closed.
    core: Option<Core>,
    /// Why every call fails from now on.
    halted: Option<Error>,
}

struct Core {
    storage: Storage,
    queues: FxHashMap<QueueId, Queue>,
    names: BTreeMap<Arc<str>, QueueId>,
    /// The queues that the current step has edited.
    touched: Vec<QueueId>,
    bulletin: Bulletin,
    /// When each queue next has a chore.
    agenda: BTreeSet<(Timestamp, QueueId)>,
    rosters: FxHashMap<RosterId, Roster>,
    next_roster: u64,
    /// Sets of queues that close once all of a set are finished.
    endings: Vec<Vec<QueueId>>,
    /// The shortage that holds the checkpoint up. Pushes get it, and the rest go on.
    stalled: Option<Error>,
    /// An import replaces queues and undoes itself by deleting them, so nothing else may be added.
    importing: bool,
    /// When the oldest commit that may not be synced was made.
    unsynced_since: Option<Instant>,
}

/// What threads that belong to no one queue wait on.
#[derive(Default)]
struct Signals {
    checkpoint_wanted: Condvar,
    checkpoint_made_room: Condvar,
    timekeeper: Condvar,
    awaited_job_ended: Arc<Condvar>,
}
