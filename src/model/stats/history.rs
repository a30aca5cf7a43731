use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::event::EventKind;
use super::histogram::Timing;
use crate::model::{Reader, Timestamp, Writer};

/// What happened in one period of a [history](crate::Store::history).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    pub(crate) start: Timestamp,
    /// Jobs accepted.
    pub pushed: u64,
    /// Jobs acked or popped.
    pub done: u64,
    /// Attempts that reported an error and left the job another.
    pub retried: u64,
    /// Jobs that failed for good.
    pub failed: u64,
    /// Claims that ran out, or whose process died.
    pub leases_lost: u64,
    /// How many jobs were ready or scheduled after its last event.
    pub backlog: u64,
    /// How long the jobs that were taken had been ready.
    pub waiting: Timing,
    /// How long the attempts that ended had run.
    pub running: Timing,
}

/// Which samples a call asks for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum HistoryRequest {
    /// The store's short ones.
    Recent,
    /// Those of the store or of a queue, for this long back.
    Minutes(Option<crate::model::QueueId>, Duration),
}

impl Sample {
    /// When its period began.
    pub fn start(&self) -> SystemTime {
        self.start.into()
    }

    #[inline(always)]
    pub(crate) fn count(&mut self, kind: EventKind, jobs: u64) {
        match kind {
            EventKind::Pushed => self.pushed += jobs,
            EventKind::Popped | EventKind::Completed => self.done += jobs,
            EventKind::Retried => self.retried += jobs,
            EventKind::Failed => self.failed += jobs,
            EventKind::LeaseLost => self.leases_lost += jobs,
            _ => {}
        }
    }

    /// `later` is of the same period.
    pub(crate) fn add(&mut self, mut later: Self) {
        self.counts()
            .into_iter()
            .zip(later.counts())
            .for_each(|(count, more)| *count = count.saturating_add(*more));
        self.waiting.add(later.waiting);
        self.running.add(later.running);
        self.backlog = later.backlog;
    }

    /// All but its start, as it is stored.
    pub(crate) fn write(mut self, out: &mut impl Writer) {
        self.counts().into_iter().for_each(|count| out.u64(*count));
        out.u64(self.backlog);
        for timing in [self.waiting, self.running] {
            out.u64(timing.count);
            out.u64(timing.total.as_micros().try_into().unwrap_or(u64::MAX));
        }
    }

    pub(crate) fn read(start: Timestamp, input: &mut Reader) -> Option<Self> {
        let mut sample = Self { start, ..Self::default() };
        sample.counts().into_iter().try_for_each(|count| input.u64().map(|read| *count = read))?;
        sample.backlog = input.u64()?;
        for timing in [&mut sample.waiting, &mut sample.running] {
            *timing = Timing { count: input.u64()?, total: Duration::from_micros(input.u64()?) };
        }
        Some(sample)
    }

    fn counts(&mut self) -> [&mut u64; 5] {
        [&mut self.pushed, &mut self.done, &mut self.retried, &mut self.failed, &mut self.leases_lost]
    }
}
