use std::error::Error;
use std::fmt::{Display, Formatter, Write};
use std::time::Duration;

use crate::model::Settlement;

/// Why a handler did not complete its job.
///
/// `?` turns any ordinary error into a [retry](Self::retry), with its causes in the stored text.
///
/// ```
/// use sledq::{Failure, Work};
///
/// fn print_file(path: String, _: &mut Work) -> Result<(), Failure> {
///     if !path.ends_with(".txt") {
///         return Err(Failure::permanent("not a text file"));
///     }
///     print!("{}", std::fs::read_to_string(path)?);
///     Ok(())
/// }
/// assert_eq!(Failure::permanent("not a text file").to_string(), "not a text file");
/// ```
#[derive(Clone, Debug)]
pub struct Failure {
    kind: Kind,
    message: String,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Retry { after: Option<Duration> },
    Permanent,
    Snooze(Duration),
    Waiting,
}

impl Failure {
    /// The job runs again after its backoff, or fails for good if this was its last attempt.
    pub fn retry(error: impl Display) -> Self {
        Self { kind: Kind::Retry { after: None }, message: error.to_string() }
    }

    /// Like [`retry`](Self::retry), with `delay` in place of the backoff.
    pub fn retry_after(delay: Duration, error: impl Display) -> Self {
        Self { kind: Kind::Retry { after: Some(delay) }, message: error.to_string() }
    }

    /// The job has failed for good.
    pub fn permanent(error: impl Display) -> Self {
        Self { kind: Kind::Permanent, message: error.to_string() }
    }

    /// The job runs again after `delay`, and gets this attempt back. With no delay, this is how
    /// a handler steps aside for a shutdown.
    pub fn snooze(delay: Duration) -> Self {
        Self { kind: Kind::Snooze(delay), message: String::new() }
    }

    /// Whether the job fails for good, whatever attempts it has left.
    pub fn is_permanent(&self) -> bool {
        matches!(self.kind, Kind::Permanent)
    }

    /// Whether the job gets its attempt back.
    pub fn is_snooze(&self) -> bool {
        matches!(self.kind, Kind::Snooze(_))
    }

    /// The wait that a [`retry_after`](Self::retry_after) or a [`snooze`](Self::snooze) named.
    pub fn delay(&self) -> Option<Duration> {
        match self.kind {
            Kind::Retry { after } => after,
            Kind::Permanent | Kind::Waiting => None,
            Kind::Snooze(delay) => Some(delay),
        }
    }

    /// Whether it comes from [`Work::wait_for_children`](crate::Work::wait_for_children), and is no failure.
    pub fn is_waiting(&self) -> bool {
        matches!(self.kind, Kind::Waiting)
    }

    pub(super) fn waiting() -> Self {
        Self { kind: Kind::Waiting, message: "it waits for its children".to_owned() }
    }

    pub(super) fn timed_out(self) -> Self {
        Self { message: format!("past its time limit: {}", self.message), ..self }
    }

    pub(super) fn settlement(&self) -> Settlement<'_> {
        match self.kind {
            Kind::Retry { after } => Settlement::Retry { error: &self.message, after },
            Kind::Permanent => Settlement::Fail { error: &self.message },
            Kind::Snooze(delay) => Settlement::Snooze(delay),
            // The pool has not seen the children, so it came from another job.
            Kind::Waiting => Settlement::Retry { error: &self.message, after: None },
        }
    }
}

/// The text that is stored with the job. A snooze has none.
impl Display for Failure {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.message)
    }
}

impl<E: Into<Box<dyn Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| (*cause).source()).take(16) {
            // Writing to a string cannot fail.
            let _ = write!(message, ": {cause}");
        }
        Self::retry(message)
    }
}
