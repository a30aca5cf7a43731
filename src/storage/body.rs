//! The large part of a value, which a move carries along without journaling it again.
//!
//! Most bodies are their own bytes. Bytes that are too many for a run are a *blob*: they are written
//! once, to a data file, and the body is then a list of parts that says where.

use super::extent::Extent;
pub(crate) use crate::model::MAX_INLINE_BYTES;
use crate::model::{Reader, SharedBytes, Writer};

/// Set in a body's stored length when its bytes are a list of parts.
const HAS_PARTS: u32 = 1 << 31;
const BYTES_TAG: u8 = 0;
const BLOB_TAG: u8 = 1;

#[derive(Clone, Debug, Default)]
pub(crate) struct Body {
    bytes: SharedBytes,
    has_parts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BodyRef<'a> {
    pub bytes: &'a [u8],
    pub has_parts: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Bytes(&'a [u8]),
    Blob(Extent),
}

impl Body {
    #[inline]
    pub(super) fn inline(bytes: SharedBytes) -> Self {
        Self { bytes, has_parts: false }
    }

    pub(super) fn from_parts<'a>(parts: impl IntoIterator<Item = Part<'a>>) -> Self {
        let mut out = Vec::new();
        for part in parts {
            match part {
                Part::Bytes(bytes) => {
                    out.u8(BYTES_TAG);
                    out.long(bytes);
                }
                Part::Blob(extent) => {
                    out.u8(BLOB_TAG);
                    extent.write(&mut out);
                }
            }
        }
        Self { bytes: out.into(), has_parts: true }
    }

    /// `bytes` are those of a [`BodyRef`] with that flag.
    #[inline]
    pub(super) fn shared(bytes: SharedBytes, has_parts: bool) -> Self {
        Self { bytes, has_parts }
    }

    #[inline]
    pub(super) fn inline_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(super) fn blob_bytes(&self) -> u64 {
        self.as_ref().blob_bytes()
    }

    /// Its bytes, if reading them needs no file.
    #[inline]
    pub fn as_inline(&self) -> Option<&SharedBytes> {
        (!self.has_parts).then_some(&self.bytes)
    }

    #[inline]
    pub(super) fn as_ref(&self) -> BodyRef<'_> {
        BodyRef { bytes: &self.bytes, has_parts: self.has_parts }
    }

    /// This body with `tail` behind it. No blob is read.
    pub(super) fn join(&self, tail: BodyRef) -> Self {
        if tail.bytes.is_empty() {
            self.clone()
        } else if self.has_parts || tail.has_parts {
            Self::from_parts(self.as_ref().parts().chain(tail.parts()))
        } else {
            Self::inline([&self.bytes[..], tail.bytes].concat().into())
        }
    }
}

impl<'a> BodyRef<'a> {
    pub const EMPTY: Self = Self::inline(&[]);

    pub const fn inline(bytes: &'a [u8]) -> Self {
        Self { bytes, has_parts: false }
    }

    #[inline]
    pub fn to_body(self) -> Body {
        Body { bytes: self.bytes.into(), has_parts: self.has_parts }
    }

    /// What it takes in memory, a journal or a run.
    #[inline]
    pub fn inline_bytes(self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn blob_bytes(self) -> u64 {
        if self.has_parts { self.sum_of_blobs() } else { 0 }
    }

    #[inline(never)]
    fn sum_of_blobs(self) -> u64 {
        self.blobs().map(|blob| u64::from(blob.len)).sum()
    }

    pub fn parts(self) -> impl Iterator<Item = Part<'a>> {
        let (whole, list) = if self.has_parts { (None, self.bytes) } else { (Some(self.bytes), &[][..]) };
        let mut list = Reader::new(list);
        whole.map(Part::Bytes).into_iter().chain(std::iter::from_fn(move || read_part(&mut list)))
    }

    #[inline]
    pub fn blobs(self) -> impl Iterator<Item = Extent> {
        let mut list = Reader::new(if self.has_parts { self.bytes } else { &[] });
        std::iter::from_fn(move || read_part(&mut list))
            .filter_map(|part| if let Part::Blob(extent) = part { Some(extent) } else { None })
    }

    #[inline(always)]
    pub fn stored_len(self) -> u32 {
        self.bytes.len() as u32 | if self.has_parts { HAS_PARTS } else { 0 }
    }

    #[inline]
    pub fn write(self, out: &mut impl Writer) {
        out.u32(self.stored_len());
        out.bytes(self.bytes);
    }

    #[inline(always)]
    pub fn read(input: &mut Reader<'a>) -> Option<Self> {
        let len = input.u32()?;
        let body = Self { bytes: input.bytes((len & !HAS_PARTS) as usize)?, has_parts: len & HAS_PARTS != 0 };
        (!body.has_parts || is_list_of_parts(body.bytes)).then_some(body)
    }
}

#[cold]
fn is_list_of_parts(bytes: &[u8]) -> bool {
    let mut list = Reader::new(bytes);
    while !list.is_empty() {
        if read_part(&mut list).is_none() {
            return false;
        }
    }
    true
}

#[inline]
fn read_part<'a>(list: &mut Reader<'a>) -> Option<Part<'a>> {
    match list.u8()? {
        BYTES_TAG => list.long().map(Part::Bytes),
        BLOB_TAG => Extent::read(list).map(Part::Blob),
        _ => None,
    }
}
