//! What has happened lately and is not stored yet. A move only adds to a tally. Once a second the tallies become
//! samples, and once a minute those are stored.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::model::{Latency, QueueId, Sample, Timestamp, Timing};

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const RECENT_PERIOD: Duration = Duration::from_secs(5);
pub(crate) const RECENT_SPAN: Duration = Duration::from_secs(600);
pub(crate) const HISTORY_SPAN: Duration = Duration::from_secs(24 * 3600);

/// A queue has one only while it has something to store.
#[derive(Default)]
pub(crate) struct QueueActivity {
    /// Since the last sampling. It starts at its first move, and its times are still only in `latency`.
    tally: Option<Sample>,
    pub minutes: Samples,
    pub latency: Latency,
    /// The waiting and the running that `latency` had at the last sampling.
    sampled: [Timing; 2],
}

impl QueueActivity {
    #[inline(always)]
    pub fn has_tally(&self) -> bool {
        self.tally.is_some()
    }

    pub fn take_tally(&mut self) -> Option<Sample> {
        let (tally, totals) =
            (self.tally.take()?, [self.latency.waiting.timing(), self.latency.running.timing()]);
        let before = std::mem::replace(&mut self.sampled, totals);
        Some(Sample { waiting: totals[0].since(before[0]), running: totals[1].since(before[1]), ..tally })
    }
}

#[derive(Default)]
pub(crate) struct Activity {
    /// The queues that have a tally, and those that have a [`QueueActivity`].
    pub tallied: Vec<QueueId>,
    pub unstored: Vec<QueueId>,
    pub unstored_since: Option<Instant>,
    /// Those of `unstored` that are being stored now. One that is active again meanwhile waits for the next time.
    pub storing: Vec<QueueId>,
    /// Of all queues together. The short ones are never stored.
    pub minutes: Samples,
    pub recent: Samples,
}

/// Oldest first, and none for a period in which nothing happened.
#[derive(Clone, Default)]
pub(crate) struct Samples(pub VecDeque<Sample>);

impl Samples {
    /// Adds `sample` to the period that it starts in, and keeps no more periods than fit in `span`.
    pub fn add(&mut self, sample: Sample, period: Duration, span: Duration) {
        let start =
            Timestamp(sample.start.0.saturating_sub(sample.start.0.rem_euclid(period.as_nanos() as i64)));
        match self.0.binary_search_by_key(&start, |other| other.start) {
            Ok(same) => self.0[same].add(sample),
            Err(place) => self.0.insert(place, Sample { start, ..sample }),
        }
        if self.0.len() as u64 > span.as_secs() / period.as_secs() {
            self.0.pop_front();
        }
    }

    pub fn add_minute(&mut self, sample: Sample) {
        self.add(sample, MINUTE, HISTORY_SPAN);
    }
}

impl Activity {
    pub fn begin_storing(&mut self) {
        self.storing.append(&mut self.unstored);
    }

    /// The queue's activity, with a tally that starts no later than `now`.
    #[inline(always)]
    pub fn of<'a>(
        &mut self,
        id: QueueId,
        queue: &'a mut Option<Box<QueueActivity>>,
        now: impl FnOnce() -> Timestamp,
    ) -> (&'a mut Sample, &'a mut Latency) {
        if !queue.as_ref().is_some_and(|own| own.has_tally()) {
            self.begin_tally(id, queue, now());
        }
        match queue.as_deref_mut() {
            Some(QueueActivity { tally: Some(tally), latency, .. }) => (tally, latency),
            _ => unreachable!("it has just been begun"),
        }
    }

    #[cold]
    fn begin_tally(&mut self, id: QueueId, queue: &mut Option<Box<QueueActivity>>, start: Timestamp) {
        if queue.is_none() {
            self.unstored.push(id);
            self.unstored_since.get_or_insert_with(Instant::now);
        }
        self.tallied.push(id);
        queue.get_or_insert_default().tally = Some(Sample { start, ..Sample::default() });
    }
}
