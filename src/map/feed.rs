//! Pushing a call's inputs, on the caller's thread.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::earlier::{CRASHES_TO_RUN_ALONE, Earlier, Holder};
use super::identity::Identity;
use super::order::OrderWriter;
use super::progress::Tally;
use crate::model::{Error, Hold, JobId, JobOptions, NewJob, Pushed, Result, Wait};
use crate::queue::handle::PersistentQueue;
use crate::queue::push::Pushes;

/// So many inputs are tested for a stable key even if nothing casts doubt on it.
const TESTED_INPUTS: u64 = 16;
/// Inputs that come quickly share a commit, so that the feeder and the workers do not fight for the store over each.
const MAX_BATCH_JOBS: usize = 256;
const MAX_BATCH_BYTES: usize = 256 << 10;
const MAX_DELAY: Duration = Duration::from_millis(1);

pub(super) struct Feeder<'a, I> {
    queue: &'a PersistentQueue<I>,
    tally: &'a Tally,
    earlier: Earlier,
    identity: Identity,
    /// The jobs that this batch has pushed in place of ones that are gone. A repeat within it still names the old one.
    replaced: FxHashMap<JobId, JobId>,
    pub order: OrderWriter,
    /// The jobs that must run alone, each after its number of crashes.
    pub suspects: Vec<(usize, JobId)>,
}

impl<'a, I: Serialize + DeserializeOwned> Feeder<'a, I> {
    pub fn new(queue: &'a PersistentQueue<I>, tally: &'a Tally) -> Result<Self> {
        let (earlier, order) = (Earlier::sort_out(queue)?, OrderWriter::new(queue.store().path()));
        Ok(Self {
            queue,
            tally,
            earlier,
            identity: Identity::default(),
            replaced: FxHashMap::default(),
            order,
            suspects: Vec::new(),
        })
    }

    /// Pushes all of them. Those before a bad one are pushed too.
    pub fn add_all(&mut self, inputs: impl Iterator<Item = I>) -> Result<()> {
        // Inputs that tell their number are at hand. Others may come only once an earlier one has its result.
        let is_at_hand = matches!(inputs.size_hint(), (least, Some(most)) if least == most);
        let (mut pushes, mut batch_jobs, mut pushed_at) = (Pushes::default(), 1, Instant::now());
        for input in inputs {
            if let Err(error) = self.prepare(&mut pushes, &input) {
                return self.push(&pushes).and(Err(error));
            }
            let is_slow = pushed_at.elapsed() > MAX_DELAY;
            if pushes.jobs().len() >= batch_jobs || pushes.commit_bytes() >= MAX_BATCH_BYTES || is_slow {
                self.push(&std::mem::take(&mut pushes))?;
                batch_jobs = if is_at_hand && !is_slow { MAX_BATCH_JOBS.min(2 * batch_jobs) } else { 1 };
                pushed_at = Instant::now();
            }
        }
        self.push(&pushes)
    }

    fn prepare(&mut self, pushes: &mut Pushes, input: &I) -> Result<()> {
        let position = self.order.len + pushes.jobs().len() as u64;
        let options = JobOptions::new().hold_key(Hold::Forever);
        let prepared =
            self.key_of(input, position).and_then(|key| pushes.add(self.queue, Some(&key), input, options));
        prepared.map_err(|error| match error {
            Error::Encode { codec, reason } => {
                Error::Encode { codec, reason: format!("in the input at position {position}, {reason}") }
            }
            other => other,
        })
    }

    fn push(&mut self, pushes: &Pushes) -> Result<()> {
        let (backend, jobs) = (self.queue.backend(), pushes.jobs());
        if jobs.is_empty() {
            return Ok(());
        }
        self.replaced.clear();
        self.tally.note_read(self.order.len + jobs.len() as u64);
        for (job, pushed) in jobs.iter().zip(backend.commit(jobs, &[], Wait::Forever)?) {
            let id = self.follow_up(job, pushed)?;
            self.order.push(id)?;
        }
        Ok(())
    }

    /// Returns the job that stands for the input.
    fn follow_up(&mut self, job: &NewJob, pushed: Pushed) -> Result<JobId> {
        let Pushed::Duplicate(id) = pushed else {
            self.earlier.note(pushed.id());
            return Ok(pushed.id());
        };
        let id = self.replaced.get(&id).copied().unwrap_or(id);
        match self.earlier.take(id) {
            Holder::Settled => self.tally.note_done(),
            Holder::CutOff(crashes @ CRASHES_TO_RUN_ALONE..) => self.suspects.push((crashes, id)),
            Holder::CutOff(_) => _ = self.queue.store().retry(id)?,
            Holder::Gone => {
                job.key.iter().try_for_each(|key| self.queue.forget_key(key.text()).map(drop))?;
                let successor =
                    self.queue.backend().commit(std::slice::from_ref(job), &[], Wait::Forever)?[0].id();
                self.earlier.note(successor);
                self.replaced.insert(id, successor);
                return Ok(successor);
            }
        }
        Ok(id)
    }

    fn key_of(&mut self, input: &I, position: u64) -> Result<String> {
        let codec = self.queue.info.codec;
        let unencodable = |error: serde::de::value::Error| Error::Encode { codec, reason: error.to_string() };
        let key = self.identity.key_of(input).map_err(unencodable)?;
        if self.identity.is_doubtful || position < TESTED_INPUTS {
            // A copy has its hash tables in another order, as the next run's input will.
            let encoded = codec.encode_payload(input, self.queue.backend().size_limits().payload_bytes)?;
            let copy: I = encoded.encoding.decode(JobId(0), &encoded.bytes)?;
            if self.identity.key_of(&copy).map_err(unencodable)? != key {
                return Err(Error::invalid(format!(
                    "the input at position {position} is serialized otherwise each time, so a later run could not recognise it; \
                     give its collections a fixed order, as with BTreeMap, or map over ids and look the values up"
                )));
            }
        }
        Ok(key)
    }
}
