//! The protocol. A client sends [`VERSION`] and gets an `Answer<()>`. From then on it sends one
//! [`Request`] at a time, and gets an `Answer` for each.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fault::Fault;
use super::frame;
use super::session::Session;
use super::values::{
    TakePurpose, WireBatchChange, WireBytes, WireCursor, WireFlow, WirePush, WireSettlement,
};
use crate::model::{Codec, Encoding, JobId, JobOptions, Schedule, Shape, State, StoredJson};

/// Changes whenever an older peer could misread a message.
pub const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Request {
    Call(Call),
    /// A stream comes before the answer.
    Export,
    /// A stream follows, and the connection ends after the answer.
    Import,
}

/// Hands the signature of each call to the macro `$make`. Borrowed arguments come first, and are
/// copied only if they have to travel; each plain value follows a semicolon.
macro_rules! with_calls {
    ($make:ident) => {
        $make! {
            /// The statistics of every queue.
            fn all_stats() -> Vec<Stats>;
            /// The statistics of one.
            fn stats(queue: &str) -> Stats;
            /// What the queue accepts, or would accept if it were made now.
            fn intake(queue: &str) -> PayloadRules;
            /// Makes the queue if need be, and never waits for room.
            fn push(queue: &str, entries: &[WirePush], options: &StoredJson<JobOptions>, shape: &Option<Arc<Shape>>; codec: Codec) -> PushReply;
            /// Like `push`, for jobs in a batch or with prerequisites.
            fn push_in_flow(queue: &str, entries: &[WirePush], options: &StoredJson<JobOptions>, shape: &Option<Arc<Shape>>, flow: &WireFlow; codec: Codec) -> PushReply;
            /// The status of every batch.
            fn batches() -> Vec<BatchStatus>;
            /// The status of one, once it is finished or after a while.
            fn wait_for_batch(name: &str; timeout: Duration) -> BatchStatus;
            /// Returns how many members there were to cancel or retry.
            fn change_batch(name: &str; change: WireBatchChange) -> u64;
            /// The jobs among the next few members, and where to go on unless that was the end.
            fn members(name: &str; state: Option<State>; after: Option<JobId>) -> (Vec<WireJob>, Option<JobId>);
            /// The jobs and the batches that a job waits or has waited for.
            fn prerequisites(; id: JobId) -> (Vec<JobId>, Vec<String>);
            /// Waits a while for a bounded queue to have room.
            fn wait_for_room(queue: &str) -> ();
            /// Takes the next job, and never waits.
            fn take(queue: &str; purpose: TakePurpose) -> TakeReply;
            /// Waits until a take is worth trying. It may return early.
            fn wait_for_work(queue: &str; or_finished: bool; timeout: Duration) -> ();
            /// Ends a job that was taken. False if it was cancelled or released meanwhile.
            fn settle(verdict: &WireSettlement; id: JobId) -> bool;
            /// The next few jobs in `state`, after a cursor. Only the end gives none.
            fn page(queue: &str; state: State; after: Option<WireCursor>) -> Vec<WireJob>;
            /// One job of the queue.
            fn job(queue: &str; id: JobId) -> WireJob;
            /// False if the job is neither failed nor cancelled.
            fn retry(queue: &str; id: JobId) -> bool;
            /// Returns how many jobs it made ready.
            fn retry_all(queue: &str; state: State; min_age: Duration) -> u64;
            /// False if the job is finished.
            fn cancel(queue: &str; id: JobId) -> bool;
            /// Returns how many jobs it removed.
            fn purge(queue: &str; state: State; min_age: Duration) -> u64;
            /// Pauses or resumes.
            fn set_paused(queue: &str; paused: bool) -> ();
            /// Makes the queue if need be, and adds or replaces the schedule.
            fn schedule(queue: &str, name: &str, rule: &StoredJson<Schedule>, payload: &WireBytes, options: &StoredJson<JobOptions>, encoding: &Option<Encoding>; codec: Codec) -> ();
            /// The queue's schedules.
            fn schedules(queue: &str) -> StoredJson<Vec<ScheduleInfo>>;
            /// False if there was none of that name.
            fn remove_schedule(queue: &str, name: &str) -> bool;
            /// Checks the whole store.
            fn verify() -> Verified;
            /// Returns the size of the files before and after.
            fn compact() -> (u64, u64);
            /// The path is absolute, since the owner has its own working directory.
            fn backup(path: &OsStr) -> ();
        }
    };
}

pub(in crate::backend) use with_calls;

/// Makes of each signature a variant of [`Call`], and the arm that leads to the method of
/// [`Session`] with the same name.
macro_rules! define_call {
    ($($(#[$doc:meta])* fn $name:ident($($lent:ident: &$lent_type:ty),* $(; $plain:ident: $plain_type:ty)*) -> $answer:ty;)*) => {
        #[derive(Serialize, Deserialize)]
        #[allow(non_camel_case_types, reason = "the variants are named after their methods")]
        pub enum Call {
            $($name { $($lent: <$lent_type as ToOwned>::Owned,)* $($plain: $plain_type,)* },)*
        }

        impl Call {
            pub fn answer(self, session: &mut Session, out: impl Write) -> io::Result<()> {
                match self {
                    $(Self::$name { $($lent,)* $($plain,)* } => {
                        frame::send(out, &session.$name($(&$lent,)* $($plain,)*).map_err(Fault::from))
                    })*
                }
            }
        }
    };
}

with_calls!(define_call);
