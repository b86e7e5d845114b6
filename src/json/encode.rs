//! A serde serializer that prints numbers as JavaScript does and passes [`Json`] through.

use std::fmt::{Error, Write};

use serde::ser::{Impossible, SerializeMap, SerializeSeq, SerializeStruct};
use serde::{Serialize, Serializer};

use super::text::{CANONICAL, RAW};
use super::{Json, Number, push_string};

pub fn to_json<T: Serialize + ?Sized>(value: &T) -> Json {
    let mut out = Output::with_capacity(0);
    write_json(value, &mut out);
    Json::from_valid(out.text)
}

/// Text that is being written.
pub(super) struct Output {
    pub text: String,
    /// True while every struct's fields have come in sorted order and no raw text was copied in.
    pub is_canonical: bool,
}

impl Output {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { text: String::with_capacity(bytes), is_canonical: true }
    }

    #[inline(never)]
    fn push(&mut self, bracket: char) {
        self.text.push(bracket);
    }
}

/// The wire name of a unit variant.
pub fn name_of<T: Serialize>(variant: &T) -> String {
    let mut name = Output::with_capacity(0);
    _ = variant.serialize(Encoder { out: &mut name, quote: false });
    name.text
}

pub(super) fn write_json<T: Serialize + ?Sized>(value: &T, out: &mut Output) {
    // Only tuples and externally tagged data fail, and no wire type has those.
    let written = value.serialize(Encoder { out, quote: true });
    debug_assert!(written.is_ok());
}

struct Encoder<'o> {
    out: &'o mut Output,
    quote: bool,
}

struct Container<'o> {
    out: &'o mut Output,
    last_field: Name,
}

impl<'o> Encoder<'o> {
    #[inline(never)]
    fn word(self, word: &str) -> Result<(), Error> {
        self.out.text.push_str(word);
        Ok(())
    }

    #[inline(always)]
    fn open(self, bracket: char) -> Result<Container<'o>, Error> {
        self.out.push(bracket);
        Ok(Container { out: self.out, last_field: "" })
    }
}

impl Container<'_> {
    #[inline(never)]
    fn next(&mut self) -> &mut Output {
        // No value ends in an opening bracket.
        if !matches!(self.out.text.as_bytes().last(), Some(b'[' | b'{')) {
            self.out.text.push(',');
        }
        self.out
    }

    #[inline(never)]
    fn key(&mut self, name: Name) -> &mut Output {
        self.out.is_canonical &= std::mem::replace(&mut self.last_field, name) < name;
        push_string(&mut self.next().text, name);
        self.out.text.push(':');
        self.out
    }

    #[inline(always)]
    fn close(self, bracket: char) -> Result<(), Error> {
        self.out.push(bracket);
        Ok(())
    }
}

macro_rules! as_double {
    ($($method:ident($number:ty))*) => {$(
        fn $method(self, number: $number) -> Result<(), Error> {
            self.serialize_f64(number as f64)
        }
    )*};
}

macro_rules! unsupported {
    ($($method:ident($($argument:ty),*) -> $ok:ty;)*) => {$(
        fn $method(self, $(_: $argument),*) -> Result<$ok, Error> {
            Err(Error)
        }
    )*};
}

type Name = &'static str;
type Never = Impossible<(), Error>;

impl<'o> Serializer for Encoder<'o> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Container<'o>;
    type SerializeMap = Container<'o>;
    type SerializeStruct = Container<'o>;
    type SerializeTuple = Never;
    type SerializeTupleStruct = Never;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    as_double! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_f32(f32)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
    }

    unsupported! {
        serialize_char(char) -> ();
        serialize_bytes(&[u8]) -> ();
        serialize_unit_struct(Name) -> ();
        serialize_tuple(usize) -> Never;
        serialize_tuple_struct(Name, usize) -> Never;
        serialize_tuple_variant(Name, u32, Name, usize) -> Never;
        serialize_struct_variant(Name, u32, Name, usize) -> Never;
    }

    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        self.word(if value { "true" } else { "false" })
    }

    #[inline(never)]
    fn serialize_f64(self, number: f64) -> Result<(), Error> {
        if !number.is_finite() {
            return self.serialize_none();
        }
        Number(number).push_to(&mut self.out.text);
        Ok(())
    }

    #[inline(never)]
    fn serialize_str(self, text: &str) -> Result<(), Error> {
        if !self.quote {
            return self.word(text);
        }
        push_string(&mut self.out.text, text);
        Ok(())
    }

    fn serialize_none(self) -> Result<(), Error> {
        self.word("null")
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<(), Error> {
        self.serialize_none()
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<(), Error> {
        self.serialize_str(variant)
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result<(), Error> {
        self.out.is_canonical &= name != RAW;
        value.serialize(Encoder { out: self.out, quote: name != RAW && name != CANONICAL })
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: &T,
    ) -> Result<(), Error> {
        Err(Error)
    }

    #[inline(always)]
    fn serialize_seq(self, _: Option<usize>) -> Result<Container<'o>, Error> {
        self.open('[')
    }

    #[inline(always)]
    fn serialize_map(self, _: Option<usize>) -> Result<Container<'o>, Error> {
        self.out.is_canonical = false;
        self.open('{')
    }

    #[inline(always)]
    fn serialize_struct(self, _: Name, _: usize) -> Result<Container<'o>, Error> {
        self.open('{')
    }
}

impl SerializeSeq for Container<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        write_json(value, self.next());
        Ok(())
    }

    #[inline(always)]
    fn end(self) -> Result<(), Error> {
        self.close(']')
    }
}

impl SerializeMap for Container<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        write_json(key, self.next());
        self.out.text.write_char(':')
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        write_json(value, self.out);
        Ok(())
    }

    #[inline(always)]
    fn end(self) -> Result<(), Error> {
        self.close('}')
    }
}

impl SerializeStruct for Container<'_> {
    type Ok = ();
    type Error = Error;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<(), Error> {
        write_json(value, self.key(name));
        Ok(())
    }

    #[inline(always)]
    fn end(self) -> Result<(), Error> {
        self.close('}')
    }
}
