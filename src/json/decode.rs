//! A serde deserializer whose errors give the path of a mistake and suggest a correction.
//!
//! It hands a struct its fields as a sequence, in their order of declaration. The code that serde derives
//! for that is far smaller than for a map. Unknown keys are therefore refused here, for every struct.

use std::borrow::Cow;
use std::fmt::Display;
use std::marker::PhantomData;

use serde::de::value::StrDeserializer;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Expected, MapAccess, SeqAccess, Unexpected, Visitor,
};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use super::text::{CANONICAL, RAW};
use super::value::Children;
use super::{Invalid, Kind, Path, Value, suggestion};

/// What a `null` in a struct's field means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nulls {
    /// A mistake. A limit that became null must not read as no limit.
    Refused,
    Absent,
}

impl de::Error for Invalid {
    fn custom<T: Display>(problem: T) -> Self {
        Self::at(Path::root(), problem.to_string())
    }

    // Neither quotes the value, which may be a key.
    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("must be {expected}"))
    }

    fn invalid_value(unexpected: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(unexpected, expected)
    }

    /// Stands for a missing field, which `FieldDecoder` names. Ignoring the arguments lets the compiler
    /// drop a text for every struct.
    #[inline(always)]
    fn invalid_length(_: usize, _: &dyn Expected) -> Self {
        missing()
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format_args!("\"{variant}\" is not allowed here; {}", suggestion(variant, known)))
    }
}

impl Value<'_> {
    pub fn decode<T: DeserializeOwned>(self, nulls: Nulls) -> Result<T, Invalid> {
        T::deserialize(Decoder { value: self, nulls, skips_unknown_keys: false })
    }

    /// Passes over members of this object that `T` does not have. Those of inner objects are still refused.
    pub fn decode_known<T: DeserializeOwned>(self, nulls: Nulls) -> Result<T, Invalid> {
        T::deserialize(Decoder { value: self, nulls, skips_unknown_keys: true })
    }

    /// Decodes the member `name`, which errors then name.
    pub fn decode_member<T: DeserializeOwned>(self, name: &str, nulls: Nulls) -> Result<T, Invalid> {
        self.get(name).decode(nulls).map_err(|invalid| invalid.under(name))
    }
}

#[derive(Clone, Copy)]
struct Decoder<'d> {
    value: Value<'d>,
    nulls: Nulls,
    skips_unknown_keys: bool,
}

const A_STRING: &str = "a string";

#[inline(never)]
fn missing() -> Invalid {
    must_be("given")
}

#[inline(never)]
fn must_be(what: &str) -> Invalid {
    Invalid::at(Path::root(), format!("must be {what}"))
}

impl<'d> Decoder<'d> {
    #[inline(never)]
    fn string(self) -> Result<Cow<'d, str>, Invalid> {
        self.value.as_str().ok_or_else(|| must_be(A_STRING))
    }

    #[inline(never)]
    fn canonical(self) -> Result<String, Invalid> {
        Ok(self.value.canonical().map_err(de::Error::custom)?.into_string())
    }

    #[inline(never)]
    fn whole_number(self, max: u64) -> Result<u64, Invalid> {
        let number = self.value.as_f64().filter(|n| n.fract() == 0.0 && (0.0..=max as f64).contains(n));
        number.map(|n| n as u64).ok_or_else(|| must_be(&format!("a whole number from 0 to {max}")))
    }

    #[inline(never)]
    fn members(self) -> Result<MemberDecoder<'d>, Invalid> {
        if !self.value.is_object() {
            return Err(must_be("an object"));
        }
        let rest = self.value.sorted_members().into_iter();
        Ok(MemberDecoder {
            rest,
            name: Cow::Borrowed(""),
            current: Self { skips_unknown_keys: false, ..self },
        })
    }

    #[inline(never)]
    fn fields(self, names: &'static [&'static str]) -> FieldDecoder<'d> {
        let mistake = self.require_only(names).err();
        FieldDecoder { object: self, names: names.iter(), name: "", is_missing: false, mistake }
    }

    fn require_only(self, names: &[&str]) -> Result<(), Invalid> {
        if !self.value.is_object() {
            return Err(must_be("an object"));
        }
        for (key, value) in self.value.members() {
            let key = key.text();
            if !self.skips_unknown_keys && !names.contains(&&*key) {
                return Err(Invalid::field(&key, &format!("unknown key; {}", suggestion(&key, names))));
            } else if self.nulls == Nulls::Refused && value.is_nullish() {
                return Err(Invalid::field(
                    &key,
                    "must have a value (it is null, empty or not a finite number)",
                ));
            }
        }
        Ok(())
    }
}

impl<'de> Deserializer<'de> for Decoder<'_> {
    type Error = Invalid;

    /// For a field that is either a string or a list.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        if self.value.kind() == Kind::Array {
            self.deserialize_seq(visitor)
        } else {
            self.deserialize_str(visitor)
        }
    }

    forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_unit()
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_bool(self.value.as_bool().ok_or_else(|| must_be("true or false"))?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_u32(self.whole_number(u32::MAX.into())? as u32)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_u64(self.whole_number((1 << 53) - 1)?)
    }

    /// Only times are signed, and none is before 1970.
    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_i64(self.whole_number((1 << 53) - 1)? as i64)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_f64(self.value.as_f64().filter(|n| n.is_finite()).ok_or_else(|| must_be("a number"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_str(&self.string()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        if self.value.is_nullish() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        match name {
            _ if self.value.is_missing() => Err(missing()),
            RAW if !self.value.is_object() => Err(must_be("an object")),
            RAW | CANONICAL => visitor.visit_string(self.canonical()?),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        if self.value.kind() != Kind::Array {
            return Err(must_be("a list"));
        }
        visitor.visit_seq(ItemDecoder { rest: self.value.items().enumerate(), nulls: self.nulls })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_map(self.members()?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Invalid> {
        let mut fields = self.fields(names);
        let mut decoded = visitor.visit_seq(Fields(&mut fields));
        if let Some(mistake) = fields.take_mistake(decoded.is_ok()) {
            decoded = Err(mistake);
        }
        decoded
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Invalid> {
        visitor.visit_enum(StrDeserializer::new(&self.string()?))
    }
}

struct ItemDecoder<'d> {
    rest: std::iter::Enumerate<Children<'d>>,
    nulls: Nulls,
}

impl<'de> SeqAccess<'de> for ItemDecoder<'_> {
    type Error = Invalid;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Invalid> {
        let Some((index, value)) = self.rest.next() else { return Ok(None) };
        seed.deserialize(Decoder { value, nulls: self.nulls, skips_unknown_keys: false })
            .map(Some)
            .map_err(|invalid| invalid.under(index))
    }
}

struct FieldDecoder<'d> {
    object: Decoder<'d>,
    names: std::slice::Iter<'static, &'static str>,
    /// The field that is being decoded.
    name: &'static str,
    is_missing: bool,
    /// The first one. It is kept here, so that a struct's code has one way out for each field and not two.
    mistake: Option<Invalid>,
}

impl<'d> FieldDecoder<'d> {
    #[inline(never)]
    fn advance(&mut self) -> Decoder<'d> {
        self.name = self.names.next().copied().unwrap_or("");
        let value = self.object.value.get(self.name);
        self.is_missing = value.is_missing();
        Decoder { value, skips_unknown_keys: false, ..self.object }
    }

    #[inline(never)]
    fn field<'de, T: DeserializeSeed<'de>>(&mut self, seed: T) -> Option<T::Value> {
        seed.deserialize(self.advance()).map_err(|invalid| self.note(invalid)).ok()
    }

    /// A missing field is no mistake yet: the struct may have a default for it.
    #[inline(never)]
    fn note(&mut self, invalid: Invalid) {
        if !self.is_missing && self.mistake.is_none() {
            self.mistake = Some(invalid.under(self.name));
        }
    }

    #[inline(never)]
    fn take_mistake(&mut self, is_whole: bool) -> Option<Invalid> {
        self.mistake.take().or_else(|| (!is_whole).then(|| Invalid::field(self.name, "is required")))
    }
}

/// serde's own access through a reference would not be inlined.
struct Fields<'a, 'd>(&'a mut FieldDecoder<'d>);

impl<'de> SeqAccess<'de> for Fields<'_, '_> {
    type Error = Invalid;

    #[inline(always)]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Invalid> {
        Ok(self.0.field(seed))
    }

    #[inline(always)]
    fn next_element<T: Deserialize<'de>>(&mut self) -> Result<Option<T>, Invalid> {
        Ok(self.0.field(PhantomData))
    }
}

/// Reads an optional field for `deserialize_with`, so that a missing one is told apart from `null`. It
/// takes its `default` if it has one, and is otherwise a mistake.
pub fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    struct Given<T>(T);
    Given::deserialize(deserializer).map(|given| given.0)
}

struct MemberDecoder<'d> {
    rest: std::vec::IntoIter<(Cow<'d, str>, Value<'d>)>,
    name: Cow<'d, str>,
    current: Decoder<'d>,
}

impl MemberDecoder<'_> {
    #[inline(never)]
    fn advance(&mut self) -> Option<&str> {
        (self.name, self.current.value) = self.rest.next()?;
        Some(&self.name)
    }

    #[inline(never)]
    fn here(&self, invalid: Invalid) -> Invalid {
        invalid.under(&*self.name)
    }
}

impl<'de> MapAccess<'de> for MemberDecoder<'_> {
    type Error = Invalid;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Invalid> {
        let Some(name) = self.advance() else { return Ok(None) };
        seed.deserialize(StrDeserializer::new(name)).map(Some).map_err(|invalid| self.here(invalid))
    }

    #[inline(never)]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Invalid> {
        seed.deserialize(self.current).map_err(|invalid| self.here(invalid))
    }
}
