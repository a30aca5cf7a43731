//! One running job: when it must stop, and what its ending means.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use sledq::{AnyPayload, Claim, JobId};

use super::Work;
use super::child::Ending;
use super::process_group::ProcessGroup;

/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// How an attempt ends.
pub enum Outcome {
    Completed,
    Retried { error: String, after: Option<Duration> },
    Failed { error: String },
    Released,
}

impl Outcome {
    pub fn store(&self, claim: Claim<AnyPayload>) -> sledq::Result<()> {
        match self {
            Self::Completed => claim.ack(),
            Self::Retried { error, after: Some(delay) } => claim.retry_after(*delay, error),
            Self::Retried { error, after: None } => claim.retry(error),
            Self::Failed { error } => claim.fail(error),
            Self::Released => claim.release(),
        }
    }
}

pub struct Attempt {
    pub id: JobId,
    pub number: u32,
    pub max_attempts: u32,
    pub process_group: Arc<ProcessGroup>,
    time_limit: Option<Duration>,
    /// The next signal that is due.
    alarm: Option<(Instant, Signal)>,
    stopped_by: Option<Stop>,
}

#[derive(Clone, Copy)]
enum Stop {
    TimeLimit,
    Interrupt,
}

impl Attempt {
    pub fn new(job: &Claim<AnyPayload>, default_time_limit: Option<Duration>) -> Self {
        let time_limit = job.time_limit().or(default_time_limit);
        let deadline = time_limit.and_then(|limit| Instant::now().checked_add(limit));
        Self {
            id: job.id(),
            number: job.attempt(),
            max_attempts: job.max_attempts(),
            process_group: Arc::default(),
            time_limit,
            alarm: deadline.map(|deadline| (deadline, Signal::TERM)),
            stopped_by: None,
        }
    }

    /// Sends the signal that is due, and returns when the next one is.
    pub fn enforce(&mut self, now: Instant) -> Option<Instant> {
        if let Some((_, signal)) = self.alarm.take_if(|(due, _)| *due <= now) {
            self.stop(Stop::TimeLimit, signal);
        }
        self.alarm.map(|(due, _)| due)
    }

    /// Asks the job to stop, or kills it if it was asked before.
    pub fn abort(&mut self) {
        self.stop(Stop::Interrupt, if self.stopped_by.is_none() { Signal::TERM } else { Signal::KILL });
    }

    fn stop(&mut self, reason: Stop, signal: Signal) {
        self.stopped_by.get_or_insert(reason);
        self.process_group.signal(signal);
        self.alarm = (signal == Signal::TERM).then(|| (Instant::now() + GRACE, Signal::KILL));
    }

    pub fn outcome(&self, ending: &Ending, stderr_tail: &str, work: &Work) -> Outcome {
        let (cause, is_permanent) = match (ending, self.stopped_by) {
            (Ending::Exited(status), _) if status.success() => return Outcome::Completed,
            (Ending::Exited(status), _) => match status.code() {
                Some(code) => (
                    format!("exit code {code}"),
                    work.permanent.iter().any(|&named| code == i32::from(named)),
                ),
                None => (format!("killed by signal {}", status.signal().unwrap_or_default()), false),
            },
            (Ending::Stopped, Some(Stop::TimeLimit)) => {
                let limit = humantime::format_duration(self.time_limit.unwrap_or_default());
                (format!("ran past its time limit of {limit}"), false)
            }
            (Ending::Stopped, _) => return Outcome::Released,
            (Ending::Unfit(reason), _) => ((*reason).to_owned(), true),
        };
        let error = if stderr_tail.is_empty() { cause } else { format!("{cause}\n{stderr_tail}") };
        if is_permanent || self.number >= self.max_attempts {
            Outcome::Failed { error }
        } else {
            Outcome::Retried { error, after: work.retry_delay }
        }
    }
}
