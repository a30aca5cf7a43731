//! Changing the type or the codec of what a queue holds.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::{QueueOptions, Result};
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
    pub fn migrate<Old: DeserializeOwned, New: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        options: QueueOptions,
        mut convert: impl FnMut(Old) -> New,
    ) -> Result<u64> {
        self.backend().migrate(name, &options, &mut |payload| payload.convert(&mut convert))
    }
}
