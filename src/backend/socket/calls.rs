//! The protocol. After the [greeting](super::greeting), a connection says what it is for with an [`Opening`].
//!
//! A session has one connection that lasts as long as its link, with [`Control`]s one way and [`Notice`]s
//! the other. On each of its others it sends one [`Request`] at a time, and gets a `Result` back.

use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::connection::Outgoing;
use super::wire::{Get, In, Out, Put, fields, variants};
use crate::model::{
    Ack, BatchChange, BatchId, BatchStatus, BulkChange, Changed, Codec, Cursor, Durability, Encoded,
    Encoding, GroupChange, GroupRule, GroupStatus, HistoryRequest, Job, JobChange, JobEvent, JobId, Latency,
    LeaseToken, LostClaims, Migrated, NewJob, OwnedSettlement, PageRequest, PoolEnd, PoolId, PoolSource,
    PoolTake, Prerequisite, Progress, PushResults, QueueId, QueueInfo, QueueOptions, QueueSettings,
    QueueSignal, QueueStatus, RequestId, Result, Sample, Schedule, ScheduleInfo, SendMode, SendOutcome,
    SessionId, SettingChange, Shape, SharedBytes, Standing, State, Stats, TakeOutcome, TakeRequest,
    TakenJobs, ToMigrate, Topic, UniqueKey, Verified, Wait,
};

pub enum Opening {
    /// The answer is the owner's size limits.
    Attach(Hello),
    /// For the calls of a session's link.
    Calls(SessionId, LinkNo),
    /// Asks a guest to hand the store over.
    StepDown,
}

/// Rises with each link of a session. The calls of an earlier one are refused.
pub type LinkNo = u64;

pub struct Hello {
    pub session: SessionId,
    pub link: LinkNo,
    pub read_only: bool,
    pub wants_events: bool,
    pub standing: Standing,
}

pub enum Control {
    /// For one [`Notice::Holds`].
    Watch(Topic),
    Unwatch(Topic),
    /// The owner ends the session, and then hangs up.
    Goodbye,
}

pub enum Notice {
    Holds(Topic),
    Event(JobEvent),
    Missed(u64),
}

#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Request {
    Call(RequestId, Durability, Call),
    /// A stream comes before the answer.
    Export,
    /// A stream follows, and the connection ends after the answer.
    Import,
    /// Each [`Unmigrated`] gets a `Result<Migrated>`. A `None` comes before the answer.
    Migrate(String, QueueOptions),
}

/// A [`ToMigrate`] that can travel.
pub struct Unmigrated {
    pub bytes: SharedBytes,
    pub encoding: Encoding,
    pub is_old: bool,
    pub target: Codec,
    pub max_bytes: usize,
}

fields! {
    Hello { session, link, read_only, wants_events, standing }
    Unmigrated { bytes, encoding, is_old, target, max_bytes }
}

variants! {
    Opening { 0 Attach(hello), 1 Calls(session, link), 2 StepDown }
    Control { 0 Watch(topic), 1 Unwatch(topic), 2 Goodbye }
    Notice { 0 Holds(topic), 1 Event(event), 2 Missed(events) }
    Request { 0 Call(id, durability, call), 1 Export, 2 Import, 3 Migrate(name, options) }
}

/// Hands the macro `$make` the calls that are a backend's method of the same name, and nothing
/// more. An argument is passed `by_value` or `by_ref`.
macro_rules! with_plain_calls {
    ($make:ident $($more:tt)*) => {
        $make! {
            $($more)*
            fn sync() -> ();
            fn queues() -> Vec<QueueInfo>;
            fn delete_queue(name: by_ref str) -> bool;
            fn settings(queue: by_value QueueId) -> QueueSettings;
            fn group_rule(queue: by_value QueueId, group: by_ref str) -> GroupRule;
            fn newest_shape(queue: by_value QueueId) -> Option<Arc<Shape>>;
            fn change_setting(queue: by_value QueueId, change: by_value SettingChange) -> ();
            fn change_group(queue: by_value QueueId, group: by_ref str, change: by_value GroupChange) -> ();
            fn stats(queue: by_value QueueId) -> Stats;
            fn all_stats() -> Vec<Stats>;
            fn confirm(claims: by_ref [LeaseToken]) -> ();
            fn report_progress(claim: by_value LeaseToken, progress: by_value Progress) -> ();
            fn job(id: by_value JobId) -> Option<Job>;
            fn change_job(id: by_value JobId, change: by_ref JobChange) -> Changed;
            fn change_all(queue: by_value QueueId, change: by_value BulkChange) -> Changed;
            fn page(queue: by_value QueueId, request: by_value PageRequest) -> Vec<Job>;
            fn change_listed(queue: by_value QueueId, jobs: by_ref [Cursor], change: by_ref JobChange) -> Changed;
            fn run_schedule(queue: by_value QueueId, name: by_ref str) -> Option<JobId>;
            fn step_names(job: by_value JobId) -> Vec<String>;
            fn history(request: by_value HistoryRequest) -> Vec<Sample>;
            fn latency(queue: by_value QueueId) -> Latency;
            fn groups(queue: by_value QueueId, max: by_value usize) -> Vec<GroupStatus>;
            fn dependents(of: by_value JobId, max: by_value usize) -> Vec<JobId>;
            fn schedule_payload(queue: by_value QueueId, name: by_ref str) -> Option<Encoded>;
            fn key_holder(queue: by_value QueueId, key: by_ref UniqueKey) -> Option<JobId>;
            fn forget_key(queue: by_value QueueId, key: by_ref UniqueKey) -> bool;
            fn remove_schedule(queue: by_value QueueId, name: by_ref str) -> bool;
            fn schedules(queue: by_value QueueId) -> Vec<ScheduleInfo>;
            fn open_batch(name: by_ref str) -> BatchId;
            fn find_batch(name: by_ref str) -> Option<BatchId>;
            fn batches() -> Vec<BatchStatus>;
            fn change_batch(batch: by_value BatchId, change: by_value BatchChange) -> Changed;
            fn members(batch: by_value BatchId, state: by_value Option<State>, after: by_value Option<JobId>) -> (Vec<Job>, Option<JobId>);
            fn prerequisites(job: by_value JobId, after: by_value Option<Prerequisite>) -> Vec<Prerequisite>;
            fn load_step(job: by_value JobId, name: by_ref str) -> Option<Encoded>;
            fn verify() -> Verified;
            fn compact() -> ();
            fn disk_bytes() -> u64;
        }
    };
}
pub(super) use with_plain_calls;

/// The same for all calls. One side or the other does more for the rest.
macro_rules! with_all_calls {
    ($make:ident) => {
        with_plain_calls! { $make
            fn open_queue(name: by_ref str, options: by_ref QueueOptions) -> (QueueInfo, QueueStatus);
            fn find_queue(name: by_ref str) -> Option<(QueueInfo, QueueStatus)>;
            fn status(queue: by_value QueueId) -> QueueStatus;
            fn set_bound(queue: by_value QueueId, max: by_value usize) -> ();
            fn signal(queue: by_value QueueId, signal: by_value QueueSignal) -> ();
            fn close_when_finished(queues: by_ref [QueueId]) -> ();
            fn holds(topic: by_value Topic) -> bool;
            fn is_live() -> bool;
            fn send_events() -> ();
            fn commit(jobs: by_ref [NewJob], acks: by_ref [Ack], wait: by_value Wait) -> PushResults;
            fn send(job: by_ref NewJob, mode: by_value SendMode) -> SendOutcome;
            fn hand_over(queue: by_value QueueId, message: by_value JobId, wait: by_value Wait) -> SendOutcome;
            fn take(request: by_value TakeRequest) -> TakeOutcome<TakenJobs>;
            fn settle(claims: by_ref [(LeaseToken, OwnedSettlement)]) -> LostClaims;
            fn extend(claims: by_ref [LeaseToken], duration: by_value Duration) -> LostClaims;
            fn add_pool(pool: by_value PoolId, sources: by_ref [PoolSource]) -> ();
            fn take_for_pool(pool: by_value PoolId, done: by_ref [QueueId], max: by_value usize, wait: by_value Wait) -> PoolTake;
            fn end_pool(pool: by_value PoolId, when: by_value PoolEnd) -> ();
            fn finished_job(id: by_value JobId) -> Option<Job>;
            fn batch_status(batch: by_value BatchId) -> BatchStatus;
            fn set_schedule(name: by_ref str, schedule: by_ref Schedule, job: by_ref NewJob) -> ();
            fn save_step(claim: by_value LeaseToken, name: by_ref str, result: by_ref Encoded) -> ();
            fn backup(path: by_ref Path) -> ();
        }
    };
}
pub(super) use with_all_calls;

/// The type of a parameter.
macro_rules! lent {
    (by_value $type:ty) => {
        $type
    };
    (by_ref $type:ty) => {
        &$type
    };
}
pub(super) use lent;

/// The type that an argument arrives as.
macro_rules! arrived {
    (by_value $type:ty) => {
        $type
    };
    (by_ref $type:ty) => {
        <$type as Arrives>::As
    };
}

macro_rules! lend {
    (by_value $value:ident) => {
        $value
    };
    (by_ref $value:ident) => {
        &$value
    };
}

pub trait Arrives {
    type As;
}

impl<T> Arrives for T {
    type As = T;
}

impl<T> Arrives for [T] {
    type As = Vec<T>;
}

impl Arrives for str {
    type As = String;
}

impl Arrives for Path {
    type As = PathBuf;
}

macro_rules! define_calls {
    ($(fn $name:ident($($argument:ident: $by:ident $type:ty),*) -> $answer:ty;)*) => {
        /// What a session can ask of an owner, in this process or another. None of it waits, but for the disk.
        /// `StoreClosed` means that the owner has left.
        pub trait Calls {
            $(fn $name(&mut self, $($argument: lent!($by $type)),*) -> Result<$answer>;)*
            fn export(&mut self, out: &mut dyn Write) -> Result<()>;
            fn import(&mut self, input: &mut dyn BufRead) -> Result<u64>;
            fn migrate(&mut self, name: &str, options: &QueueOptions, convert: &mut dyn FnMut(ToMigrate) -> Result<Migrated>) -> Result<u64>;
        }

        /// The tags of the calls.
        #[allow(non_camel_case_types, reason = "the variants are named after their methods")]
        pub enum Verb {
            $($name,)*
        }

        #[allow(non_camel_case_types, reason = "the variants are named after their methods")]
        pub enum Call {
            $($name { $($argument: arrived!($by $type)),* },)*
        }

        impl Put for Call {
            fn put(&self, out: &mut Out) {
                match self {
                    $(Self::$name { $($argument),* } => {
                        (Verb::$name as u8).put(out);
                        $($argument.put(out);)*
                    })*
                }
            }
        }

        impl Get for Call {
            fn get(input: &mut In) -> Option<Self> {
                match input.bytes.u8()? {
                    $(verb if verb == Verb::$name as u8 => Some(Self::$name { $($argument: input.get()?),* }),)*
                    _ => None,
                }
            }
        }

        impl Call {
            /// Makes the call, lets go of `turn`, and sends the answer.
            pub fn answer<Turn>(self, calls: &mut impl Calls, turn: Turn, out: &mut Outgoing) -> io::Result<()> {
                match self {
                    $(Self::$name { $($argument),* } => {
                        let answer = calls.$name($(lend!($by $argument)),*);
                        drop(turn);
                        out.send(&answer)
                    })*
                }
            }
        }
    };
}
with_all_calls!(define_calls);
