//! The refusals that more than one backend words.

use super::kinds::Error;

impl Error {
    pub(crate) fn no_thread(cause: std::io::Error) -> Self {
        Self::Stream { action: "start a thread", cause: cause.into() }
    }

    #[cold]
    pub(crate) fn read_only() -> Self {
        Self::Unsupported {
            reason: "the store was opened with `read_only`; open it without that to change it".to_owned(),
        }
    }

    pub(crate) fn not_empty() -> Self {
        Self::invalid("the store already holds jobs, keys or schedules, or batches; import into a new one")
    }

    pub(crate) fn circle() -> Self {
        Self::invalid(
            "a job would wait for itself or for its own batch, directly or through others; leave it out of that batch, or drop the prerequisite",
        )
    }

    pub(crate) fn migrating(queue: &str) -> Self {
        Self::invalid(format!("queue {queue:?} is being migrated; wait until that call returns"))
    }

    pub(crate) fn step_taken(step: &str) -> Self {
        Self::invalid(format!("the job has a step named {step:?} already; give each its own name"))
    }

    pub(crate) fn batch_in_use(batch: &str, is_unfinished: bool) -> Self {
        let problem = match is_unfinished {
            true => "has unfinished members; cancel it first",
            false => {
                "is a prerequisite of jobs that may still run; let them complete, or cancel and purge them"
            }
        };
        Self::invalid(format!("batch {batch:?} {problem}"))
    }
}
