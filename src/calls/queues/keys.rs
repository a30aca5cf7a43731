//! Looking at unique keys, and freeing them.

use serde::{Deserialize, Serialize};

use crate::calls::call::{Call, Effect};
use crate::engine::policy::keys;
use crate::engine::runtime::engine::Engine;
use crate::model::{JobId, QueueId, Result, UniqueKey, Wait};
#[cfg(feature = "postgres")]
use crate::postgres::{Server, sql};
use crate::storage::Reservation;

/// The job that took the key, if it is still taken.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeyHolder {
    pub queue: QueueId,
    pub key: UniqueKey,
}

impl Call for KeyHolder {
    type Reply = Option<JobId>;
    const EFFECT: Effect = Effect::Reads;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<Option<JobId>> {
        engine.step(|step| {
            step.queue(self.queue)?;
            keys::holder(step.storage.reader(), self.queue, &self.key, step.now)
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<Option<JobId>> {
        server.read(sql!("holder_of_key", self.queue, self.key.text().as_bytes()))
    }
}

/// Replies whether it was taken.
#[derive(Serialize, Deserialize)]
pub(crate) struct ForgetKey {
    pub queue: QueueId,
    pub key: UniqueKey,
}

impl Call for ForgetKey {
    type Reply = bool;
    const EFFECT: Effect = Effect::Accepts;

    fn on_engine(&self, engine: &Engine, _: Wait) -> Result<bool> {
        engine.step(|step| {
            if let Some(was_taken) = step.earlier_answer()? {
                return Ok(was_taken);
            }
            let was_taken = keys::holder(step.storage.reader(), self.queue, &self.key, step.now)?.is_some();
            step.commit(Reservation::FOR_MOVES, |changes| {
                changes.queue(self.queue)?.keys().remove(&self.key)?;
                changes.keep_answer(was_taken)
            })
        })
    }

    #[cfg(feature = "postgres")]
    fn on_server(&self, server: &Server, _: Wait) -> Result<bool> {
        server.write(sql!("forget_key", self.queue, self.key.text().as_bytes()))
    }
}
