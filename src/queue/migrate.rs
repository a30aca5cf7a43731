//! Changing the type or the codec of what a queue holds.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::handle::PersistentQueue;
use crate::calls::{FindQueue, ListSchedules, SchedulePayload};
use crate::model::{Encoded, Encoding, QueueOptions, Result, ToMigrate};
use crate::store::handle::Store;

/// # Migrating
impl Store {
    /// Rewrites the payload of each job and schedule of a queue through `convert`, and stores
    /// `options`, which may name another codec. Returns how many jobs it converted.
    ///
    /// Ids, states, order and results stay. The queue stays in use, memory stays bounded, and the
    /// disk needs room for a second copy of the queue. A queue that does not exist is made.
    ///
    /// After a kill or an error, the same call goes on where this one stopped, and converts no
    /// payload twice. A call after one that finished starts a new migration, unless `options` name a
    /// [version](QueueOptions::version). Stop the programs that push an `Old` first.
    ///
    /// ```
    /// # use serde::{Deserialize, Serialize};
    /// # use sledq::{QueueOptions, Store};
    /// #[derive(Serialize, Deserialize)]
    /// struct Old { dollars: u32 }
    /// #[derive(Serialize, Deserialize)]
    /// struct New { cents: u64 }
    ///
    /// let store = Store::temporary()?;
    /// store.queue("bills")?.push(&Old { dollars: 5 })?;
    ///
    /// let to_cents = |old: Old| New { cents: 100 * u64::from(old.dollars) };
    /// store.migrate("bills", QueueOptions::new().version(1), to_cents)?;
    /// assert_eq!(store.queue::<New>("bills")?.pop()?.unwrap().cents, 500);
    /// # Ok::<(), sledq::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Decode`](crate::Error::Decode) at an unfinished job that is no `Old`. A finished one is
    /// left as it is.
    ///
    /// [`Invalid`](crate::Error::Invalid), before anything changes, if `options` name no version and `convert`
    /// would change a payload that may be a `New` already. That is so when `Old` and `New` are stored alike.
    pub fn migrate<Old: DeserializeOwned, New: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        options: QueueOptions,
        mut convert: impl FnMut(Old) -> New,
    ) -> Result<u64> {
        let has_version = options.version.is_some();
        if !has_version {
            self.check_repeatable(name, &options, &mut convert)?;
        }
        self.backend().migrate(name, &options, &mut |payload| payload.convert(has_version, &mut convert))
    }

    /// Tries `convert` on the payloads that an earlier call may have converted, and stores nothing. A refusal
    /// on the way would leave the migration begun, and whatever the old program pushed next would count as new.
    fn check_repeatable<Old: DeserializeOwned, New: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        options: &QueueOptions,
        convert: &mut impl FnMut(Old) -> New,
    ) -> Result<()> {
        let backend = self.backend();
        let Some(info) = backend.call(&FindQueue { name: name.into() })? else { return Ok(()) };
        let (target, max_bytes) = (options.codec.unwrap_or(info.codec), backend.size_limits().payload_bytes);
        let mut check = |bytes: &[u8], encoding: &Encoding| {
            let payload = ToMigrate { bytes, encoding, is_old: true, target, max_bytes };
            if payload.is_ambiguous::<Old, New>() {
                payload.convert(false, &mut *convert).map(drop)
            } else {
                Ok(())
            }
        };
        for schedule in backend.call(&ListSchedules { queue: info.id })? {
            if let Some(Encoded { bytes, encoding }) =
                backend.call(&SchedulePayload { queue: info.id, name: schedule.name.clone() })?
            {
                check(&bytes, &encoding)?;
            }
        }
        let queue = PersistentQueue::<New>::new(self.clone(), info);
        queue.all_jobs().try_for_each(|job| job.and_then(|job| check(job.payload_bytes(), &job.encoding)))
    }
}
