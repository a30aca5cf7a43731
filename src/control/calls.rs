//! The protocol. A client sends [`VERSION`] and gets an `Answer<()>`. From then on it sends one
//! [`Request`] at a time, and gets an `Answer` for each.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::client::Client;
use super::fault::{Answer, Fault};
use super::frame;
use super::session::Session;
use super::values::{Blob, Entry, Intake, JobCopy, Offer, Place, Purpose, Stored, Verdict};
use crate::form::Formed;
use crate::{Codec, JobId, JobOptions, Schedule, ScheduleInfo, State, Stats, Verified};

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

/// Makes of each signature a variant of [`Call`], a method of [`Client`], and the arm that leads
/// to the method of [`Session`] with the same name. Borrowed arguments come first, and are copied
/// only if they have to travel; each plain value follows a semicolon.
macro_rules! calls {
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

        impl Client {
            $($(#[$doc])* pub fn $name(&mut self, $($lent: &$lent_type,)* $($plain: $plain_type,)*) -> Answer<$answer> {
                self.call(
                    |session| session.$name($($lent,)* $($plain,)*),
                    || Call::$name { $($lent: $lent.to_owned(),)* $($plain,)* },
                )
            })*
        }
    };
}

calls! {
    /// The statistics of every queue.
    fn all_stats() -> Vec<Stats>;
    /// The statistics of one.
    fn stats(queue: &str) -> Stats;
    /// What the queue accepts, or would accept if it were made now.
    fn intake(queue: &str) -> Intake;
    /// Makes the queue if need be, and never waits for room.
    fn push(queue: &str, entries: &[Entry], options: &Formed<JobOptions>; codec: Codec) -> Stored;
    /// Waits a while for a bounded queue to have room.
    fn wait_for_room(queue: &str) -> ();
    /// Takes the next job, and never waits.
    fn take(queue: &str; purpose: Purpose) -> Offer;
    /// Waits until a take is worth trying. It may return early.
    fn wait_for_work(queue: &str; or_finished: bool; timeout: Duration) -> ();
    /// Ends a job that was taken. False if it was cancelled or released meanwhile.
    fn settle(verdict: &Verdict; id: JobId) -> bool;
    /// The next few jobs in `state`, after a cursor. Only the end gives none.
    fn page(queue: &str; state: State; after: Option<Place>) -> Vec<JobCopy>;
    /// One job of the queue.
    fn job(queue: &str; id: JobId) -> JobCopy;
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
    fn schedule(queue: &str, name: &str, rule: &Formed<Schedule>, payload: &Blob, options: &Formed<JobOptions>; codec: Codec) -> ();
    /// The queue's schedules.
    fn schedules(queue: &str) -> Formed<Vec<ScheduleInfo>>;
    /// False if there was none of that name.
    fn remove_schedule(queue: &str, name: &str) -> bool;
    /// Checks the whole store.
    fn verify() -> Verified;
    /// Returns the size of the files before and after.
    fn compact() -> (u64, u64);
    /// The path is absolute, since the owner has its own working directory.
    fn backup(path: &OsStr) -> ();
}
