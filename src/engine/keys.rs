//! Unique keys. A key is stored whole, under its hash and its job's id, so two keys with one hash
//! are never taken for each other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

use super::edit::{Edit, Moving};
use super::trees::Kind;
use super::{Engine, QueueId};
use crate::Result;
use crate::job::{Hold, JobId, KeyLink, check_key};
use crate::storage::{Forest, Head, Key};
use crate::time::Timestamp;
use crate::wire::{Reader, Writer};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct UniqueKey {
    hash: i64,
    text: Box<str>,
}

impl UniqueKey {
    pub fn new(text: &str) -> Result<Self> {
        check_key(text)?;
        // Unkeyed, so that an export lists keys in the same order from any store.
        Ok(Self { hash: SipHasher13::new().hash(text.as_bytes()) as i64, text: text.into() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn hash(&self) -> i64 {
        self.hash
    }
}

/// A [`Hold`] once the push has fixed its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeyHold {
    Unfinished,
    Forever,
    Until(Timestamp),
}

impl KeyHold {
    fn encode(self, key: &str) -> Head {
        let mut head = Head::with_capacity(key.len() + 9);
        match self {
            Self::Unfinished => head.u8(0),
            Self::Forever => head.u8(1),
            Self::Until(expiry) => {
                head.u8(2);
                head.i64(expiry.0);
            }
        }
        head.bytes(key.as_bytes());
        head
    }

    /// The hold and the key's bytes.
    fn split(head: &[u8]) -> Option<(Self, &[u8])> {
        let mut input = Reader::new(head);
        let hold = match input.u8()? {
            0 => Self::Unfinished,
            1 => Self::Forever,
            2 => Self::Until(Timestamp(input.i64()?)),
            _ => return None,
        };
        Some((hold, input.rest()))
    }

    pub(super) fn parse(head: &[u8]) -> Option<(Self, &str)> {
        let (hold, key) = Self::split(head)?;
        Some((hold, str::from_utf8(key).ok()?))
    }

    pub(super) fn decode<'h>(forest: &Forest, head: &'h [u8]) -> Result<(Self, &'h str)> {
        Self::parse(head).ok_or_else(|| forest.corrupt("a unique key makes no sense"))
    }
}

impl Engine {
    /// The job that took the key, if it is still taken.
    pub fn key_holder(&self, queue: QueueId, key: &UniqueKey) -> Result<Option<JobId>> {
        self.edit(queue, |edit| edit.key_holder(key))
    }

    /// Frees the key. Returns whether it was taken.
    pub fn forget_key(&self, queue: QueueId, key: &UniqueKey) -> Result<bool> {
        self.edit(queue, |edit| {
            let was_taken = edit.key_holder(key)?.is_some();
            edit.reserve_for_moves()?;
            edit.remove_key(key)?;
            Ok(was_taken)
        })
    }
}

impl Edit<'_> {
    pub fn key_holder(&mut self, key: &UniqueKey) -> Result<Option<JobId>> {
        let is_taken = |hold| !matches!(hold, KeyHold::Until(expiry) if expiry <= self.now.wall());
        Ok(self.find_key(key)?.filter(|(_, hold)| is_taken(*hold)).map(|(place, _)| JobId(place.id)))
    }

    /// The key's entry, even if it has expired.
    pub fn find_key(&mut self, key: &UniqueKey) -> Result<Option<(Key, KeyHold)>> {
        let tree = self.tree(Kind::Keys);
        let is_same = |head: &[u8]| KeyHold::split(head).is_some_and(|(_, text)| text == key.text.as_bytes());
        let found = self.storage.reader().find_hash(tree, key.hash, is_same)?;
        Ok(found.and_then(|(place, value)| Some((place, KeyHold::split(&value.head)?.0))))
    }

    /// Takes a free key for a job. Returns what the job's record needs to release it.
    pub fn take_key(&mut self, key: &UniqueKey, id: JobId, hold: Hold) -> Result<Option<KeyLink>> {
        // An expired entry may not have been cleaned up yet.
        if self.first(Kind::KeyExpiries).is_some_and(|first| Timestamp(first.rank) <= self.now.wall()) {
            self.remove_key(key)?;
        }
        let hold = match hold {
            Hold::Unfinished => KeyHold::Unfinished,
            Hold::Forever => KeyHold::Forever,
            Hold::For(duration) => KeyHold::Until(self.now.wall().plus(duration)),
        };
        self.store_key(key, id, hold);
        Ok((hold == KeyHold::Unfinished).then_some(KeyLink::Held(key.hash)))
    }

    pub fn store_key(&mut self, key: &UniqueKey, id: JobId, hold: KeyHold) {
        self.storage.put(
            self.tree(Kind::Keys),
            Key::ranked(key.hash, id.0),
            hold.encode(&key.text),
            Arc::default(),
        );
        if let KeyHold::Until(expiry) = hold {
            let head = Head::from_slice(&key.hash.to_le_bytes());
            self.storage.put(self.tree(Kind::KeyExpiries), Key::ranked(expiry.0, id.0), head, Arc::default());
            self.queue.may_have_chores = true;
        }
    }

    fn remove_key(&mut self, key: &UniqueKey) -> Result<()> {
        let Some((place, hold)) = self.find_key(key)? else { return Ok(()) };
        if let KeyHold::Until(expiry) = hold {
            self.storage.remove(self.tree(Kind::KeyExpiries), Key::ranked(expiry.0, place.id))?;
        }
        self.storage.remove(self.tree(Kind::Keys), place)
    }

    /// Frees the key that an unfinished job holds. With `remember`, the record keeps its text.
    #[inline]
    pub fn release_key(&mut self, job: &mut Moving, remember: bool) -> Result<()> {
        let Some(KeyLink::Held(hash)) = job.record.details.key else { return Ok(()) };
        job.record.details.key = None;
        let (tree, place) = (self.tree(Kind::Keys), Key::ranked(hash, job.id.0));
        // It is gone if it was forgotten.
        if let Some(value) = self.storage.reader().get(tree, place)?
            && let (KeyHold::Unfinished, text) = KeyHold::decode(self.storage.forest(), &value.head)?
        {
            job.record.details.key = remember.then(|| KeyLink::Released(text.into()));
            self.storage.remove(tree, place)?;
        }
        Ok(())
    }

    /// Gives a job that is retried its key back, unless another has taken it since.
    pub fn retake_key(&mut self, job: &mut Moving) -> Result<()> {
        if let Some(KeyLink::Released(text)) = job.record.details.key.take() {
            let key = UniqueKey::new(&text)?;
            if self.key_holder(&key)?.is_none() {
                job.record.details.key = self.take_key(&key, job.id, Hold::Unfinished)?;
            }
        }
        Ok(())
    }

    /// Removes one key whose time is over. Returns whether there was one.
    pub fn remove_expired_key(&mut self) -> Result<bool> {
        let Some(first) = self.first(Kind::KeyExpiries).filter(|key| Timestamp(key.rank) <= self.now.wall())
        else {
            return Ok(false);
        };
        let entry = self.storage.lift(self.tree(Kind::KeyExpiries), first)?;
        let hash = Reader::new(&entry.value.head)
            .i64()
            .ok_or_else(|| self.storage.forest().corrupt("a key's expiry makes no sense"))?;
        self.storage.discard(entry);
        self.storage.remove(self.tree(Kind::Keys), Key::ranked(hash, first.id)).map(|()| true)
    }
}
