//! Refusing a struct that leaves out a field.
//!
//! bincode stores no field names, so after `skip_serializing_if` the later fields move up. They
//! may then decode without error as another value, which reading back cannot notice.

use serde::ser::{self, Serialize, Serializer};

use super::error::Result;

/// Wraps a value, its serializer or a part of that, and changes nothing except `skip_field`.
pub(super) struct EveryField<T>(pub T);

impl<T: Serialize + ?Sized> Serialize for EveryField<&T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(EveryField(serializer))
    }
}

/// Methods that write no inner value.
macro_rules! plain {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        #[inline]
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
}

/// Methods that write one inner value, after these arguments.
macro_rules! wrapping {
    ($($method:ident($($name:ident: $type:ty),*);)*) => {$(
        #[inline]
        fn $method<T: Serialize + ?Sized>(self, $($name: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($name,)* &EveryField(value))
        }
    )*};
}

/// Methods that begin a row of inner values.
macro_rules! beginning {
    ($($method:ident($($name:ident: $type:ty),*) -> $row:ident;)*) => {$(
        type $row = EveryField<S::$row>;

        #[inline]
        fn $method(self, $($name: $type),*) -> Result<Self::$row, S::Error> {
            self.0.$method($($name),*).map(EveryField)
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for EveryField<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    plain! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u64(value: u64);
        serialize_u128(value: u128);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    wrapping! {
        serialize_some();
        serialize_newtype_struct(name: Name);
        serialize_newtype_variant(name: Name, index: u32, variant: Name);
    }

    beginning! {
        serialize_seq(len: Option<usize>) -> SerializeSeq;
        serialize_tuple(len: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeTupleVariant;
        serialize_map(len: Option<usize>) -> SerializeMap;
        serialize_struct(name: Name, len: usize) -> SerializeStruct;
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeStructVariant;
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

/// Implements the trait of a row. One whose values have names also refuses to skip any.
macro_rules! row {
    ($row:ident: $($method:ident($($field:ident)?)),*) => {
        impl<S: ser::$row> ser::$row for EveryField<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, $($field: Name,)? value: &T) -> Result<(), S::Error> {
                    self.0.$method($($field,)? &EveryField(value))
                }

                $(fn skip_field(&mut self, $field: Name) -> Result<(), S::Error> {
                    Err(ser::Error::custom(format_args!("its field `{}` is skipped", $field)))
                })?
            )*

            #[inline]
            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    };
}

row!(SerializeSeq: serialize_element());
row!(SerializeTuple: serialize_element());
row!(SerializeTupleStruct: serialize_field());
row!(SerializeTupleVariant: serialize_field());
row!(SerializeMap: serialize_key(), serialize_value());
row!(SerializeStruct: serialize_field(field));
row!(SerializeStructVariant: serialize_field(field));
