//! The two traits, for the standard library's types, and macros for the others.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use smallvec::{Array, SmallVec};

use crate::model::{Reader, Shape, ShapeSerial, SharedBytes, Writer};

/// A shape's place among those that a connection remembers follows from its serial.
const SHAPE_PLACES: usize = 64;

pub trait Put {
    fn put(&self, out: &mut Out);
}

/// `None` for bytes that make no sense.
pub trait Get: Sized {
    fn get(input: &mut In) -> Option<Self>;
}

pub struct Out {
    pub bytes: Vec<u8>,
    sent: [Option<ShapeSerial>; SHAPE_PLACES],
}

/// Those that the other side has sent.
pub struct Shapes([Option<Arc<Shape>>; SHAPE_PLACES]);

pub struct In<'a> {
    pub bytes: Reader<'a>,
    pub shapes: &'a mut Shapes,
}

impl Default for Out {
    fn default() -> Self {
        Self { bytes: Vec::new(), sent: [None; SHAPE_PLACES] }
    }
}

impl Default for Shapes {
    fn default() -> Self {
        Self([const { None }; SHAPE_PLACES])
    }
}

impl Out {
    /// What cannot be JSON is sent empty, and so makes no sense to its receiver.
    pub fn json(&mut self, value: &impl serde::Serialize) {
        self.bytes.long(&serde_json::to_vec(value).unwrap_or_default());
    }
}

impl In<'_> {
    #[inline]
    pub fn get<T: Get>(&mut self) -> Option<T> {
        T::get(self)
    }

    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_slice(self.bytes.long()?).ok()
    }
}

impl Put for Arc<Shape> {
    fn put(&self, out: &mut Out) {
        let place = self.serial().place_among(SHAPE_PLACES);
        let is_new = out.sent[place].replace(self.serial()) != Some(self.serial());
        (place as u8, is_new).put(out);
        if is_new {
            out.json(self);
        }
    }
}

impl Get for Arc<Shape> {
    fn get(input: &mut In) -> Option<Self> {
        let (place, is_new): (u8, bool) = input.get()?;
        let new = if is_new { Some(input.json()?) } else { None };
        let known = input.shapes.0.get_mut(usize::from(place))?;
        *known = new.or(known.take());
        known.clone()
    }
}

/// Gives structs both traits. A tuple struct's fields are its numbers.
macro_rules! fields {
    ($($type:ident { $($field:tt),* $(; $($local:ident),*)? })*) => {$(
        impl Put for $type {
            #[inline]
            fn put(&self, out: &mut Out) {
                $(self.$field.put(out);)*
            }
        }

        #[allow(clippy::init_numbered_fields, reason = "one form serves all structs")]
        impl Get for $type {
            #[inline]
            fn get(input: &mut In) -> Option<Self> {
                Some(Self { $($field: input.get()?,)* $($($local: Default::default(),)*)? })
            }
        }
    )*};
}
pub(in crate::backend::socket) use fields;

/// The same for enums, with a tag for each variant.
macro_rules! variants {
    ($($type:ty { $($tag:literal $name:ident $(($($part:ident),*))? $({ $($field:ident),* })?),* $(,)? })*) => {$(
        impl Put for $type {
            #[inline]
            fn put(&self, out: &mut Out) {
                match self {
                    $(Self::$name $(($($part),*))? $({ $($field),* })? => {
                        out.bytes.push($tag);
                        $($($part.put(out);)*)?
                        $($($field.put(out);)*)?
                    })*
                }
            }
        }

        impl Get for $type {
            #[inline]
            fn get(input: &mut In) -> Option<Self> {
                match input.bytes.u8()? {
                    $($tag => {
                        $($(let $part = input.get()?;)*)?
                        $($(let $field = input.get()?;)*)?
                        Some(Self::$name $(($($part),*))? $({ $($field),* })?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}
pub(in crate::backend::socket) use variants;

/// For types that are a few calls on the reader and the writer.
macro_rules! plain {
    ($($type:ty: |$value:ident, $out:ident| $put:expr $(, |$input:ident| $get:expr)?;)*) => {$(
        impl Put for $type {
            #[inline]
            fn put(&self, $out: &mut Out) {
                let $value = self;
                $put
            }
        }

        $(impl Get for $type {
            #[inline]
            fn get($input: &mut In) -> Option<Self> {
                $get
            }
        })?
    )*};
}
pub(super) use plain;

plain! {
    (): |_unit, _out| (), |_input| Some(());
    u8: |number, out| out.bytes.u8(*number), |input| input.bytes.u8();
    u32: |number, out| out.bytes.u32(*number), |input| input.bytes.u32();
    u64: |number, out| out.bytes.u64(*number), |input| input.bytes.u64();
    i64: |number, out| out.bytes.i64(*number), |input| input.bytes.i64();
    usize: |number, out| out.bytes.u64(*number as u64), |input| Some(input.bytes.u64()?.try_into().unwrap_or(usize::MAX));
    bool: |flag, out| out.bytes.u8((*flag).into()), |input| Some(input.bytes.u8()? != 0);
    Duration: |time, out| (time.as_secs(), time.subsec_nanos()).put(out),
        |input| Duration::from_secs(input.get()?).checked_add(Duration::from_nanos(input.bytes.u32()?.into()));
    str: |text, out| out.bytes.long(text.as_bytes());
    String: |text, out| (**text).put(out), |input| Some(str::from_utf8(input.bytes.long()?).ok()?.into());
    Box<str>: |text, out| (**text).put(out), |input| input.get::<String>().map(Into::into);
    Arc<str>: |text, out| (**text).put(out), |input| input.get::<String>().map(Into::into);
    SharedBytes: |bytes, out| out.bytes.long(bytes), |input| input.bytes.long().map(Into::into);
    Path: |path, out| out.bytes.long(path.as_os_str().as_bytes());
    PathBuf: |path, out| (**path).put(out), |input| Some(OsStr::from_bytes(input.bytes.long()?).into());
}

impl<T: Put + ?Sized> Put for &T {
    #[inline]
    fn put(&self, out: &mut Out) {
        (**self).put(out);
    }
}

impl<A: Put, B: Put> Put for (A, B) {
    #[inline]
    fn put(&self, out: &mut Out) {
        self.0.put(out);
        self.1.put(out);
    }
}

impl<A: Get, B: Get> Get for (A, B) {
    #[inline]
    fn get(input: &mut In) -> Option<Self> {
        Some((input.get()?, input.get()?))
    }
}

impl<T: Put> Put for Option<T> {
    #[inline]
    fn put(&self, out: &mut Out) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }
}

impl<T: Get> Get for Option<T> {
    #[inline]
    fn get(input: &mut In) -> Option<Self> {
        if input.get()? { input.get().map(Some) } else { Some(None) }
    }
}

impl<T: Put, E: Put> Put for Result<T, E> {
    fn put(&self, out: &mut Out) {
        match self {
            Ok(value) => (true, value).put(out),
            Err(error) => (false, error).put(out),
        }
    }
}

impl<T: Get, E: Get> Get for Result<T, E> {
    fn get(input: &mut In) -> Option<Self> {
        if input.get()? { input.get().map(Ok) } else { input.get().map(Err) }
    }
}

impl<T: Put> Put for [T] {
    fn put(&self, out: &mut Out) {
        out.bytes.u32(self.len() as u32);
        self.iter().for_each(|item| item.put(out));
    }
}

impl<T: Put> Put for Vec<T> {
    fn put(&self, out: &mut Out) {
        (**self).put(out);
    }
}

/// Each item takes a byte or more, so a wrong length ends with the frame.
impl<T: Get> Get for Vec<T> {
    fn get(input: &mut In) -> Option<Self> {
        (0..input.bytes.u32()?).map(|_| input.get()).collect()
    }
}

impl<A: Array<Item: Put>> Put for SmallVec<A> {
    fn put(&self, out: &mut Out) {
        (**self).put(out);
    }
}

impl<A: Array<Item: Get>> Get for SmallVec<A> {
    fn get(input: &mut In) -> Option<Self> {
        (0..input.bytes.u32()?).map(|_| input.get()).collect()
    }
}
