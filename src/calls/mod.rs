//! Every operation on a store, as a value. A folder has one subject: its calls, what each does on the engine, and its SQL.
//!
//! To add a call, write a struct that implements [`Call`], give it its SQL function, and list it below.

mod call;
mod flows;
mod jobs;
mod pools;
mod push;
mod queues;
mod schedules;
mod settle;
mod stats;
mod store;
mod take;

use serde::Deserialize;

pub(crate) use self::call::{Call, Effect, Session};
pub(crate) use self::pools::check_sources;
#[cfg(feature = "postgres")]
use crate::postgres::link::script::Sql;

/// Does something with the type of a call that it knows only by name.
pub(crate) trait Visitor<'de> {
    type Output;

    fn visit<C: Call + Deserialize<'de>>(self) -> Self::Output;
}

macro_rules! list {
    ($($($module:ident)::+: $($name:ident $(<$lifetime:lifetime>)?),+;)*) => {
        $(list!(@export [$($module)::+] $($name)+);)*
        $($(impl call::Listed for $name$(<$lifetime>)? {
            const NAME: &'static str = stringify!($name);
        })+)*

        pub(crate) const NAMES: &[&str] = &[$($(stringify!($name)),+),*];

        /// `None` if there is no such call.
        pub(crate) fn visit<'de, V: Visitor<'de>>(name: &str, visitor: V) -> Option<V::Output> {
            match name {
                $($(stringify!($name) => Some(visitor.visit::<$name>()),)+)*
                _ => None,
            }
        }
    };
    (@export [$($module:tt)+] $($name:ident)+) => {
        pub(crate) use self::$($module)+::{$($name),+};
    };
}

list! {
    push: Commit<'_>, SendMessage<'_>, HandOver;
    take: TakeJobs, Holds;
    settle: Settle<'_>, Extend, Confirm, ReportProgress, IsHeld;
    pools: AddPool, TakeForPool<'_>, EndPool;
    queues: OpenQueue, FindQueue, ListQueues, DeleteQueue, GetSettings, ChangeSetting, NewestShape;
    queues::groups: GetGroupRule, ChangeGroup, ListGroups, GetGroup;
    queues::keys: KeyHolder, ForgetKey;
    queues::signals: SetBound, CloseWhenFinished, SignalQueue;
    stats: GetStatus, GetStats, ListStats, GetHistory, GetLatency;
    jobs: GetJob, WaitForJob, ListJobs, ChangeJob, ChangeListed, ChangeAll;
    schedules: SetSchedule, RemoveSchedule, RunSchedule, ListSchedules, SchedulePayload;
    flows::batches: OpenBatch, FindBatch, ListBatches, WaitForBatch, ChangeBatch, ListMembers;
    flows::edges: ListPrerequisites, ListDependents;
    flows::steps: SaveStep, LoadStep, ListSteps;
    store: IsLive, SyncStore, Verify, Compact, DiskBytes, MaxDiskBytes, Backup;
}

/// The schema on a server, in the order in which its parts need each other.
///
/// The first change to a function after a release raises `version`. It must keep the calls of that release working, so that
/// `oldest_client` stays that release's version.
#[cfg(feature = "postgres")]
pub(crate) const SQL: &Sql = &Sql {
    version: 2,
    oldest_client: 2,
    files: &[
        include_str!("../postgres/sql/tables.sql"),
        include_str!("../postgres/sql/calls.sql"),
        include_str!("../postgres/sql/moves.sql"),
        include_str!("../postgres/sql/plain.sql"),
        include_str!("../postgres/sql/counts.sql"),
        include_str!("flows/flows.sql"),
        include_str!("take/expiry.sql"),
        include_str!("push/push.sql"),
        include_str!("push/updates.sql"),
        include_str!("push/room.sql"),
        include_str!("push/outside.sql"),
        include_str!("settle/settle.sql"),
        include_str!("flows/steps.sql"),
        include_str!("queues/order.sql"),
        include_str!("queues/groups.sql"),
        include_str!("jobs/listing.sql"),
        include_str!("stats/stats.sql"),
        include_str!("take/take.sql"),
        include_str!("pools/ahead.sql"),
        include_str!("jobs/changes.sql"),
        include_str!("queues/keys.sql"),
        include_str!("flows/batches.sql"),
        include_str!("queues/queues.sql"),
        include_str!("schedules/schedules.sql"),
        include_str!("../postgres/sql/sessions.sql"),
        include_str!("../postgres/sql/tidy.sql"),
        include_str!("store/transfer.sql"),
    ],
};
