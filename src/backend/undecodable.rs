//! What becomes of a job that its taker cannot decode.

use super::flavor::Backend;
use crate::calls::NewestShape;
use crate::model::{Encoding, Graft, Settlement, ShapeNo, TakenJob};

impl Backend {
    /// During a rolling deploy an old worker meets the jobs of a new producer. Such a job is retried with backoff,
    /// so that a new worker gets it. Any other fails at once.
    pub fn settlement_for_undecodable<'a>(&self, job: &TakenJob, error: &'a str) -> Settlement<'a> {
        if self.may_be_newer(job, error) {
            Settlement::Retry { error, after: None }
        } else {
            Settlement::Fail { error }
        }
    }

    fn may_be_newer(&self, job: &TakenJob, error: &str) -> bool {
        // No program with a newer type has pushed it, as far as anyone can tell.
        if job.record.shape == ShapeNo::JSON {
            return false;
        }
        // These are serde's words, whatever the format.
        let has_unknown_variant = error.contains("unknown variant `");
        let shape = match &job.payload.encoding {
            Encoding::Json => return has_unknown_variant || error.contains("unknown field `"),
            Encoding::Bincode(Some(shape)) if shape.has_names() => shape,
            Encoding::Bincode(_) => return false,
        };
        // A new variant grows its shape, and any other change adds one. So a queue's first shape follows no other.
        if !has_unknown_variant && job.record.shape == ShapeNo::FIRST {
            return false;
        }
        // If the store cannot tell, a retry loses nothing, and the call that stores it meets the same trouble.
        let newest = self.call(&NewestShape { queue: job.token.queue }).ok().flatten();
        newest.is_none_or(|newest| !matches!(newest.graft(shape), Graft::Conflicts))
    }
}
