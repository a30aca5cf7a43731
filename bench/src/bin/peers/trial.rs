//! What one measurement is given, and what it gives back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sledq::{Durability, PersistentQueue, Store, StoreOptions};

pub type Outcome<T = Figures> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Named numbers. A peer that is not installed gives no `RATE`.
pub type Figures = BTreeMap<String, f64>;

/// Jobs a second.
pub const RATE: &str = "rate";
pub const PEAK_MIB: &str = "peak MiB";
pub const PAYLOAD_BYTES: usize = 256;
/// Jobs to a commit, in the rows on batches.
pub const BATCH: usize = 100;

#[derive(Clone)]
pub struct Trial {
    pub dir: PathBuf,
    pub jobs: usize,
    /// Text, so that every peer can take it as it is.
    pub payload: String,
}

impl Trial {
    pub fn new(dir: &Path, quick: bool) -> Self {
        Self {
            dir: dir.to_owned(),
            jobs: if quick { 50_000 } else { 1_000_000 },
            payload: text(PAYLOAD_BYTES),
        }
    }

    /// The same with `millions` of jobs.
    pub fn times(&self, millions: f64) -> Self {
        Self { jobs: (self.jobs as f64 * millions) as usize, ..self.clone() }
    }

    /// 64 KiB payloads, 2 GiB in all.
    pub fn pages(&self) -> Self {
        Self { payload: text(64 << 10), ..self.times(0.032_768) }
    }

    /// 4 KiB payloads, 1 GiB in all.
    pub fn blocks(&self) -> Self {
        Self { payload: text(4 << 10), ..self.times(0.262_144) }
    }

    pub fn path(&self) -> PathBuf {
        self.dir.join("queue")
    }

    pub fn store(&self) -> sledq::Result<Store> {
        unsynced().open(self.path())
    }

    pub fn queue(&self) -> sledq::Result<PersistentQueue<String>> {
        self.store()?.queue("default")
    }

    /// Times `work`, which includes opening and closing whatever it uses.
    pub fn rate(&self, work: impl FnOnce() -> Outcome<()>) -> Outcome {
        let started = Instant::now();
        work()?;
        Ok(figures([(RATE, self.jobs as f64 / started.elapsed().as_secs_f64())]))
    }

    /// Fails unless a payload came back whole.
    pub fn check(&self, received: Option<impl AsRef<[u8]>>) -> Outcome<()> {
        match received {
            Some(bytes) if bytes.as_ref() == self.payload.as_bytes() => Ok(()),
            _ => Err("a job is wrong or missing".into()),
        }
    }

    /// Pushes `depth` jobs, pushes one for each that it takes, and takes the rest.
    pub fn cycle<Q>(
        &self,
        queue: &mut Q,
        depth: usize,
        mut push: impl FnMut(&mut Q) -> Outcome<()>,
        mut take: impl FnMut(&mut Q) -> Outcome<()>,
    ) -> Outcome<()> {
        let depth = depth.min(self.jobs);
        (0..depth).try_for_each(|_| push(queue))?;
        (depth..self.jobs).try_for_each(|_| push(queue).and_then(|()| take(queue)))?;
        (0..depth).try_for_each(|_| take(queue))
    }
}

/// For the rows whose peers do not sync each push either.
pub fn unsynced() -> StoreOptions {
    Store::options().durability(Durability::ProcessCrash)
}

/// A depth at which all is pushed before anything is taken.
pub const ALL: usize = usize::MAX;

fn text(len: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..len).map(|_| rng.alphanumeric()).collect()
}

pub fn figures<const N: usize>(named: [(&str, f64); N]) -> Figures {
    named.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The sample below which `share` of them lie, in microseconds.
pub fn percentile(samples: &mut [Duration], share: f64) -> f64 {
    let index = ((samples.len() - 1) as f64 * share) as usize;
    samples.select_nth_unstable(index).1.as_secs_f64() * 1e6
}

/// A field of the process's status, where Linux tells it. Mapped journal pages count.
pub fn memory_mib(field: &str) -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: f64 =
        status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok())?;
    Some(kib / 1024.0)
}

pub fn with_peak_memory(mut figures: Figures) -> Figures {
    figures.extend(memory_mib("VmHWM:").map(|mib| (PEAK_MIB.to_owned(), mib)));
    figures
}
