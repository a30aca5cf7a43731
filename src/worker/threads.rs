//! Running a pool's handlers on threads. Each takes its own jobs, one at a time.

use super::dispatcher::Dispatcher;
use super::plan::Handlers;
use super::verdict::Handled;
use super::work::Work;
use crate::model::{Ending, PoolTake, Result, TakenJob, Wait, catch_panic};

pub(super) type Handler = Box<dyn Fn(&TakenJob, &mut Work) -> Handled + Send + Sync>;

pub(super) fn work(dispatcher: &Dispatcher, handlers: &Handlers<Handler>, worker: usize) -> Result<Ending> {
    let mut done = None;
    loop {
        let jobs = match dispatcher.take(done.take().as_slice(), 1, Wait::Forever)? {
            PoolTake::Taken(jobs) => jobs,
            PoolTake::Nothing => continue,
            PoolTake::Ended(ending) => return Ok(ending),
        };
        let job = &jobs[0];
        if let Some((queue, payload_type, handler)) = handlers.by_queue.get(&job.token.queue) {
            #[cfg(feature = "tracing")]
            let _span = crate::model::log::attempt_span(&queue.name, job.id(), job.record.attempts).entered();
            let mut work = Work::new(dispatcher, queue, job, dispatcher.assign(worker, job), *payload_type);
            let handled = catch_panic(|| handler(job, &mut work));
            let rest = std::mem::take(&mut work.rest_of_set);
            let verdict = work.verdict(handled, job, &handlers.on_error);
            let trouble =
                dispatcher.settle_set(&dispatcher.backend, job, &rest, &verdict).unwrap_or_else(Some);
            trouble.iter().for_each(|error| handlers.on_error.report(error));
            dispatcher.free(worker);
        }
        done = Some(job.token.queue);
    }
}
