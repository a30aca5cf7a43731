//! What becomes of a job once its handler has returned.

use super::failure::Failure;
use super::plan::OnError;
use super::shared::PoolShared;
use super::work::Work;
use crate::backend::Backend;
use crate::calls::IsLive;
use crate::model::{Ack, Error, Result, Settlement, TakenJob};
use crate::queue::push::Pushes;

/// The outer error is a payload that cannot be decoded.
pub(crate) type Handled = Result<Result<(), Failure>>;

pub(crate) enum Verdict {
    /// It completes, or waits for its children.
    Commit(Pushes, Ack),
    Fail(Failure),
    /// With the text of the error.
    Undecodable(String),
}

impl Verdict {
    /// The outermost error is the message of a panic.
    pub fn of(handled: Result<Handled, String>, work: Work, job: &TakenJob, on_error: &OnError) -> Self {
        Self::Fail(match handled {
            Ok(Ok(Err(failure))) if !(failure.is_waiting() && work.children.is_some()) => {
                if work.is_timed_out() { failure.timed_out() } else { failure }
            }
            Ok(Ok(_)) => {
                return match work.children {
                    Some((step, children)) => {
                        Self::Commit(children, Ack { token: job.token, result: None, waits_as: Some(step) })
                    }
                    None => Self::Commit(work.follow_ups, Ack::new(job.token, work.result)),
                };
            }
            Ok(Err(undecodable)) => {
                on_error.report(&undecodable);
                return Self::Undecodable(undecodable.to_string());
            }
            Err(message) => Failure::retry(format!("the handler panicked: {message}")),
        })
    }

    /// Returns the error that kept a job from completing, if that is stored as a failed attempt.
    pub fn store(&self, backend: &Backend, shared: &PoolShared, job: &TakenJob) -> Result<Option<Error>> {
        let settle = |failure: &Failure| {
            backend.settle_one(job.token, failure.settlement())?;
            if failure.is_permanent() || !failure.is_snooze() && job.record.attempts >= job.max_attempts {
                shared.count_failed_job();
            }
            Ok(())
        };
        match self {
            Self::Fail(failure) => settle(failure).map(|()| None),
            Self::Undecodable(error) => match backend.settlement_for_undecodable(job, error) {
                Settlement::Fail { .. } => settle(&Failure::permanent(error)),
                _ => settle(&Failure::retry(error)),
            }
            .map(|()| None),
            Self::Commit(pushes, ack) => {
                match backend.commit_with(pushes.jobs(), ack) {
                    // Such as a follow-up to a closed queue, or a result that the disk has no room for.
                    Err(error)
                        if !matches!(error, Error::NeedsDisk)
                            && backend.is_held(job.token)
                            && backend.call(&IsLive).unwrap_or(false) =>
                    {
                        settle(&Failure::retry(error.describe_failed_ack())).map(|()| Some(error))
                    }
                    committed => committed.map(|()| None),
                }
            }
        }
    }
}
