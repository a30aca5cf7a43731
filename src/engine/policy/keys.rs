//! Unique keys. A key is stored whole, under its hash and its job's id, so two keys with one hash
//! are never taken for each other.

use smallvec::SmallVec;

use crate::engine::state::layout::TreeKind;
use crate::engine::state::record_layout::record_at;
use crate::model::{
    Error, Hint, Hold, JobId, KeyEntry, KeyHold, KeyLink, Now, QueueId, Reader, Record, Result, Timestamp,
    UniqueKey, Writer,
};
use crate::storage::{Commit, Head, Key, TreeId, Trees};

// Bits in the byte of the hold, for the parts of a hint that follow it.
const HAS_SCORE: u8 = 0x80;
const HAS_DUE: u8 = 0x40;

/// The key's entry, if it is still taken. If not, this has read all that taking it needs.
#[inline]
pub(crate) fn taken(
    trees: &mut Trees,
    queue: QueueId,
    key: &UniqueKey,
    now: &Now,
) -> Result<Option<KeyEntry>> {
    match find(trees, queue, key)? {
        Some(KeyEntry { job, hold: KeyHold::Until(expiry), .. }) if expiry <= now.wall() => {
            trees.prefetch(queue.tree(TreeKind::KeyExpiries), Key::ranked(expiry.0, job.0)).map(|()| None)
        }
        found => Ok(found),
    }
}

/// The job that has [taken] it.
pub(crate) fn holder(trees: &mut Trees, queue: QueueId, key: &UniqueKey, now: &Now) -> Result<Option<JobId>> {
    Ok(taken(trees, queue, key, now)?.map(|entry| entry.job))
}

/// The job that is waiting to take over from this one, with its record.
pub(crate) fn successor(
    trees: &mut Trees,
    queue: QueueId,
    id: JobId,
    record: &Record,
) -> Result<Option<(JobId, Record)>> {
    let Some(next) = record.details.successor else { return Ok(None) };
    let waiting = record_at(trees, queue.tree(TreeKind::Waiting), Key::by_id(next.0))?;
    Ok(waiting.filter(|its| its.details.follows == Some(id)).map(|its| (next, its)))
}

/// The key that a job which holds none remembers.
pub(crate) fn remembered(record: &Record) -> Result<Option<UniqueKey>> {
    let Some(KeyLink::Released(text)) = &record.details.key else { return Ok(None) };
    UniqueKey::new(text).map(Some)
}

/// Reads what [`KeysEdit::remove`] needs.
pub(crate) fn prefetch_removal(trees: &mut Trees, queue: QueueId, key: &UniqueKey) -> Result<()> {
    let Some(KeyEntry { job, hold: KeyHold::Until(expiry), .. }) = find(trees, queue, key)? else {
        return Ok(());
    };
    trees.prefetch(queue.tree(TreeKind::KeyExpiries), Key::ranked(expiry.0, job.0))
}

/// Reads what [`KeysEdit::refresh_hint`] needs.
pub(crate) fn prefetch_hint(trees: &mut Trees, queue: QueueId, id: JobId, record: &Record) -> Result<()> {
    place_of_key(id, record).map_or(Ok(()), |place| trees.prefetch(queue.tree(TreeKind::Keys), place))
}

fn place_of_key(id: JobId, record: &Record) -> Option<Key> {
    let held = if let Some(KeyLink::Held(hash)) = record.details.key { Some(hash) } else { None };
    Some(Key::ranked(held.or(record.details.hinted_key)?, id.0))
}

/// Whether another job has taken the key that this failed or cancelled one had.
pub(crate) fn is_lost(trees: &mut Trees, queue: QueueId, record: &Record, now: &Now) -> Result<bool> {
    remembered(record)?.map_or(Ok(false), |key| Ok(holder(trees, queue, &key, now)?.is_some()))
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

/// The key's entry, even if that has expired.
pub(crate) fn find(trees: &mut Trees, queue: QueueId, key: &UniqueKey) -> Result<Option<KeyEntry>> {
    trees.find_hash(queue.tree(TreeKind::Keys), key.hash(), |place, head| {
        split_head(place, head).filter(|(_, text)| *text == key.text().as_bytes()).map(|(entry, _)| entry)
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
    /// Takes a free key for a job. With `is_hinted`, an update will find the job quickly.
    #[inline]
    pub fn take(
        &mut self,
        key: &UniqueKey,
        id: JobId,
        record: &mut Record,
        hold: Hold,
        is_hinted: bool,
    ) -> Result<()> {
        // The key may be free only because it has expired, and still have its entry.
        if self.has_expired_key() {
            self.remove(key)?;
        }
        let hold = match hold {
            Hold::Unfinished | Hold::UntilStarted => KeyHold::Unfinished,
            Hold::Forever => KeyHold::Forever,
            Hold::For(duration) => KeyHold::Until(self.now.wall().plus(duration)),
        };
        self.give(key, KeyEntry { job: id, hold, hint: is_hinted.then(|| Hint::of(record)) }, record);
        Ok(())
    }

    /// Like [`store`](Self::store), and ties the record of the entry's job to it.
    #[inline]
    pub fn give(&mut self, key: &UniqueKey, entry: KeyEntry, record: &mut Record) {
        self.store(key, entry);
        if entry.hold == KeyHold::Unfinished {
            record.details.key = Some(KeyLink::Held(key.hash()));
        } else if entry.hint.is_some() {
            record.details.hinted_key = Some(key.hash());
        }
    }

    /// The key must have no entry.
    pub fn store(&mut self, key: &UniqueKey, entry: KeyEntry) {
        let (keys, expiries) = self.trees();
        self.put(keys, Key::ranked(key.hash(), entry.job.0), entry, key.text().as_bytes());
        if let KeyHold::Until(expiry) = entry.hold {
            let head = Head::from_slice(&key.hash().to_le_bytes());
            self.commit.put(expiries, Key::ranked(expiry.0, entry.job.0), &head, &[]);
        }
    }

    #[inline]
    fn put(&mut self, tree: TreeId, place: Key, entry: KeyEntry, text: &[u8]) {
        let mut head = SmallVec::new();
        write_head(&mut head, entry, text);
        self.commit.put(tree, place, &head, &[]);
    }

    pub fn remove(&mut self, key: &UniqueKey) -> Result<()> {
        let Some(KeyEntry { job, hold, .. }) = find(self.commit.reader(), self.queue, key)? else {
            return Ok(());
        };
        let (keys, expiries) = self.trees();
        if let KeyHold::Until(expiry) = hold {
            self.commit.remove(expiries, Key::ranked(expiry.0, job.0))?;
        }
        self.commit.remove(keys, Key::ranked(key.hash(), job.0))
    }

    /// For a job that has `key`, and has just been replaced. With `None`, it has got a successor, whose score counts now.
    pub fn set_hint(&mut self, key: &UniqueKey, id: JobId, hint: Option<Hint>) -> Result<()> {
        self.change_hint(Key::ranked(key.hash(), id.0), |_| hint)
    }

    /// For a job whose score or due time has changed in any other way.
    pub fn refresh_hint(&mut self, id: JobId, record: &Record) -> Result<()> {
        place_of_key(id, record)
            .map_or(Ok(()), |place| self.change_hint(place, |old| old.map(|_| Hint::of(record))))
    }

    fn change_hint(&mut self, place: Key, change: impl FnOnce(Option<Hint>) -> Option<Hint>) -> Result<()> {
        let tree = self.queue.tree(TreeKind::Keys);
        let Some(head) = self.commit.reader().head(tree, place)? else { return Ok(()) };
        let (entry, text) =
            split_head(place, &head).ok_or_else(|| self.corrupt("a unique key makes no sense"))?;
        let hint = change(entry.hint);
        if hint != entry.hint {
            self.commit.remove(tree, place)?;
            self.put(tree, place, KeyEntry { hint, ..entry }, text);
        }
        Ok(())
    }

    /// Frees the key that an unfinished job holds. With `remember`, the record keeps its text.
    #[inline]
    pub fn release(&mut self, id: JobId, record: &mut Record, remember: bool) -> Result<()> {
        let Some(KeyLink::Held(hash)) = record.details.key else { return Ok(()) };
        record.details.key = None;
        let (tree, place) = (self.queue.tree(TreeKind::Keys), Key::ranked(hash, id.0));
        // The program may have freed the key already, with `forget_key`.
        let Some(value) = self.commit.reader().get(tree, place)? else { return Ok(()) };
        let parsed = parse_head(place, &value.head);
        if let (KeyEntry { hold: KeyHold::Unfinished, .. }, text) =
            parsed.ok_or_else(|| self.corrupt("a unique key makes no sense"))?
        {
            record.details.key = remember.then(|| KeyLink::Released(text.into()));
            self.commit.remove(tree, place)?;
        }
        Ok(())
    }

    /// Gives a job that is retried its key back. The caller has seen that it is not [lost](is_lost).
    pub fn retake(&mut self, id: JobId, record: &mut Record) -> Result<()> {
        remembered(record)?.map_or(Ok(()), |key| self.take(&key, id, record, Hold::Unfinished, false))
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

#[inline]
fn write_head(head: &mut SmallVec<[u8; 256]>, KeyEntry { hold, hint, .. }: KeyEntry, key: &[u8]) {
    match hold {
        KeyHold::Unfinished => head.push(0),
        KeyHold::Forever => head.push(1),
        KeyHold::Until(expiry) => {
            head.push(2);
            head.i64(expiry.0);
        }
    }
    if let Some(Hint { score, due }) = hint {
        head[0] |= HAS_SCORE | due.map_or(0, |_| HAS_DUE);
        head.i64(score);
        due.into_iter().for_each(|due| head.i64(due.0));
    }
    head.bytes(key);
}

/// The entry and the key's bytes.
#[inline]
fn split_head(place: Key, head: &[u8]) -> Option<(KeyEntry, &[u8])> {
    let mut input = Reader::new(head);
    let bits = input.u8()?;
    let hold = match bits & !(HAS_SCORE | HAS_DUE) {
        0 => KeyHold::Unfinished,
        1 => KeyHold::Forever,
        2 => KeyHold::Until(Timestamp(input.i64()?)),
        _ => return None,
    };
    let mut field = |bit| if bits & bit == 0 { Some(None) } else { input.i64().map(Some) };
    let (score, due) = (field(HAS_SCORE)?, field(HAS_DUE)?.map(Timestamp));
    let hint = score.map(|score| Hint { score, due });
    Some((KeyEntry { job: JobId(place.id), hold, hint }, input.rest()))
}

/// What the tree of keys has at `place`, with the key.
pub(crate) fn parse_head(place: Key, head: &[u8]) -> Option<(KeyEntry, &str)> {
    let (entry, key) = split_head(place, head)?;
    Some((entry, str::from_utf8(key).ok()?))
}
