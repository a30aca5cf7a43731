//! An entry as it lies in memory: bytes that never change, and a small fixed part that a stamp changes in place.
//!
//! The bytes are the head, the body's length and the body, just as a frame or a run has them. So an entry that leaves a run
//! goes on sharing its buffer, and no move in a row copies anything.

use std::num::NonZeroU32;
use std::ops::Range;

use super::body::{Body, BodyRef};
use super::entry::{EntryRef, Key, Size, Value};
use super::head::{Head, Stamp};
use crate::model::{SharedBuffer, SharedBytes};

/// The length that stands between a head and its body.
pub(super) const BODY_PREFIX_BYTES: usize = size_of::<u32>();
/// Enough for an attempt to begin and to end.
const MAX_STAMPS: usize = 2;

#[derive(Clone)]
pub(super) struct Stored {
    bytes: SharedBytes,
    form: Form,
    /// Set while it is just as this put of the current journal wrote it.
    pub put: Option<Put>,
}

/// Where the journal has an entry, so that a checkpoint need not write it again.
#[derive(Clone, Copy)]
pub(super) struct Put {
    /// The offset of its frame.
    pub frame: NonZeroU32,
    /// How many puts into its tree came before it.
    pub serial: u32,
}

/// How to read an entry's bytes, and the stamps that belong behind its head. Their fields stand apart, which saves padding.
#[derive(Clone, Copy)]
pub(super) struct Form {
    times: [i64; MAX_STAMPS],
    labels: [u16; MAX_STAMPS],
    /// How many of those are in use, at their ends.
    stamps: u8,
    has_parts: bool,
    head_len: u16,
}

impl Form {
    #[inline(always)]
    pub fn new(head_len: usize, has_parts: bool) -> Self {
        Self { times: [0; _], labels: [0; _], stamps: 0, has_parts, head_len: head_len as u16 }
    }
}

impl Stored {
    /// In a buffer of its own.
    pub fn new(head: &[u8], body: BodyRef) -> Self {
        let mut bytes = SharedBuffer::with_capacity(head.len() + BODY_PREFIX_BYTES + body.bytes.len());
        [head, &[0; BODY_PREFIX_BYTES], body.bytes].into_iter().for_each(|part| bytes.extend(part));
        Self::from_bytes(bytes.split(), Form::new(head.len(), body.has_parts))
    }

    #[inline(always)]
    pub fn from_bytes(bytes: SharedBytes, form: Form) -> Self {
        Self { bytes, form, put: None }
    }

    #[inline(always)]
    pub fn view(&self) -> EntryView<'_> {
        EntryView { buffer: &self.bytes, range: 0..self.bytes.len(), form: self.form }
    }

    #[inline(always)]
    pub fn size(&self) -> Size {
        self.view().size()
    }

    pub fn to_value(&self) -> Value {
        self.view().to_value()
    }

    #[inline(always)]
    pub fn stamped(self, stamp: Stamp) -> Self {
        let Self { bytes, form, .. } = self;
        let (bytes, form) =
            if usize::from(form.stamps) < MAX_STAMPS { (bytes, form) } else { settle_stamps(bytes, form) };
        let (times, labels) = ([form.times[1], stamp.time], [form.labels[1], stamp.label]);
        Self::from_bytes(bytes, Form { times, labels, stamps: form.stamps + 1, ..form })
    }

    /// Shows it as a run would hold it.
    #[inline]
    pub fn show<T>(&self, key: Key, show: impl FnOnce(EntryRef) -> T) -> T {
        let view = self.view();
        let stamped = (self.form.stamps > 0).then(|| view.whole_head());
        show(EntryRef { key, head: stamped.as_deref().unwrap_or(view.head()), body: view.body() })
    }
}

/// Writes them into the head, to make room for more.
#[cold]
fn settle_stamps(bytes: SharedBytes, form: Form) -> (SharedBytes, Form) {
    let view = EntryView { buffer: &bytes, range: 0..bytes.len(), form };
    let Stored { bytes, form, .. } = Stored::new(&view.whole_head(), view.body());
    (bytes, form)
}

/// An entry of a memtable or of a run.
pub(crate) struct EntryView<'a> {
    pub(super) buffer: &'a SharedBytes,
    pub(super) range: Range<usize>,
    pub(super) form: Form,
}

impl<'a> EntryView<'a> {
    /// It may lack the stamps that were added since it was last written whole.
    #[inline(always)]
    pub fn head(&self) -> &'a [u8] {
        &self.buffer[self.range.start..][..self.form.head_len.into()]
    }

    /// Its body, if reading that needs no file. It is for a short look, since it may keep a whole run in memory.
    #[inline(always)]
    pub fn inline_body(&self, max_bytes: usize) -> Option<SharedBytes> {
        (!self.form.has_parts && self.body_len() <= max_bytes).then(|| self.buffer.slice(self.body_range()))
    }

    #[inline(always)]
    pub(super) fn body_len(&self) -> usize {
        self.body_range().end - self.body_range().start
    }

    #[inline(always)]
    fn body_range(&self) -> Range<usize> {
        self.range.start + usize::from(self.form.head_len) + BODY_PREFIX_BYTES..self.range.end
    }

    #[inline(always)]
    pub(super) fn body(&self) -> BodyRef<'a> {
        BodyRef { bytes: &self.buffer[self.body_range()], has_parts: self.form.has_parts }
    }

    #[inline(always)]
    pub(super) fn size(&self) -> Size {
        let stamp_bytes = usize::from(self.form.stamps) * Stamp::BYTES;
        let blobs = if self.form.has_parts { self.body().blob_bytes() } else { 0 };
        Size::of(self.range.end - self.range.start - BODY_PREFIX_BYTES + stamp_bytes, blobs)
    }

    /// What it adds to the [bytes](crate::storage::Trees::bytes) of its tree.
    pub fn stored_bytes(&self) -> u64 {
        self.size().total()
    }

    /// The length of its body, or for one with blobs a little more.
    pub fn body_bytes(&self) -> usize {
        self.body().inline_bytes() + self.body().blob_bytes() as usize
    }

    pub fn whole_head(&self) -> Head {
        let (mut head, Form { times, labels, stamps, .. }) = (Head::from_slice(self.head()), self.form);
        labels
            .into_iter()
            .zip(times)
            .skip(MAX_STAMPS - usize::from(stamps))
            .for_each(|(label, time)| Stamp { label, time }.write(&mut head));
        head
    }

    pub(super) fn to_value(&self) -> Value {
        Value {
            head: self.whole_head(),
            body: Body::shared(self.buffer.slice(self.body_range()), self.form.has_parts),
        }
    }

    #[inline(always)]
    pub(super) fn to_stored(&self, shares_buffer: bool) -> Stored {
        let range = self.range.clone();
        Stored::from_bytes(
            if shares_buffer { self.buffer.slice(range) } else { self.buffer[range].into() },
            self.form,
        )
    }
}
