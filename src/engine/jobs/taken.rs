//! The jobs that a call has started, and reading their blobs once the mutex is released.

use super::settle::settle;
use crate::engine::runtime::engine::Engine;
use crate::model::{Error, QueueId, Result, Settlement, TakenJob, TakenJobs};
use crate::storage::PinnedBody;

pub(super) struct Taken<'a> {
    /// The caller's, so that they are not copied through the result of each level.
    pub jobs: &'a mut TakenJobs,
    /// Of their payloads.
    pub bytes: usize,
    /// The payloads that are still to be read, by the index of their job.
    unread: Vec<(usize, PinnedBody)>,
}

/// A job whose payload could not be read. It is no longer claimed.
pub(super) struct Unreadable {
    pub queue: QueueId,
    pub error: Error,
}

impl<'a> Taken<'a> {
    #[inline(always)]
    pub fn new(jobs: &'a mut TakenJobs) -> Self {
        Self { jobs, bytes: 0, unread: Vec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, job: TakenJob) {
        self.bytes += job.payload.bytes.len();
        self.jobs.push(job);
    }

    /// For a job whose own payload is a placeholder.
    pub fn read_later(&mut self, index: usize, blob: PinnedBody) {
        self.bytes += blob.len();
        self.unread.push((index, blob));
    }

    #[inline]
    pub fn has_blobs(&self) -> bool {
        !self.unread.is_empty()
    }

    /// Reads the blobs, and takes out the jobs for which that fails. One whose payload is damaged is
    /// set aside as failed, so that it does not block its queue; any other is released.
    pub fn read_blobs(&mut self, engine: &Engine) -> Result<Vec<Unreadable>> {
        let mut unreadable = Vec::new();
        while let Some((index, blob)) = self.unread.pop() {
            match blob.read() {
                Ok(payload) => self.jobs[index].payload.bytes = payload,
                Err(error) => {
                    let token = self.jobs.remove(index).token;
                    let error = error.about_job(token.id);
                    let text = error.to_string();
                    let is_damaged = matches!(error, Error::Corrupt { .. });
                    settle(
                        engine,
                        &[(
                            token,
                            if is_damaged { Settlement::Fail { error: &text } } else { Settlement::Release },
                        )],
                    )?;
                    unreadable.push(Unreadable { queue: token.queue, error });
                }
            }
        }
        Ok(unreadable)
    }
}
