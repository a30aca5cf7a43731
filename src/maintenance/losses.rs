//! What a backup or an export has left out because it is damaged.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::model::{Error, JobId, Result};

/// The message names so many, and counts the rest.
const MAX_NAMED: usize = 100;

#[must_use]
pub(super) struct Losses {
    store: PathBuf,
    jobs: HashSet<JobId>,
    named: Vec<String>,
    unnamed: u64,
}

impl Losses {
    pub fn new(store: &Path) -> Self {
        Self { store: store.to_owned(), jobs: HashSet::new(), named: Vec::new(), unnamed: 0 }
    }

    pub fn add(&mut self, name: String) {
        if self.named.len() < MAX_NAMED { self.named.push(name) } else { self.unnamed += 1 }
    }

    pub fn add_job(&mut self, id: JobId, queue: &str) {
        self.jobs.insert(id);
        self.add(format!("job {id} of queue {queue:?}"));
    }

    pub fn has_job(&self, id: JobId) -> bool {
        self.jobs.contains(&id)
    }

    /// Fails if anything was left out.
    pub fn check(mut self) -> Result<()> {
        if self.named.is_empty() {
            return Ok(());
        }
        self.named.extend((self.unnamed > 0).then(|| format!("and {} more", self.unnamed)));
        Err(Error::PartialCopy { path: self.store, lost: self.named.join(", ") })
    }
}
