//! The statistics of all queues. With thousands of them, pages use a recent copy, so that they stay fast and the
//! store spends little time on being watched.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sledq::{JobId, State, Stats, Store};

/// A census that takes less is made for each page.
const QUICK: Duration = Duration::from_millis(2);
/// A slower one is kept for this many times as long as it took.
const REST_FACTOR: u32 = 50;
/// No page shows an older one, so none looks current while the store does not answer.
const MAX_AGE: Duration = Duration::from_secs(10);
/// Ready jobs that nothing has taken for this long point to a worker that is down.
const IDLE_AFTER: Duration = Duration::from_secs(60);
const BEHIND_AFTER: Duration = Duration::from_secs(10 * 60);
const STUCK_AFTER: Duration = Duration::from_secs(3600);

pub struct Census {
    /// Sorted by name.
    pub queues: Vec<Stats>,
    /// Each with the index of its queue, the gravest first.
    pub troubles: Vec<(Trouble, usize)>,
    began: Instant,
    took: Duration,
}

/// The gravest first: work that stands still, then work that is late, then work that has ended badly.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    HeldUp(JobId),
    /// Nothing runs, and the next job has waited this long.
    Idle(Duration),
    Stuck(Duration),
    Behind(Duration),
    Failed(u64),
    Paused,
}

impl Trouble {
    pub fn of(stats: &Stats) -> impl Iterator<Item = Self> {
        let waited = |limit| stats.next_waited.filter(|waited| *waited >= limit && !stats.paused);
        let delay = if stats.counts.running == 0 {
            waited(IDLE_AFTER).map(Self::Idle)
        } else {
            waited(BEHIND_AFTER).map(Self::Behind)
        };
        let stuck = stats.oldest_running.filter(|time| *time >= STUCK_AFTER).map(Self::Stuck);
        let failed = (stats.counts.failed > 0).then_some(Self::Failed(stats.counts.failed));
        [stats.held_up_by.map(Self::HeldUp), failed, delay, stuck, stats.paused.then_some(Self::Paused)]
            .into_iter()
            .flatten()
    }
}

impl Census {
    fn take(store: &Store) -> sledq::Result<Arc<Self>> {
        let (began, queues) = (Instant::now(), store.stats()?);
        let troubles = queues
            .iter()
            .enumerate()
            .flat_map(|(index, stats)| Trouble::of(stats).map(move |trouble| (trouble, index)));
        let mut troubles = Vec::from_iter(troubles);
        // Within a kind, the largest goes first.
        troubles.sort_by_key(|&(trouble, index)| match trouble {
            Trouble::Idle(time) => (Trouble::Idle(Duration::MAX - time), index),
            Trouble::Stuck(time) => (Trouble::Stuck(Duration::MAX - time), index),
            Trouble::Behind(time) => (Trouble::Behind(Duration::MAX - time), index),
            Trouble::Failed(jobs) => (Trouble::Failed(u64::MAX - jobs), index),
            other => (other, index),
        });
        Ok(Arc::new(Self { queues, troubles, began, took: began.elapsed() }))
    }

    pub fn count(&self, state: State) -> u64 {
        self.queues.iter().map(|stats| stats.counts.of(state)).sum()
    }
}

#[derive(Default)]
pub struct CensusCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    last: Option<Arc<Census>>,
    is_renewing: bool,
}

impl CensusCache {
    pub fn get(self: &Arc<Self>, store: &Store) -> sledq::Result<Arc<Census>> {
        /// A store with fewer is counted afresh even if that was once slow, so that a change shows at once.
        const MANY_QUEUES: usize = 200;
        let mut cached = self.0.lock();
        let Some(last) = cached.last.clone().filter(|last| {
            last.took > QUICK
                && last.queues.len() >= MANY_QUEUES
                && last.began.elapsed() < MAX_AGE + last.took
        }) else {
            drop(cached);
            return Census::take(store).inspect(|census| self.0.lock().last = Some(census.clone()));
        };
        if last.began.elapsed() > last.took * REST_FACTOR && !std::mem::replace(&mut cached.is_renewing, true)
        {
            let (cache, store) = (self.clone(), store.clone());
            blocking::unblock(move || {
                // After an error there is no copy, so the next page meets that error itself.
                let last = Census::take(&store).ok();
                *cache.0.lock() = Cached { last, is_renewing: false };
            })
            .detach();
        }
        Ok(last)
    }
}
