//! RFC 8785 canonical text. Recursion is bounded by the depth the parser allowed.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::parse::{Node, Token};
use super::{Json, Number, Value, push_string};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotCanonical {
    #[error("a string holds an unpaired surrogate")]
    IllFormedString,
    #[error("a number overflows a double")]
    NumberOverflow,
}

/// Sorting moves these, and WebAssembly moves anything over 32 bytes by a slow call to the engine.
pub(super) struct Member<'d> {
    pub name: Cow<'d, str>,
    key: &'d Node,
    pub value: Value<'d>,
}

impl<'d> Member<'d> {
    pub fn key(&self) -> Value<'d> {
        self.value.sibling(self.key)
    }
}

#[derive(Default)]
pub struct Canonicalizer<'d> {
    /// The sorted members of every object that is being written.
    members: Vec<Member<'d>>,
    /// Set once a key was dropped because a later one had the same name.
    pub saw_duplicate_key: bool,
}

impl<'d> Canonicalizer<'d> {
    pub fn write(&mut self, value: Value<'d>, out: &mut String) -> Result<(), NotCanonical> {
        match value.token() {
            None => out.push_str("null"),
            Some(Token::Object) => self.write_object(value, out)?,
            Some(Token::Array) => {
                out.push('[');
                for (index, item) in value.items().enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    self.write(item, out)?;
                }
                out.push(']');
            }
            Some(Token::Number | Token::RespelledText) => respell(value, out)?,
            Some(_) => value.push_raw(out),
        }
        Ok(())
    }

    fn write_object(&mut self, object: Value<'d>, out: &mut String) -> Result<(), NotCanonical> {
        let first = self.members.len();
        push_sorted(object, &mut self.members);
        let end = self.members.len();
        out.push('{');
        let mut any_written = false;
        for index in first..end {
            let Some([member, later @ ..]) = self.members.get(index..end) else { break };
            let (key, value) = (member.key(), member.value);
            if later.first().is_some_and(|next| next.name == member.name) {
                // Two different lone surrogates read as the same name, and must not pass as duplicates.
                respell(key, &mut String::new())?;
                self.saw_duplicate_key = true;
                continue;
            }
            if std::mem::replace(&mut any_written, true) {
                out.push(',');
            }
            self.write(key, out)?;
            out.push(':');
            self.write(value, out)?;
        }
        out.push('}');
        self.members.truncate(first);
        Ok(())
    }
}

#[inline(never)]
fn respell(scalar: Value, out: &mut String) -> Result<(), NotCanonical> {
    match scalar.as_f64() {
        Some(number) if number.is_finite() => Number(number).push_to(out),
        Some(_) => return Err(NotCanonical::NumberOverflow),
        None => push_string(out, &scalar.unescape().map_err(|_| NotCanonical::IllFormedString)?),
    }
    Ok(())
}

/// Appends the members in canonical order; duplicates stay in the order they were written.
#[inline(never)]
pub(super) fn push_sorted<'d>(object: Value<'d>, members: &mut Vec<Member<'d>>) {
    let first = members.len();
    for (key, value) in object.members() {
        if let [node] = key.nodes {
            members.push(Member { name: key.as_str().unwrap_or_default(), key: node, value });
        }
    }
    if let Some(added) = members.get_mut(first..) {
        added.sort_unstable_by(|a, b| {
            utf16_order(&a.name, &b.name).then_with(|| a.key.start.cmp(&b.key.start))
        });
    }
}

/// UTF-8 and UTF-16 orders differ in one way: U+E000 to U+FFFF sort after the astral planes.
#[inline]
pub(super) fn utf16_order(a: &str, b: &str) -> Ordering {
    let rank = |byte: u8| if matches!(byte, 0xEE | 0xEF) { byte + 0x10 } else { byte };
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

    /// The lower-case hex SHA-256 of the canonical text.
    pub fn canonical_hash(self) -> Result<String, NotCanonical> {
        Ok(crate::crypto::sha256_hex(self.canonical()?.as_str()))
    }

    /// Whether both are there and mean the same JSON.
    pub fn same_as(self, other: Value) -> bool {
        !self.is_missing()
            && !other.is_missing()
            && self.canonical().is_ok_and(|text| Ok(text) == other.canonical())
    }

    /// The members in canonical order, without those that a later duplicate replaces.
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
