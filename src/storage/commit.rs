//! The only way to change the trees.

use super::body::{Body, BodyRef, MAX_INLINE_BYTES, Part};
use super::data::run_cache::OnMiss;
use super::entry::{Destination, Key, Size, Space, TreeId, Value};
use super::fetch::Fetched;
use super::head::{Head, HeadRef, MAX_HEAD_BYTES};
use super::journal::op::{MAX_ROW, Op};
use super::runs::trees::Trees;
use super::space::admission::{Purpose, SLACK_BYTES};
use super::state::Storage;
use super::stored::{EntryView, Form, Stored};
use crate::model::{Error, Result, SharedBytes};

/// Bulk work ends its commit at this size.
const SLICE_BYTES: usize = 24 << 10;

/// What a commit expects to need.
#[derive(Clone, Copy)]
pub(crate) struct Reservation {
    /// `None` for a commit that expects to stay empty.
    space: Option<(usize, Purpose)>,
    ids: u64,
}

impl Reservation {
    /// For a commit that will probably change nothing, and [makes room](Commit::make_room) if it does.
    pub const NONE: Self = Self { space: None, ids: 0 };
    /// For one slice of moves and removals.
    pub const FOR_MOVES: Self = Self::to_drain(0);

    /// For work on what is stored. On a full disk it is paid for from the reserve.
    pub const fn to_drain(bytes: usize) -> Self {
        Self { space: Some((bytes, Purpose::Drain)), ids: 0 }
    }

    /// For new data, which a full disk refuses.
    pub const fn to_grow(bytes: usize) -> Self {
        Self { space: Some((bytes, Purpose::Grow)), ids: 0 }
    }

    pub const fn with_ids(self, ids: usize) -> Self {
        Self { ids: ids as u64, ..self }
    }
}

/// Changes that reach the journal as one frame, or not at all.
///
/// Each change shows in the trees at once, so that later ones can build on it, and none is ever
/// rolled back. So a commit that has changed something and is then dropped, by an error or a
/// panic, halts the store; a reopen finds it absent. So all that can fail comes before the first
/// change: a full disk is met before [`begin`](Self::begin), and later reads go through
/// [`try_read`](Self::try_read).
#[must_use]
pub(crate) struct Commit<'a> {
    storage: &'a mut Storage,
    /// Entries that have left their trees, and whose fate is not in the frame yet.
    detached: usize,
    fetched: &'a Fetched,
    /// It needs a read that must wait for the next commit.
    must_end: bool,
}

/// An entry that has left its tree, and must now be [attached](Commit::attach) or
/// [discarded](Commit::discard).
#[must_use]
pub(crate) struct Detached {
    tree: TreeId,
    key: Key,
    value: Value,
}

impl Detached {
    #[inline]
    pub fn value(&self) -> &Value {
        &self.value
    }
}

impl Storage {
    /// Whether a commit could begin without a system call.
    #[inline(always)]
    pub fn has_at_hand(&self, reservation: Reservation) -> bool {
        let bytes = reservation.space.map_or(0, |(bytes, _)| self.frame.len() + bytes) as u64 + SLACK_BYTES;
        let has_space =
            reservation.space.is_none() || self.journal.capacity_for(bytes) <= self.journal.capacity();
        let is_within_cap =
            !matches!(reservation.space, Some((bytes, Purpose::Grow)) if !self.trees.may_grow(bytes));
        has_space
            && is_within_cap
            && self.ids.has_available(reservation.ids)
            && !self.admission.is_short_of_room()
    }

    #[inline(always)]
    fn make_room(&mut self, reservation: Reservation) -> Result<()> {
        if self.has_at_hand(reservation) { Ok(()) } else { self.get_room(reservation) }
    }

    /// For a commit that does not have it [at hand](Self::has_at_hand).
    #[cold]
    pub fn get_room(&mut self, reservation: Reservation) -> Result<()> {
        if let Some((bytes, purpose)) = reservation.space {
            if purpose == Purpose::Grow {
                self.trees.check_growth(bytes)?;
            }
            let bytes = (self.frame.len() + bytes) as u64 + SLACK_BYTES;
            self.admission.make_room(&mut self.journal, bytes, purpose)?;
        }
        self.ids.make_available(reservation.ids)
    }

    #[inline(never)]
    fn append_frame(&mut self) -> Result<()> {
        let bytes = self.frame.len() as u64;
        if bytes > u32::MAX.into() || self.journal.capacity_for(bytes) > self.journal.capacity() {
            self.get_room_for_frame()?;
        }
        if let Err(error) = self.journal.append(&mut self.frame) {
            return Err(self.health.halt(error));
        }
        self.frame.reset();
        self.commits += 1;
        let need = self.checkpoint_need();
        if need > self.known_need {
            self.known_need = need;
            self.work_wanted.notify_one();
        }
        Ok(())
    }

    /// For a commit that has outgrown what it announced.
    #[cold]
    fn get_room_for_frame(&mut self) -> Result<()> {
        Error::check_size("commit", self.frame.len(), u32::MAX as usize, "use smaller batches")
            .and_then(|()| {
                self.admission.make_room(&mut self.journal, self.frame.len() as u64, Purpose::Drain)
            })
            .map_err(|error| self.health.halt(error))
    }
}

impl<'a> Commit<'a> {
    /// The caller has [made room](Storage::get_room).
    #[inline(always)]
    pub fn begin(storage: &'a mut Storage, fetched: &'a Fetched) -> Self {
        Self { storage, detached: 0, fetched, must_end: false }
    }

    /// For a commit that learns on the way that it needs more. A failure changes nothing.
    #[inline]
    pub fn make_room(&mut self, reservation: Reservation) -> Result<()> {
        self.storage.make_room(reservation)
    }

    #[inline]
    pub fn trees(&self) -> &Trees {
        &self.storage.trees
    }

    /// For reads before the first change, and for those that [`try_read`](Self::try_read) has prepared.
    #[inline(always)]
    pub fn reader(&mut self) -> &mut Trees {
        let on_miss = if self.has_changes() && self.storage.on_miss == OnMiss::Defer {
            OnMiss::Unforeseen
        } else {
            self.storage.on_miss
        };
        self.storage.trees.cache.on_miss = on_miss;
        &mut self.storage.trees
    }

    /// A read at any point. If it fails after the first change, it gives `None` and the commit
    /// [is full](Self::is_full): the next one then meets the failure before it has changed anything.
    #[inline]
    pub fn try_read<T>(&mut self, read: impl FnOnce(&mut Trees) -> Result<T>) -> Result<Option<T>> {
        match read(self.storage.reader()) {
            Ok(value) => Ok(Some(value)),
            Err(_) if self.has_changes() => {
                self.must_end = true;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether a [`try_read`](Self::try_read) has given `None`.
    #[inline]
    pub fn must_end(&self) -> bool {
        self.must_end
    }

    /// For bulk work whose slice is over, however few bytes that took.
    pub fn end_soon(&mut self) {
        self.must_end = true;
    }

    /// Fails with [`Error::WouldBlock`] until each of the payloads that is large is written as a
    /// blob. One that is stored without this goes through the journal.
    pub fn require_blobs<'p>(&mut self, payloads: impl Iterator<Item = &'p SharedBytes>) -> Result<()> {
        let Storage { unwritten_blobs, admission, journal, trees, .. } = self.storage;
        let is_unwritten =
            |bytes: &&SharedBytes| bytes.len() > MAX_INLINE_BYTES && self.fetched.blob_of(bytes).is_none();
        unwritten_blobs.extend(payloads.filter(is_unwritten).cloned());
        if unwritten_blobs.is_empty() {
            Ok(())
        } else {
            trees.check_growth(unwritten_blobs.iter().map(|blob| blob.len()).sum())?;
            admission.admit_blob(journal).and(Err(Error::WouldBlock))
        }
    }

    #[inline]
    fn blob_body(&mut self, bytes: &[u8]) -> Option<Body> {
        if bytes.len() > MAX_INLINE_BYTES { self.written_blob(bytes) } else { None }
    }

    #[inline(never)]
    fn written_blob(&mut self, bytes: &[u8]) -> Option<Body> {
        let blob = self.fetched.blob_of(bytes)?;
        let pins = &mut self.storage.journal_pins;
        if pins.last().is_none_or(|last| last.number() != blob.file.number()) {
            pins.push(blob.file.clone());
        }
        Some(Body::from_parts([Part::Blob(blob.extent)]))
    }

    /// Its size so far.
    pub fn len_bytes(&self) -> usize {
        self.storage.frame.len()
    }

    /// Whether bulk work should end this commit now, and let other threads have the mutex.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.must_end
            || self.len_bytes() >= SLICE_BYTES
            || self.storage.is_far_ahead() && !self.storage.frame.is_empty()
    }

    /// Whether the store is living off its reserve, and so should write no more than it must.
    #[inline]
    pub fn is_short_of_room(&self) -> bool {
        self.storage.admission.is_short_of_room()
    }

    /// One of the ids that the commit's [`Reservation`] asked for.
    #[inline]
    pub fn take_id(&mut self) -> u64 {
        self.storage.ids.take()
    }

    /// No id from here on has been handed out.
    pub fn next_id(&self) -> u64 {
        self.storage.next_id()
    }

    /// Adds an entry whose key is not in the tree.
    pub fn put(&mut self, tree: TreeId, key: Key, head: &[u8], body: &[u8]) {
        assert!(head.len() <= MAX_HEAD_BYTES, "recovery would refuse so long a head");
        self.put_inlined(tree, key, HeadRef::Slice(head), body);
    }

    /// [`put`](Self::put), for the one caller that every job passes. The limits on its fields keep a record short.
    #[inline(always)]
    pub fn put_job(&mut self, tree: TreeId, key: Key, head: &Head, body: &[u8]) {
        self.put_inlined(tree, key, head.as_ref(), body);
    }

    #[inline(always)]
    fn put_inlined(&mut self, tree: TreeId, key: Key, head: HeadRef, body: &[u8]) {
        debug_assert!(head.len() <= MAX_HEAD_BYTES);
        let blob = self.blob_body(body);
        let body = blob.as_ref().map_or(BodyRef::inline(body), Body::as_ref);
        let Storage { trees, frame, journal, arena, .. } = self.storage;
        let bytes = arena.copy(frame.push_put(tree, key, head, body));
        let size = Size::of(head.len() + body.inline_bytes(), body.blob_bytes());
        trees.put(
            tree,
            key,
            Stored::from_bytes(bytes, Form::new(head.len(), body.has_parts)),
            size,
            journal.position().offset,
        );
    }

    /// Moves a *row*: the entry at `first`, and those whose keys follow it by adding 1 to the id. However long the
    /// row is, the journal gets one short change. Without a destination the entries are removed.
    ///
    /// It shows each entry to `accept` before it moves it, and stops at one that is refused or after `max`. It may also
    /// stop where the entries lie apart in memory. Returns how many it has moved. If it needs the disk after the commit's
    /// first change, it moves none, and the commit [must end](Self::must_end).
    #[inline(always)]
    pub fn move_row(
        &mut self,
        from: TreeId,
        first: Key,
        max: usize,
        to: Option<Destination>,
        accept: impl FnMut(Key, &EntryView) -> bool,
    ) -> Result<usize> {
        let len = match self.storage.reader().move_row(from, first, max.min(MAX_ROW), to, accept) {
            Ok(len) => len,
            Err(error) => return self.end_or_fail(error).map(|()| 0),
        };
        if len > 0 {
            self.storage.frame.push_row(from, first, len, to);
        }
        Ok(len)
    }

    #[cold]
    fn end_or_fail(&mut self, error: Error) -> Result<()> {
        if !(self.has_changes() && matches!(error, Error::WouldBlock)) {
            return Err(error);
        }
        self.must_end = true;
        Ok(())
    }

    /// Takes out an entry that must be there.
    pub fn detach(&mut self, tree: TreeId, key: Key) -> Result<Detached> {
        let value = self.reader().remove(tree, key)?;
        self.detached += 1;
        Ok(Detached { tree, key, value })
    }

    /// Gives the entry a new place and head, and adds `tail` to its body.
    pub fn attach(&mut self, entry: Detached, to: TreeId, key: Key, head: Head, tail: Option<&SharedBytes>) {
        assert!(head.len() <= MAX_HEAD_BYTES, "recovery would refuse so long a head");
        let blob = tail.and_then(|tail| self.blob_body(tail));
        let tail =
            blob.as_ref().map_or(tail.map_or(BodyRef::EMPTY, |tail| BodyRef::inline(tail)), Body::as_ref);
        let Storage { trees, frame, .. } = self.storage;
        frame.push(Op::Move { from: entry.tree, from_key: entry.key, to, key, head: &head, tail });
        trees.insert(to, key, Stored::new(&head, entry.value.body.join(tail).as_ref()));
        self.detached -= 1;
    }

    pub fn discard(&mut self, entry: Detached) {
        self.storage.frame.push_row(entry.tree, entry.key, 1, None);
        self.storage.trees.discard(&entry.value);
        self.detached -= 1;
    }

    pub fn remove(&mut self, tree: TreeId, key: Key) -> Result<()> {
        self.detach(tree, key).map(|entry| self.discard(entry))
    }

    /// Empties a tree without reading it.
    pub fn clear(&mut self, tree: TreeId) {
        self.storage.frame.push(Op::Clear { tree });
        self.storage.trees.clear(tree);
    }

    pub fn drop_space(&mut self, space: Space) {
        self.storage.frame.push(Op::DropSpace { space });
        self.storage.trees.drop_space(space);
    }

    #[inline(always)]
    pub fn count(&mut self, space: Space, counter: u8, amount: i64) {
        self.storage.frame.push(Op::Count { space, counter, amount });
        self.storage.trees.count(space, counter, amount);
    }

    /// Appends the changes to the journal, if there are any. An error has halted the store.
    #[inline(always)]
    pub fn finish(self) -> Result<()> {
        assert_eq!(self.detached, 0, "a detached entry was neither attached nor discarded");
        if self.storage.frame.is_empty() { Ok(()) } else { self.storage.append_frame() }
    }

    /// Gives up because of `error`, and returns the error for the caller. That is the halted
    /// store's, if anything was changed.
    #[cold]
    pub fn abort(self, error: Error) -> Error {
        if self.has_changes() { self.storage.health.halt(error) } else { error }
    }

    #[inline]
    pub fn has_changes(&self) -> bool {
        self.detached > 0 || !self.storage.frame.is_empty()
    }
}

impl Drop for Commit<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.has_changes() {
            halt_after_panic(self.storage);
        }
    }
}

/// After an `abort` this changes nothing, since the first cause stays.
#[cold]
fn halt_after_panic(storage: &mut Storage) {
    let cause = std::io::Error::other("a panic interrupted a commit");
    storage.health.halt(Error::io("change", storage.trees.root(), cause));
}
