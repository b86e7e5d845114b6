//! RFC 8785 canonical text. Nothing here recurses, since 2,000 levels would not fit in the core's share of the stack.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::parse::{Node, Token};
use super::value::Children;
use super::{Json, Number, Value, push_string};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotCanonical {
    #[error("a string holds an unpaired surrogate")]
    IllFormedString,
    #[error("a number overflows a double")]
    NumberOverflow,
}

/// Sorting moves these, and WebAssembly moves anything over 32 bytes by a slow call to the engine.
pub(super) struct SortableMember<'d> {
    pub name: Cow<'d, str>,
    key: &'d Node,
    pub value: Value<'d>,
}

impl<'d> SortableMember<'d> {
    pub fn key(&self) -> Value<'d> {
        self.value.sibling(self.key)
    }
}

/// A container that is being written, and how far that has come.
enum Open<'d> {
    Array(Children<'d>),
    /// The object's members are those in `Canonicalizer::members` from `first` on.
    Object {
        first: usize,
        next: usize,
    },
}

#[derive(Default)]
pub struct Canonicalizer<'d> {
    /// The sorted members of every object that is being written.
    members: Vec<SortableMember<'d>>,
    /// Whether a key was dropped because a later one had the same name.
    pub saw_duplicate_key: bool,
}

impl<'d> Canonicalizer<'d> {
    pub fn write(&mut self, value: Value<'d>, out: &mut String) -> Result<(), NotCanonical> {
        let Some(mut innermost) = self.begin(value, out)? else {
            return Ok(());
        };
        let mut outer = Vec::new();
        loop {
            if let Some(value) = self.advance(&mut innermost, out)? {
                if let Some(inner) = self.begin(value, out)? {
                    outer.push(std::mem::replace(&mut innermost, inner));
                }
            } else if let Some(parent) = outer.pop() {
                innermost = parent;
            } else {
                return Ok(());
            }
        }
    }

    /// Writes a scalar whole, or opens a container.
    #[inline(always)]
    fn begin(
        &mut self,
        value: Value<'d>,
        out: &mut String,
    ) -> Result<Option<Open<'d>>, NotCanonical> {
        Ok(match value.token() {
            Some(Token::Object) => {
                let first = self.members.len();
                push_sorted(value, &mut self.members);
                out.push('{');
                Some(Open::Object { first, next: first })
            }
            Some(Token::Array) => {
                out.push('[');
                Some(Open::Array(value.items()))
            }
            _ => write_scalar(value, out).map(|()| None)?,
        })
    }

    /// Writes what comes before the container's next value and returns that value, or else closes
    /// the container.
    #[inline(always)]
    fn advance(
        &mut self,
        open: &mut Open<'d>,
        out: &mut String,
    ) -> Result<Option<Value<'d>>, NotCanonical> {
        match open {
            Open::Array(items) => {
                let item = items.next();
                if item.is_some() {
                    separate(out)
                } else {
                    out.push(']')
                }
                Ok(item)
            }
            Open::Object { first, next } => {
                while let Some([member, later @ ..]) = self.members.get(*next..) {
                    *next += 1;
                    if later
                        .first()
                        .is_some_and(|following| following.name == member.name)
                    {
                        // Two different lone surrogates read as the same name, and must not pass as duplicates.
                        respell(member.key(), &mut String::new())?;
                        self.saw_duplicate_key = true;
                        continue;
                    }
                    separate(out);
                    write_scalar(member.key(), out)?;
                    out.push(':');
                    return Ok(Some(member.value));
                }
                out.push('}');
                self.members.truncate(*first);
                Ok(None)
            }
        }
    }
}

/// Writes a comma, unless the container has only just been opened.
#[inline(always)]
fn separate(out: &mut String) {
    if !matches!(out.as_bytes().last(), Some(b'[' | b'{')) {
        out.push(',');
    }
}

#[inline(always)]
fn write_scalar(scalar: Value, out: &mut String) -> Result<(), NotCanonical> {
    match scalar.token() {
        None => out.push_str("null"),
        Some(Token::Number | Token::RespelledText) => respell(scalar, out)?,
        Some(_) => scalar.push_raw(out),
    }
    Ok(())
}

#[inline(never)]
fn respell(scalar: Value, out: &mut String) -> Result<(), NotCanonical> {
    match scalar.as_f64() {
        Some(number) if number.is_finite() => Number(number).push_to(out),
        Some(_) => return Err(NotCanonical::NumberOverflow),
        None => push_string(
            out,
            &scalar
                .unescape()
                .map_err(|_| NotCanonical::IllFormedString)?,
        ),
    }
    Ok(())
}

/// Appends the members in canonical order; duplicates stay in the order they were written.
#[inline(never)]
pub(super) fn push_sorted<'d>(object: Value<'d>, members: &mut Vec<SortableMember<'d>>) {
    let first = members.len();
    for (key, value) in object.members() {
        if let [node] = key.nodes {
            members.push(SortableMember {
                name: key.as_str().unwrap_or_default(),
                key: node,
                value,
            });
        }
    }
    let added = members.get_mut(first..).unwrap_or_default();
    added.sort_by(|a, b| utf16_order(&a.name, &b.name));
}

/// Compares strings by their UTF-16 code units. UTF-8 and UTF-16 orders differ in one way: in
/// UTF-16, U+E000 to U+FFFF sort after the astral planes.
#[inline]
pub fn utf16_order(a: &str, b: &str) -> Ordering {
    let rank = |byte: u8| {
        if matches!(byte, 0xEE | 0xEF) {
            byte + 0x10
        } else {
            byte
        }
    };
    match a.bytes().zip(b.bytes()).find(|(x, y)| x != y) {
        Some((x, y)) => rank(x).cmp(&rank(y)),
        None => a.len().cmp(&b.len()),
    }
}

impl<'d> Value<'d> {
    pub fn canonical(self) -> Result<Json, NotCanonical> {
        let mut text = String::with_capacity(self.raw().len());
        Canonicalizer::default().write(self, &mut text)?;
        Ok(Json::from_valid(text))
    }

    /// Returns the lower-case hex SHA-256 of the canonical text.
    pub fn canonical_hash(self) -> Result<String, NotCanonical> {
        Ok(crate::crypto::sha256_hex(self.canonical()?.as_str()))
    }

    /// Returns whether both values are present and have the same canonical text.
    pub fn same_as(self, other: Value) -> bool {
        !self.is_missing()
            && !other.is_missing()
            && self
                .canonical()
                .is_ok_and(|text| Ok(text) == other.canonical())
    }

    /// Returns the members in canonical order, without those that a later duplicate replaces.
    pub fn sorted_members(self) -> Vec<(Cow<'d, str>, Value<'d>)> {
        let mut members = Vec::new();
        push_sorted(self, &mut members);
        let mut unique: Vec<(Cow<str>, Value)> = Vec::with_capacity(members.len());
        for member in members {
            unique.pop_if(|(name, _)| *name == member.name);
            unique.push((member.name, member.value));
        }
        unique
    }
}
