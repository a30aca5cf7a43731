//! Pushing a call's inputs, on the caller's thread.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::earlier::{CRASHES_TO_RUN_ALONE, Earlier, Holder};
use super::identity::Identity;
use super::order::OrderWriter;
use super::progress::Tally;
use crate::model::{Error, Hold, JobId, JobOptions, Pushed, Result};
use crate::queue::handle::PersistentQueue;

/// So many inputs are tested for a stable key even if nothing casts doubt on it.
const TESTED_INPUTS: u64 = 16;

pub(super) struct Feeder<'a, I> {
    queue: &'a PersistentQueue<I>,
    tally: &'a Tally,
    earlier: Earlier,
    identity: Identity,
    pub order: OrderWriter,
    /// The jobs that must run alone, each after its number of crashes.
    pub suspects: Vec<(usize, JobId)>,
}

impl<'a, I: Serialize + DeserializeOwned> Feeder<'a, I> {
    pub fn new(queue: &'a PersistentQueue<I>, tally: &'a Tally) -> Result<Self> {
        let (earlier, order) = (Earlier::sort_out(queue)?, OrderWriter::new(queue.store().path()));
        Ok(Self { queue, tally, earlier, identity: Identity::default(), order, suspects: Vec::new() })
    }

    pub fn add(&mut self, input: &I) -> Result<()> {
        let key = self.key_of(input)?;
        self.tally.note_read(self.order.len + 1);
        let id = loop {
            let id = match self.queue.push_unique(&key, input, JobOptions::new().hold_key(Hold::Forever))? {
                Pushed::Duplicate(id) => id,
                pushed => {
                    self.earlier.note(pushed.id());
                    break pushed.id();
                }
            };
            match self.earlier.take(id) {
                Holder::Settled => self.tally.note_done(),
                Holder::CutOff(crashes @ CRASHES_TO_RUN_ALONE..) => self.suspects.push((crashes, id)),
                Holder::CutOff(_) => _ = self.queue.store().retry(id)?,
                Holder::Gone => {
                    self.queue.forget_key(&key)?;
                    continue;
                }
            }
            break id;
        };
        self.order.push(id)
    }

    fn key_of(&mut self, input: &I) -> Result<String> {
        let (codec, position) = (self.queue.info.codec, self.order.len);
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
