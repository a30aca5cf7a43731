//! How the arguments and replies of calls travel on the socket, where serde's derives on them would not do.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::private_serde::JsonText;
use crate::model::{
    BatchId, BatchStatus, Changed, Cursor, Durability, Encoded, Encoding, Ending, Error, EventKind,
    GroupRule, GroupStatus, Job, JobEvent, JobId, Latency, Limits, LostClaims, Migrated, PendingPush,
    PoolTake, Prerequisite, Pushed, QueueInfo, QueueSettings, QueueStatus, Record, Sample, SendOutcome,
    Shape, SharedBytes, SizeLimits, State, Stats, TakeOutcome, TakenJobs, Timestamp, Timing, Verified,
    private_serde, shape_cache,
};

private_serde!((), bool, u64, String, JobId, BatchId, BatchStatus, Changed, Encoded, Latency: Self);
private_serde!(LostClaims, Migrated, PoolTake, Prerequisite, QueueInfo, QueueStatus, SendOutcome: Self);
private_serde!(SizeLimits, Stats, TakeOutcome<TakenJobs>, Verified: Self);
private_serde!(GroupRule, QueueSettings, Arc<Shape>: JsonText);

impl Serialize for SharedBytes {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for SharedBytes {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(input).map(Self::from)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Job")]
struct JobWire {
    queue: Arc<str>,
    #[serde(with = "shape_cache")]
    encoding: Encoding,
    #[serde(with = "shape_cache")]
    result_encoding: Encoding,
    #[serde(with = "private_serde")]
    cursor: Cursor,
    max_attempts: u32,
    batch: Option<Arc<str>>,
    worker: Option<Arc<str>>,
    #[serde(with = "private_serde")]
    record: Record,
    body: SharedBytes,
    #[serde(with = "private_serde")]
    damage: Option<Error>,
    #[serde(skip)]
    plain: OnceLock<Result<Vec<u8>, Error>>,
}
private_serde!(Job: JobWire);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Cursor")]
struct CursorWire {
    state: State,
    lane: u32,
    rank: i64,
    id: JobId,
}
private_serde!(Cursor: CursorWire);

#[derive(Serialize, Deserialize)]
#[serde(remote = "PendingPush")]
struct PendingPushWire {
    #[serde(skip)]
    commit: u64,
    index: usize,
}
private_serde!(PendingPush: PendingPushWire);

#[derive(Serialize, Deserialize)]
#[serde(remote = "JobEvent")]
struct JobEventWire {
    #[serde(with = "private_serde")]
    kind: EventKind,
    queue: Arc<str>,
    id: JobId,
    at: Timestamp,
    attempt: u32,
    duration: Option<Duration>,
    error: Option<Arc<str>>,
}
private_serde!(JobEvent: JobEventWire);

#[derive(Serialize, Deserialize)]
#[serde(remote = "GroupStatus")]
struct GroupStatusWire {
    name: String,
    running: u32,
    backlog: u64,
    used: u64,
    #[serde(with = "private_serde")]
    limits: Limits,
    throttled_for: Option<Duration>,
    held_up_by: Option<JobId>,
    paused_until: Option<Timestamp>,
}
private_serde!(GroupStatus: GroupStatusWire);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Sample")]
struct SampleWire {
    start: Timestamp,
    pushed: u64,
    done: u64,
    retried: u64,
    failed: u64,
    leases_lost: u64,
    backlog: u64,
    waiting: Timing,
    running: Timing,
}
private_serde!(Sample: SampleWire);

#[derive(Serialize, Deserialize)]
#[serde(remote = "EventKind")]
enum EventKindWire {
    Pushed,
    Popped,
    Claimed,
    Completed,
    Retried,
    Failed,
    Cancelled,
    LeaseLost,
    Waited,
    Unblocked,
    Dropped,
    Expired,
}
private_serde!(EventKind: EventKindWire);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Durability")]
enum DurabilityWire {
    ProcessCrash,
    Accepted,
    PowerLoss,
}
private_serde!(Durability: DurabilityWire);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Pushed")]
enum PushedWire {
    New(JobId),
    Duplicate(JobId),
}
private_serde!(Pushed: PushedWire);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Ending")]
enum EndingWire {
    Finished,
    Stopped,
    Idle,
}
private_serde!(Ending: EndingWire);
