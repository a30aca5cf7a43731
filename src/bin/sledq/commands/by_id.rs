//! What the commands that name jobs share.

use clap::Args;
use sledq::{Job, JobId, Store, UntypedQueue};

use crate::args::{self, StoreArgs};
use crate::exit::{CommandError, Result, Status};

/// The inner error says why that is no job of the queue.
pub fn find(queue: &UntypedQueue, id: JobId) -> Result<Result<Job>> {
    Ok(match queue.store().job(id)? {
        Some(job) if job.queue() == queue.name() => Ok(job),
        Some(job) => {
            Err(CommandError::new(format!("job {id} is in queue {:?}; name that queue", job.queue())))
        }
        None => Err(no_such_job(id)),
    })
}

pub fn no_such_job(id: JobId) -> CommandError {
    CommandError::new(format!(
        "there is no job {id}: it was popped, purged or never pushed; raise the queue's retention to keep finished jobs longer"
    ))
}

/// Goes on after a job that cannot be changed, as `rm` does. Returns how many were.
pub fn change_each(
    queue: &UntypedQueue,
    ids: &[JobId],
    refusal: &str,
    change: impl Fn(&Store, JobId) -> sledq::Result<bool>,
) -> Result<(u64, Status)> {
    let (mut changed, mut status) = (0, Status::Done);
    for &id in ids {
        match find(queue, id)? {
            Ok(_) if change(queue.store(), id)? => changed += 1,
            Ok(_) => status = CommandError::new(format!("job {id} {refusal}")).report(),
            Err(missing) => status = missing.report(),
        }
    }
    Ok((changed, status))
}

/// One job. Its id is enough, since no two queues share one.
#[derive(Args)]
#[command(allow_missing_positional = true)]
pub struct OneJob {
    #[command(flatten)]
    pub store: StoreArgs,
    /// The queue that the job must be in
    #[arg(value_parser = args::name())]
    queue: Option<String>,
    /// The job, as `list` names it
    pub id: JobId,
}

impl OneJob {
    pub fn find(&self, store: &Store) -> Result<Job> {
        match &self.queue {
            Some(queue) => find(&store.existing_untyped_queue(queue)?, self.id)?,
            None => store.job(self.id)?.ok_or_else(|| no_such_job(self.id)),
        }
    }
}
