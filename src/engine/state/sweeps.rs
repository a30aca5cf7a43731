//! The bulk changes that are under way in a queue. Each takes many commits, and must pass over the jobs that have
//! come into its states since it began, such as one that it has itself released by removing a prerequisite.

use rustc_hash::FxHashSet;

use crate::model::{JobId, State};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SweepNo(u64);

#[derive(Default)]
pub(crate) struct Sweeps(Vec<Sweep>);

struct Sweep {
    number: SweepNo,
    states: Vec<State>,
    arrivals: FxHashSet<JobId>,
}

impl Sweeps {
    pub fn begin(&mut self, states: &[State]) -> SweepNo {
        let number = SweepNo(self.0.last().map_or(0, |last| last.number.0 + 1));
        self.0.push(Sweep { number, states: states.to_vec(), arrivals: FxHashSet::default() });
        number
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn note_move(&mut self, job: JobId, from: Option<State>, to: Option<State>) {
        for sweep in &mut self.0 {
            let is_swept = |state| sweep.states.contains(&state);
            if from.is_some_and(|from| !is_swept(from)) && to.is_some_and(is_swept) {
                sweep.arrivals.insert(job);
            }
        }
    }

    pub fn has_arrived(&self, number: SweepNo, job: JobId) -> bool {
        self.0.iter().any(|sweep| sweep.number == number && sweep.arrivals.contains(&job))
    }

    pub fn end(&mut self, number: SweepNo) {
        self.0.retain(|sweep| sweep.number != number);
    }
}
