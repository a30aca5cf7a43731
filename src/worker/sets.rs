//! Handlers that get a set of jobs. The pool takes the first as it takes any job, and the worker then adds the rest.

use serde::de::DeserializeOwned;

use super::dispatcher::Dispatcher;
use super::failure::Failure;
use super::verdict::Verdict;
use crate::backend::Backend;
use crate::model::{
    Ack, Error, Halving, Result, SetRequest, SetSize, Settlement, TakeMode, TakeRequest, TakenJob, TakenJobs,
    Wait,
};

/// The take that adds to a set which has only its `first` job. `None` if that fills it.
pub(super) fn request_for_rest(first: &TakenJob, size: SetSize) -> Option<TakeRequest> {
    let set =
        SetRequest { bytes: size.bytes.checked_sub(first.payload.bytes.len())?, joins: Some(first.joins()) };
    let request = TakeRequest::new(first.token.queue, TakeMode::UntilSettled, Wait::Never);
    (size.jobs > 1).then_some(TakeRequest { max: size.jobs - 1, set: Some(set), ..request })
}

/// If the take fails, the set runs without more jobs, and the pool's next take meets the error.
pub(super) fn take_rest(backend: &Backend, request: TakeRequest) -> TakenJobs {
    backend.take(request).ok().and_then(|taken| taken.into_option()).unwrap_or_default()
}

/// Adds the payloads of `rest` to that of the first job. Returns the jobs that are to go back: from the first that cannot be
/// decoded, or the half that must wait after a crash.
pub(super) fn decode_rest<T: DeserializeOwned>(
    halving: &Halving,
    first: &TakenJob,
    rest: &mut TakenJobs,
    values: &mut Vec<T>,
) -> TakenJobs {
    let kept = halving.jobs_to_keep(std::iter::once(first).chain(rest.iter())) - 1;
    values.extend(rest[..kept].iter().map_while(|job| job.decode().ok()));
    rest.drain(values.len() - 1..).collect()
}

pub(super) fn give_back(backend: &Backend, jobs: &[TakenJob]) -> Result<()> {
    let claims = Vec::from_iter(jobs.iter().map(|job| (job.token, Settlement::Release)));
    if claims.is_empty() { Ok(()) } else { backend.settle(&claims).map(drop) }
}

impl Dispatcher {
    /// Like [`settle`](Self::settle), for a set's first job and the rest.
    #[inline]
    pub(super) fn settle_set(
        &self,
        backend: &Backend,
        first: &TakenJob,
        rest: &[TakenJob],
        verdict: &Verdict,
    ) -> Result<Option<Error>> {
        if rest.is_empty() {
            self.settle(backend, first, verdict)
        } else {
            self.settle_all(backend, first, rest, verdict)
        }
    }

    fn settle_all(
        &self,
        backend: &Backend,
        first: &TakenJob,
        rest: &[TakenJob],
        verdict: &Verdict,
    ) -> Result<Option<Error>> {
        let jobs = || std::iter::once(first).chain(rest);
        let end = |settlement| backend.settle(&Vec::from_iter(jobs().map(|job| (job.token, settlement))));
        let fail = |failure: &Failure| {
            let lost =
                backend.settle(&Vec::from_iter(jobs().map(|job| (job.token, failure.settlement()))))?.0;
            jobs().filter(|job| !lost.contains(&job.id())).for_each(|job| self.count_if_last(job, failure));
            Ok(None)
        };
        match verdict {
            Verdict::Fail(failure) => fail(failure),
            Verdict::Undecodable(error) => fail(&Failure::permanent(error)),
            Verdict::Commit(_, ack) if ack.waits_as().is_some() => fail(&Failure::permanent(
                "a handler of sets cannot wait for children; push them as follow-ups",
            )),
            Verdict::Commit(_, ack) if ack.repeat().is_some_and(|repeat| repeat.payload.is_some()) => {
                fail(&Failure::permanent(
                    "the jobs of a set cannot all repeat with one payload; use `repeat_after`",
                ))
            }
            Verdict::Commit(pushes, ack) if ack.is_bare() && pushes.jobs().is_empty() => {
                end(Settlement::Complete).map(|_| None)
            }
            Verdict::Commit(pushes, ack) => {
                let acks = Vec::from_iter(jobs().map(|job| Ack { token: job.token, ..ack.clone() }));
                match backend.commit(pushes.jobs(), &acks, Wait::Never) {
                    // Also if one of them was cancelled, since the follow-ups may be for that one.
                    Err(error) if !matches!(error, Error::WouldBlock) => {
                        fail(&Failure::retry(error.describe_failed_ack())).map(|_| Some(error))
                    }
                    committed => committed.map(|_| None),
                }
            }
        }
    }
}
