//! A table from URLs to values, made of a queue that nobody takes from: a note is a job, and its URL the unique key.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sledq::{JobOptions, PersistentQueue, Result, Work};
use url::Url;

#[derive(Clone)]
pub struct Notes<T>(pub PersistentQueue<T>);

impl<T: Serialize + DeserializeOwned> Notes<T> {
    pub fn get(&self, url: &Url) -> Result<Option<T>> {
        let Some(id) = self.0.key_holder(url)? else { return Ok(None) };
        self.0.store().job(id)?.map(|job| job.payload()).transpose()
    }

    /// Stores it together with the ack of `work`, unless the URL has a note.
    pub fn add(&self, url: &Url, note: &T, work: &mut Work) -> Result<()> {
        work.push_unique(&self.0, url, note, JobOptions::new())
    }

    pub fn remove(&self, url: &Url) -> Result<()> {
        self.0.key_holder(url)?.map_or(Ok(()), |id| self.0.store().purge(id).map(drop))
    }
}
