//! One run of a command: its jobs, when it must stop, and what its ending means.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use sledq::{AnyPayload, Claim, JobId, State, Store};

use super::child::Ending;
use super::output_file::Span;
use super::plan::RunnerArgs;
use super::process_group::{ProcessGroup, job_time};
use super::record::Record;

/// `cancel --kill` gives this as its reason, and whoever runs the job looks for it.
pub const KILL_REASON: &str = "cancelled with --kill";
/// The time between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(2);

/// How an attempt ends.
pub enum Outcome {
    Completed,
    Retried { error: String, after: Option<Duration> },
    Failed { error: String },
    Released,
}

pub struct Attempt {
    /// Of the first job.
    pub id: JobId,
    /// What `{#}` stands for.
    pub command_number: i64,
    /// What `{%}` stands for. `None` once the process has ended.
    pub slot: Option<usize>,
    pub number: u32,
    pub max_attempts: u32,
    pub process_group: Arc<ProcessGroup>,
    /// The output file ends with a part of this command's output, so no other may print before it.
    pub continues_output: bool,
    /// As `--joblog` shows it.
    pub command: Vec<u8>,
    /// For `--if-changed`, each job's values and the stamp of their files.
    pub stamps: HashMap<JobId, (Vec<OsString>, String)>,
    /// In the order of their ids.
    claims: Vec<Claim<AnyPayload>>,
    time_limit: Option<Duration>,
    /// The next signal that is due.
    alarm: Option<(Instant, Signal)>,
    stopped_by: Option<Stop>,
}

#[derive(Clone, Copy)]
enum Stop {
    TimeLimit,
    Request,
}

impl Attempt {
    /// `claims` is not empty.
    pub fn new(
        mut claims: Vec<Claim<AnyPayload>>,
        command_number: i64,
        slot: usize,
        flags: &RunnerArgs,
    ) -> Self {
        let first = &claims[0];
        let time_limit = first.time_limit().or(flags.time_limit());
        let deadline = time_limit.and_then(|limit| job_time().checked_add(limit));
        let (id, number, max_attempts) = (first.id(), first.attempt(), first.max_attempts());
        claims.sort_by_key(Claim::id);
        Self {
            id,
            command_number,
            slot: Some(slot),
            number,
            max_attempts,
            process_group: Arc::default(),
            continues_output: false,
            command: Vec::new(),
            stamps: HashMap::new(),
            claims,
            time_limit,
            alarm: deadline.map(|deadline| (deadline, Signal::TERM)),
            stopped_by: None,
        }
    }

    pub fn jobs(&self) -> u64 {
        self.claims.len() as u64
    }

    pub fn has(&self, id: JobId) -> bool {
        self.position(id).is_some()
    }

    fn position(&self, id: JobId) -> Option<usize> {
        self.claims.binary_search_by_key(&id, Claim::id).ok()
    }

    /// A job that was cancelled and retried still runs here, and goes on under its new claim.
    pub fn renew(&mut self, claim: Claim<AnyPayload>) {
        self.number = claim.attempt();
        if let Some(index) = self.position(claim.id()) {
            self.claims[index] = claim;
        }
    }

    /// Sends the signal that is due, and returns how long it is until the next.
    pub fn enforce(&mut self, now: Instant) -> Option<Duration> {
        if let Some((_, signal)) = self.alarm.take_if(|(due, _)| *due <= now) {
            self.stop(Stop::TimeLimit, signal);
        }
        self.alarm.map(|(due, _)| due.saturating_duration_since(now))
    }

    /// Asks the command to stop, or kills it if it was asked before.
    pub fn abort(&mut self) {
        self.stop(Stop::Request, if self.stopped_by.is_none() { Signal::TERM } else { Signal::KILL });
    }

    pub fn abort_if_killed(&mut self, store: &Store) -> sledq::Result<()> {
        let mut is_killed = false;
        for claim in self.claims.iter().filter(|claim| self.stopped_by.is_none() && !claim.is_held()) {
            let Some(job) = store.job(claim.id())?.filter(|job| job.state() == State::Cancelled) else {
                continue;
            };
            // A reason from before the job's last change belongs to an earlier cancel.
            is_killed |= job
                .errors()
                .last()
                .is_some_and(|last| last.message() == KILL_REASON && last.at() == job.updated());
        }
        if is_killed {
            self.abort();
        }
        Ok(())
    }

    fn stop(&mut self, reason: Stop, signal: Signal) {
        self.stopped_by.get_or_insert(reason);
        self.process_group.signal(signal);
        self.alarm = (signal == Signal::TERM).then(|| (job_time() + GRACE, Signal::KILL));
    }

    pub fn outcome(&self, ending: &Ending, stderr_tail: &str, flags: &RunnerArgs) -> Outcome {
        let (cause, is_permanent) = match (ending, self.stopped_by) {
            (Ending::Exited(status), _) if status.success() => return Outcome::Completed,
            (Ending::Exited(status), _) => match status.code() {
                Some(code) => (
                    format!("exit code {code}"),
                    flags.permanent.iter().any(|&named| code == i32::from(named)),
                ),
                None => (format!("killed by signal {}", status.signal().unwrap_or_default()), false),
            },
            (Ending::Stopped, Some(Stop::TimeLimit)) => {
                let limit = humantime::format_duration(self.time_limit.unwrap_or_default());
                (format!("ran past its time limit of {limit}"), false)
            }
            (Ending::Stopped, _) => return Outcome::Released,
            (Ending::Unfit(reason), _) => (reason.clone(), true),
        };
        let error = if stderr_tail.is_empty() { cause } else { format!("{cause}\n{stderr_tail}") };
        if is_permanent || self.number >= self.max_attempts {
            Outcome::Failed { error }
        } else {
            Outcome::Retried { error, after: flags.retry_delay }
        }
    }

    pub fn save_before_printing(&self, record: &Record, span: Span) -> sledq::Result<()> {
        match record.save_before_printing(&self.claims, span) {
            // The job was cancelled, which is reported when it is settled.
            Err(sledq::Error::LeaseLost) => Ok(()),
            saved => saved,
        }
    }

    /// Stores the outcome of each job, with `record` if there is one. Returns the jobs that were no longer ours.
    pub fn settle(
        &mut self,
        store: &Store,
        outcome: &Outcome,
        record: Option<&Record>,
        repeat_after: Option<Duration>,
    ) -> sledq::Result<Vec<JobId>> {
        if let (Outcome::Completed, Some(record), [_, _, ..]) = (outcome, record, &self.claims[..]) {
            return self.complete_together(store, record);
        }
        let (mut lost, mut first) = (Vec::new(), None);
        for claim in std::mem::take(&mut self.claims) {
            let id = claim.id();
            let stored = match (outcome, repeat_after) {
                (Outcome::Completed, Some(delay)) => claim.repeat_after(delay),
                _ => outcome.store(claim, record.map(|record| self.record_for(id, first, record)).as_ref()),
            };
            match stored {
                Err(sledq::Error::LeaseLost) => lost.push(id),
                Err(error) => return Err(error),
                Ok(()) => first = first.or(Some(id)),
            }
        }
        Ok(lost)
    }

    fn record_for(&self, id: JobId, first: Option<JobId>, record: &Record) -> Record {
        record.for_job(first, self.stamps.get(&id).map(|(_, stamp)| stamp.clone()))
    }

    /// In one commit, or a kill would leave some of the jobs to run again under the same `{#}`.
    fn complete_together(&mut self, store: &Store, record: &Record) -> sledq::Result<Vec<JobId>> {
        let (held, lost): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.claims).into_iter().partition(Claim::is_held);
        let (mut commit, mut first) = (store.transaction(), None);
        for claim in held {
            let id = claim.id();
            commit.ack_with(claim, &self.record_for(id, first, record))?;
            first.get_or_insert(id);
        }
        commit.commit().map(|_| lost.iter().map(Claim::id).collect())
    }
}

impl Outcome {
    fn store(&self, claim: Claim<AnyPayload>, record: Option<&Record>) -> sledq::Result<()> {
        if let (Self::Retried { .. } | Self::Failed { .. }, Some(record)) = (self, record) {
            record.save_as_step(&claim)?;
        }
        match (self, record) {
            (Self::Completed, Some(record)) => claim.ack_with(record),
            (Self::Completed, None) => claim.ack(),
            (Self::Retried { error, after: Some(delay) }, _) => claim.retry_after(*delay, error),
            (Self::Retried { error, after: None }, _) => claim.retry(error),
            (Self::Failed { error }, _) => claim.fail(error),
            (Self::Released, _) => claim.release(),
        }
    }
}
