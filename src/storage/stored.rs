//! An entry as it lies in memory: bytes that never change, and a small fixed part that a stamp changes in place.
//!
//! The bytes are the head, the body's length and the body, just as a frame or a run has them. So an entry that leaves a run
//! goes on sharing its buffer, and no move in a row copies anything.

use std::num::NonZeroU64;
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
pub(super) struct Put(NonZeroU64);

impl Put {
    /// `None` for a frame that lies too far into its journal.
    #[inline(always)]
    pub fn new(frame: u64, serial: u32) -> Option<Self> {
        NonZeroU64::new(u64::from(u32::try_from(frame).ok()?) << 32 | u64::from(serial)).map(Self)
    }

    /// The offset of its frame.
    #[inline]
    pub fn frame(self) -> u32 {
        (self.0.get() >> 32) as u32
    }

    /// How many puts into its tree came before it.
    #[inline]
    pub fn serial(self) -> u32 {
        self.0.get() as u32
    }
}

/// How to read an entry's bytes, and the stamps that belong behind its head.
#[derive(Clone, Copy)]
pub(super) struct Form {
    /// The newest stamp comes last, here and among the labels.
    times: [i64; MAX_STAMPS],
    /// From the lowest bit: two labels and the head's length (16 each), the number of stamps (8), and whether the body
    /// has parts. They share a word because a processor stalls when it copies a word that was just written in pieces.
    small_fields: u64,
}

impl Form {
    #[inline(always)]
    pub fn new(head_len: usize, has_parts: bool) -> Self {
        Self { times: [0; _], small_fields: u64::from(head_len as u16) << 32 | u64::from(has_parts) << 56 }
    }

    #[inline(always)]
    fn head_len(self) -> usize {
        ((self.small_fields >> 32) as u16).into()
    }

    #[inline(always)]
    fn stamp_count(self) -> usize {
        ((self.small_fields >> 48) as u8).into()
    }

    #[inline(always)]
    fn has_parts(self) -> bool {
        self.small_fields >> 56 != 0
    }

    /// It has room for one more.
    #[inline(always)]
    fn with_stamp(self, Stamp { label, time }: Stamp) -> Self {
        let labels = self.small_fields as u32 >> 16 | u32::from(label) << 16;
        let others = (self.small_fields & !u64::from(u32::MAX)) + (1 << 48);
        Self { times: [self.times[1], time], small_fields: others | u64::from(labels) }
    }

    fn stamps(self) -> impl Iterator<Item = Stamp> {
        let stamp = move |index: usize| Stamp {
            label: (self.small_fields >> (16 * index)) as u16,
            time: self.times[index],
        };
        (MAX_STAMPS - self.stamp_count()..MAX_STAMPS).map(stamp)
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
            if form.stamp_count() < MAX_STAMPS { (bytes, form) } else { settle_stamps(bytes, form) };
        Self::from_bytes(bytes, form.with_stamp(stamp))
    }

    /// Shows it as a run would hold it.
    #[inline]
    pub fn show<T>(&self, key: Key, show: impl FnOnce(EntryRef) -> T) -> T {
        let view = self.view();
        let stamped = (self.form.stamp_count() > 0).then(|| view.whole_head());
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
        &self.buffer[self.range.start..][..self.form.head_len()]
    }

    /// Its body, if reading that needs no file. It is for a short look, since it may keep a whole run in memory.
    #[inline(always)]
    pub fn inline_body(&self, max_bytes: usize) -> Option<SharedBytes> {
        (!self.form.has_parts() && self.body_len() <= max_bytes).then(|| self.buffer.slice(self.body_range()))
    }

    #[inline(always)]
    pub(super) fn body_len(&self) -> usize {
        self.body_range().end - self.body_range().start
    }

    #[inline(always)]
    fn body_range(&self) -> Range<usize> {
        self.range.start + self.form.head_len() + BODY_PREFIX_BYTES..self.range.end
    }

    #[inline(always)]
    pub(super) fn body(&self) -> BodyRef<'a> {
        BodyRef { bytes: &self.buffer[self.body_range()], has_parts: self.form.has_parts() }
    }

    #[inline(always)]
    pub(super) fn size(&self) -> Size {
        let stamp_bytes = self.form.stamp_count() * Stamp::BYTES;
        let blobs = if self.form.has_parts() { self.body().blob_bytes() } else { 0 };
        Size::of(self.range.end - self.range.start - BODY_PREFIX_BYTES + stamp_bytes, blobs)
    }

    pub(super) fn whole_head(&self) -> Head {
        let mut head = Head::from_slice(self.head());
        self.form.stamps().for_each(|stamp| stamp.write(&mut head));
        head
    }

    pub(super) fn to_value(&self) -> Value {
        Value {
            head: self.whole_head(),
            body: Body::shared(self.buffer.slice(self.body_range()), self.form.has_parts()),
        }
    }

    /// In a buffer of its own.
    #[inline(always)]
    pub(super) fn to_own_stored(&self) -> Stored {
        Stored::from_bytes(self.buffer[self.range.clone()].into(), self.form)
    }

    #[inline(always)]
    pub(super) fn to_stored(&self) -> Stored {
        Stored::from_bytes(self.buffer.slice(self.range.clone()), self.form)
    }
}
