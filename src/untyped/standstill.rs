//! Why something is not moving, in words.

use std::fmt;
use std::time::{Duration, SystemTime};

use crate::model::{JobId, State};

/// Why a queue, a group, a batch, a job or a schedule is not moving. It displays as that cause, and the dashboard and
/// `sledq why` offer the action that removes it.
///
/// The cause may lie elsewhere: a job that waits for a member of a paused queue gives that pause.
///
/// ```
/// use sledq::{Standstill, Store};
///
/// let store = Store::temporary()?;
/// let mail = store.queue::<u32>("mail")?;
/// let job = store.job(mail.push(&1)?)?.unwrap();
/// mail.pause()?;
/// assert_eq!(Standstill::of_job(&store, &job)?.unwrap().to_string(), r#"queue "mail" is paused"#);
/// # Ok::<(), sledq::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields name what the variant speaks of")]
pub enum Standstill {
    /// A queue is paused, or one of its groups.
    Paused { queue: String, group: Option<String>, until: Option<SystemTime> },
    /// A failed job keeps its place in an [ordered](crate::Limits::ordered) queue or group.
    HeldUp { queue: String, by: JobId },
    /// A group has used all of its [budget](crate::Limits::budget).
    BudgetSpent { queue: String, group: String, budget: u64 },
    /// As many jobs run as the queue's or the group's limit allows.
    AtLimit { queue: String, group: Option<String>, running: u64 },
    /// An interval or a cool-down keeps the next job back for at most this long.
    Throttled { queue: String, group: Option<String>, at_most: Duration },
    /// A job could have started for a minute or more, and nothing has taken any.
    Unattended { queue: String, waited: Duration },
    /// A [migration](crate::Store::migrate) has begun and not finished.
    Migrating { queue: String },
    /// A job is delayed, or waits between two attempts. In an ordered queue or group, so do those behind it.
    NotDue { queue: String, job: JobId, due_in: Duration },
    /// This job must end first, and nothing keeps it from that.
    AwaitsJob { job: JobId, state: State },
    /// This batch must end first, and nothing keeps it from that.
    AwaitsBatch { batch: String },
    /// A job that had to succeed has failed or is cancelled.
    JobFailed { job: JobId, state: State },
    /// A batch is cancelled, or has finished with members that did not succeed.
    BatchFailed { batch: String, jobs: u64 },
    /// A job was cancelled for a prerequisite that is gone, so it can never run.
    PrerequisiteGone { job: JobId },
    /// All members of a batch have finished, and more could still be pushed.
    Unsealed { batch: String },
    /// A schedule has missed its slot, since no process that may write has the store open.
    Overdue { queue: String, schedule: String, by: Duration },
    /// A schedule's rule gives no further slot on this system.
    NoSlot { queue: String, schedule: String },
}

impl Standstill {
    /// Whether it lasts until someone acts. The others pass with time, or once other jobs have ended.
    pub fn needs_action(&self) -> bool {
        use Standstill::{AtLimit, AwaitsBatch, AwaitsJob, NotDue, Throttled};
        !matches!(
            self,
            AtLimit { .. } | Throttled { .. } | NotDue { .. } | AwaitsJob { .. } | AwaitsBatch { .. }
        )
    }
}

impl fmt::Display for Standstill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |queue: &str, group: Option<&String>| match group {
            Some(group) => format!("group {group:?} of queue {queue:?}"),
            None => format!("queue {queue:?}"),
        };
        let jobs = |count: u64| format!("{count} job{}", if count == 1 { "" } else { "s" });
        match self {
            Self::Paused { queue, group, .. } => write!(f, "{} is paused", place(queue, group.as_ref())),
            Self::HeldUp { queue, by } => write!(f, "queue {queue:?} is held up by failed job {by}"),
            Self::BudgetSpent { queue, group, budget } => {
                write!(f, "{} has spent its budget of {}", place(queue, Some(group)), jobs(*budget))
            }
            Self::AtLimit { queue, group, running } => {
                write!(f, "{} is at its limit, with {} running", place(queue, group.as_ref()), jobs(*running))
            }
            Self::Throttled { queue, group, at_most } => {
                write!(
                    f,
                    "{} rests for up to {} before its next job",
                    place(queue, group.as_ref()),
                    Rough(*at_most)
                )
            }
            Self::Unattended { queue, waited } => {
                write!(
                    f,
                    "no worker takes from queue {queue:?}, whose next job has waited {}",
                    Rough(*waited)
                )
            }
            Self::Migrating { queue } => write!(f, "queue {queue:?} is part of the way through a migration"),
            Self::NotDue { job, due_in, .. } => {
                write!(f, "job {job} is not due for another {}", Rough(*due_in))
            }
            Self::AwaitsJob { job, state } => write!(f, "job {job} must end first, and is {state}"),
            Self::AwaitsBatch { batch } => write!(f, "batch {batch:?} must end first, and is under way"),
            Self::JobFailed { job, state: State::Failed } => write!(f, "job {job} has failed"),
            Self::JobFailed { job, state } => write!(f, "job {job} is {state}"),
            Self::BatchFailed { batch, jobs: 0 } => write!(f, "batch {batch:?} is cancelled"),
            Self::BatchFailed { batch, jobs: count } => {
                write!(f, "batch {batch:?} has ended with {} failed or cancelled", jobs(*count))
            }
            Self::PrerequisiteGone { job } => {
                write!(f, "job {job} can never run, since what it waited for was removed before it succeeded")
            }
            Self::Unsealed { batch } => write!(f, "batch {batch:?} has no unfinished job, and is not sealed"),
            Self::Overdue { queue, schedule, by } => write!(
                f,
                "schedule {schedule:?} of queue {queue:?} is {} overdue, since no process that may write has the store open",
                Rough(*by)
            ),
            Self::NoSlot { queue, schedule } => {
                write!(
                    f,
                    "schedule {schedule:?} of queue {queue:?} has a rule that gives no further slot here"
                )
            }
        }
    }
}

/// A time in its largest unit.
struct Rough(Duration);

impl fmt::Display for Rough {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs_f64();
        let larger =
            [(86_400.0, "d"), (3600.0, "h"), (60.0, "min")].into_iter().find(|(size, _)| seconds >= *size);
        let (size, unit) = larger.unwrap_or((1.0, "s"));
        write!(f, "{} {unit}", (10.0 * seconds / size).round().max(1.0) / 10.0)
    }
}
