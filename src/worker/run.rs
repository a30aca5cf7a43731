//! One worker's loop: claim, run the handler, store the outcome.

use rustc_hash::FxHashMap;

use super::plan::OnError;
use super::shared::PoolShared;
use super::verdict::{Handled, Verdict};
use super::work::Work;
use crate::calls::TakeForPool;
use crate::model::{Encoded, Ending, PoolTake, QueueId, QueueInfo, Result, Wait, catch_panic};

type Handler = Box<dyn Fn(&Encoded, &mut Work) -> Handled + Send + Sync>;

pub(super) struct Served {
    pub queue: QueueInfo,
    pub handler: Handler,
}

pub(super) struct Handlers {
    pub queues: FxHashMap<QueueId, Served>,
    pub on_error: OnError,
}

impl Handlers {
    pub fn work(&self, shared: &PoolShared, worker: usize) -> Result<Ending> {
        let mut done = None;
        loop {
            let jobs = match shared.backend.call_waiting(
                &TakeForPool { id: shared.id, done: done.take().as_slice().into(), max: 1 },
                Wait::Forever,
            )? {
                PoolTake::Taken(jobs) => jobs,
                PoolTake::Nothing => continue,
                PoolTake::Ended(ending) => return Ok(ending),
            };
            let job = &jobs[0];
            shared.note_start(worker, job);
            if let Some(served) = self.queues.get(&job.token.queue) {
                #[cfg(feature = "tracing")]
                let _span =
                    crate::model::log::attempt_span(&served.queue.name, job.id(), job.record.attempts)
                        .entered();
                let mut work = Work::new(shared, worker, served.queue.codec, job, shared.deadline_of(job));
                let verdict = Verdict::of(
                    catch_panic(|| (served.handler)(&job.payload, &mut work)),
                    work,
                    job,
                    &self.on_error,
                );
                let trouble = verdict.store(&*shared.backend, shared, job).unwrap_or_else(Some);
                trouble.iter().for_each(|error| self.on_error.report(error));
            }
            shared.note_end(worker);
            done = Some(job.token.queue);
        }
    }
}
