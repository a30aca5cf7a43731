//! Unique keys. A key is stored whole, under its hash and its job's id, so two keys with one hash
//! are never taken for each other.

use smallvec::SmallVec;

use crate::engine::state::layout::TreeKind;
use crate::model::{
    Error, Hold, JobId, KeyHold, KeyLink, Now, QueueId, Reader, Record, Result, Timestamp, UniqueKey, Writer,
};
use crate::storage::{Commit, Head, Key, TreeId, Trees};

/// The job that took the key, if it is still taken. If not, this has read all that taking it needs.
pub(crate) fn holder(trees: &mut Trees, queue: QueueId, key: &UniqueKey, now: &Now) -> Result<Option<JobId>> {
    match find(trees, queue, key)? {
        Some((id, KeyHold::Until(expiry))) if expiry <= now.wall() => {
            trees.prefetch(queue.tree(TreeKind::KeyExpiries), Key::ranked(expiry.0, id.0)).map(|()| None)
        }
        found => Ok(found.map(|(id, _)| id)),
    }
}

/// Whether another job has taken the key that this failed or cancelled one had.
pub(crate) fn is_lost(trees: &mut Trees, queue: QueueId, record: &Record, now: &Now) -> Result<bool> {
    let Some(KeyLink::Released(text)) = &record.details.key else { return Ok(false) };
    Ok(holder(trees, queue, &UniqueKey::new(text)?, now)?.is_some())
}

/// Reads what releasing the job's key needs, or taking it again.
pub(crate) fn prefetch_link(
    trees: &mut Trees,
    queue: QueueId,
    id: JobId,
    record: &Record,
    now: &Now,
) -> Result<()> {
    match &record.details.key {
        Some(KeyLink::Held(hash)) => trees.prefetch(queue.tree(TreeKind::Keys), Key::ranked(*hash, id.0)),
        Some(KeyLink::Released(text)) => holder(trees, queue, &UniqueKey::new(text)?, now).map(drop),
        None => Ok(()),
    }
}

/// The key's job and hold, even if that has expired.
pub(crate) fn find(trees: &mut Trees, queue: QueueId, key: &UniqueKey) -> Result<Option<(JobId, KeyHold)>> {
    trees.find_hash(queue.tree(TreeKind::Keys), key.hash(), |place, head| {
        split_head(head)
            .filter(|(_, text)| *text == key.text().as_bytes())
            .map(|(hold, _)| (JobId(place.id), hold))
    })
}

#[inline]
pub(crate) fn next_expiry(trees: &Trees, queue: QueueId) -> Option<Timestamp> {
    trees.first(queue.tree(TreeKind::KeyExpiries)).map(|key| Timestamp(key.rank))
}

/// One queue's unique keys, open for change.
pub(crate) struct KeysEdit<'a, 's> {
    pub commit: &'a mut Commit<'s>,
    pub queue: QueueId,
    pub now: &'a Now<'a>,
}

impl KeysEdit<'_, '_> {
    /// Takes a free key for a job. Returns what the job's record needs to release it.
    pub fn take(&mut self, key: &UniqueKey, id: JobId, hold: Hold) -> Result<Option<KeyLink>> {
        // The key may be free only because it has expired, and still have its entry.
        if self.has_expired_key() {
            self.remove(key)?;
        }
        let hold = match hold {
            Hold::Unfinished | Hold::UntilStarted => KeyHold::Unfinished,
            Hold::Forever => KeyHold::Forever,
            Hold::For(duration) => KeyHold::Until(self.now.wall().plus(duration)),
        };
        self.store(key, id, hold);
        Ok((hold == KeyHold::Unfinished).then_some(KeyLink::Held(key.hash())))
    }

    /// The key must have no entry.
    pub fn store(&mut self, key: &UniqueKey, id: JobId, hold: KeyHold) {
        let (keys, expiries) = self.trees();
        let mut head = SmallVec::new();
        write_head(&mut head, hold, key.text());
        self.commit.put(keys, Key::ranked(key.hash(), id.0), &head, &[]);
        if let KeyHold::Until(expiry) = hold {
            let head = Head::from_slice(&key.hash().to_le_bytes());
            self.commit.put(expiries, Key::ranked(expiry.0, id.0), &head, &[]);
        }
    }

    pub fn remove(&mut self, key: &UniqueKey) -> Result<()> {
        let Some((id, hold)) = find(self.commit.reader(), self.queue, key)? else { return Ok(()) };
        let (keys, expiries) = self.trees();
        if let KeyHold::Until(expiry) = hold {
            self.commit.remove(expiries, Key::ranked(expiry.0, id.0))?;
        }
        self.commit.remove(keys, Key::ranked(key.hash(), id.0))
    }

    /// Frees the key that an unfinished job holds. With `remember`, the record keeps its text.
    #[inline]
    pub fn release(&mut self, id: JobId, record: &mut Record, remember: bool) -> Result<()> {
        let Some(KeyLink::Held(hash)) = record.details.key else { return Ok(()) };
        record.details.key = None;
        let (tree, place) = (self.queue.tree(TreeKind::Keys), Key::ranked(hash, id.0));
        // The program may have freed the key already, with `forget_key`.
        let Some(value) = self.commit.reader().get(tree, place)? else { return Ok(()) };
        let parsed = parse_head(&value.head);
        if let (KeyHold::Unfinished, text) =
            parsed.ok_or_else(|| self.corrupt("a unique key makes no sense"))?
        {
            record.details.key = remember.then(|| KeyLink::Released(text.into()));
            self.commit.remove(tree, place)?;
        }
        Ok(())
    }

    /// Gives a job that is retried its key back. The caller has seen that it is not [lost](is_lost).
    pub fn retake(&mut self, id: JobId, record: &mut Record) -> Result<()> {
        if let Some(KeyLink::Released(text)) = record.details.key.take() {
            record.details.key = self.take(&UniqueKey::new(&text)?, id, Hold::Unfinished)?;
        }
        Ok(())
    }

    /// Removes one key whose time is over. Returns whether there was one.
    pub fn remove_one_expired(&mut self) -> Result<bool> {
        let (keys, expiries) = self.trees();
        let Some(first) = self.commit.trees().first(expiries).filter(|_| self.has_expired_key()) else {
            return Ok(false);
        };
        let read = |trees: &mut Trees| {
            let hash = trees.get(expiries, first)?.and_then(|value| Reader::new(&value.head).i64());
            let key =
                Key::ranked(hash.ok_or_else(|| trees.corrupt("a key's expiry makes no sense"))?, first.id);
            trees.prefetch(keys, key).map(|()| key)
        };
        let Some(key) = self.commit.try_read(read)? else { return Ok(false) };
        self.commit.remove(expiries, first)?;
        self.commit.remove(keys, key).map(|()| true)
    }

    fn has_expired_key(&self) -> bool {
        next_expiry(self.commit.trees(), self.queue).is_some_and(|expiry| expiry <= self.now.wall())
    }

    fn trees(&self) -> (TreeId, TreeId) {
        (self.queue.tree(TreeKind::Keys), self.queue.tree(TreeKind::KeyExpiries))
    }

    fn corrupt(&self, detail: &str) -> Error {
        self.commit.trees().corrupt(detail)
    }
}

fn write_head(head: &mut SmallVec<[u8; 256]>, hold: KeyHold, key: &str) {
    match hold {
        KeyHold::Unfinished => head.push(0),
        KeyHold::Forever => head.push(1),
        KeyHold::Until(expiry) => {
            head.push(2);
            head.i64(expiry.0);
        }
    }
    head.bytes(key.as_bytes());
}

/// The hold and the key's bytes.
fn split_head(head: &[u8]) -> Option<(KeyHold, &[u8])> {
    let mut input = Reader::new(head);
    let hold = match input.u8()? {
        0 => KeyHold::Unfinished,
        1 => KeyHold::Forever,
        2 => KeyHold::Until(Timestamp(input.i64()?)),
        _ => return None,
    };
    Some((hold, input.rest()))
}

/// The hold and the key of an entry in the tree of keys.
pub(crate) fn parse_head(head: &[u8]) -> Option<(KeyHold, &str)> {
    let (hold, key) = split_head(head)?;
    Some((hold, str::from_utf8(key).ok()?))
}
