//! A read-only view of one value in a parsed document.

use std::borrow::Cow;

use super::parse::{Node, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// What `get` returns for a member that is not there.
    Missing,
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Missing => "undefined",
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Number => "number",
            Self::String => "string",
            Self::Array => "array",
            Self::Object => "object",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Value<'d> {
    text: &'d str,
    pub(super) nodes: &'d [Node],
}

impl<'d> Value<'d> {
    pub const MISSING: Self = Self {
        text: "",
        nodes: &[],
    };

    #[inline(always)]
    pub(super) fn new(text: &'d str, nodes: &'d [Node]) -> Self {
        Self { text, nodes }
    }

    #[inline(always)]
    pub(super) fn token(self) -> Option<Token> {
        self.nodes.first().map(|node| node.token)
    }

    pub fn kind(self) -> Kind {
        match self.token() {
            None => Kind::Missing,
            Some(Token::Null) => Kind::Null,
            Some(Token::True | Token::False) => Kind::Boolean,
            Some(Token::Integer | Token::Number) => Kind::Number,
            Some(Token::Text | Token::EscapedText | Token::RespelledText) => Kind::String,
            Some(Token::Array) => Kind::Array,
            Some(Token::Object) => Kind::Object,
        }
    }

    #[inline]
    pub fn is_missing(self) -> bool {
        self.nodes.is_empty()
    }

    pub fn is_nullish(self) -> bool {
        matches!(self.token(), None | Some(Token::Null))
    }

    pub fn is_object(self) -> bool {
        self.token() == Some(Token::Object)
    }

    /// Returns the value as it was written.
    #[inline(always)]
    pub fn raw(self) -> &'d str {
        self.nodes
            .first()
            .and_then(|node| self.text.get(node.start as usize..node.end as usize))
            .unwrap_or("")
    }

    pub(super) fn raw_or_null(self) -> &'d str {
        if self.is_missing() {
            "null"
        } else {
            self.raw()
        }
    }

    /// Appends `raw`. Copying 32 bytes and dropping the excess takes four moves, where a copy of
    /// any other length is a call to the engine.
    #[inline(always)]
    pub(super) fn push_raw(self, out: &mut String) {
        let raw = self.raw();
        let start = self.nodes.first().map_or(0, |node| node.start as usize);
        match self.text.get(start..start + 32) {
            Some(padded) if raw.len() <= 32 => {
                let end = out.len() + raw.len();
                out.push_str(padded);
                out.truncate(end);
            }
            _ => out.push_str(raw),
        }
    }

    /// Returns the value of a scalar node in the same document.
    pub(super) fn sibling(self, scalar: &'d Node) -> Self {
        Self {
            text: self.text,
            nodes: std::slice::from_ref(scalar),
        }
    }

    pub fn as_bool(self) -> Option<bool> {
        match self.token()? {
            Token::True => Some(true),
            Token::False => Some(false),
            _ => None,
        }
    }

    /// Returns the number, which is infinite if it overflows a double.
    pub fn as_f64(self) -> Option<f64> {
        (self.kind() == Kind::Number).then(|| self.raw().parse().ok())?
    }

    /// Returns the string. A lone surrogate reads as U+FFFD; `first_hazard` finds those.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'d, str>> {
        match self.token()? {
            Token::Text => Some(self.between_quotes().into()),
            Token::EscapedText | Token::RespelledText => {
                Some(self.unescape().unwrap_or_else(|lossy| lossy).into())
            }
            _ => None,
        }
    }

    /// Returns the string, or an empty one for any other value.
    pub fn text(self) -> Cow<'d, str> {
        self.as_str().unwrap_or_default()
    }

    pub fn is(self, expected: &str) -> bool {
        match self.token() {
            Some(Token::Text) => self.between_quotes() == expected,
            _ => self.as_str().is_some_and(|text| text == expected),
        }
    }

    /// Returns the value as a JavaScript template would show a scalar.
    pub fn shown(self) -> Cow<'d, str> {
        self.as_str().unwrap_or(Cow::Borrowed(if self.is_missing() {
            "undefined"
        } else {
            self.raw()
        }))
    }

    /// Returns the member with this key. Of duplicate keys the last wins, as in `JSON.parse`.
    pub fn get(self, key: &str) -> Self {
        let mut found = Self::MISSING;
        for (name, value) in self.members() {
            let too_short = name
                .nodes
                .first()
                .is_some_and(|node| ((node.end - node.start) as usize) < key.len() + 2);
            if !too_short && name.is(key) {
                found = value;
            }
        }
        found
    }

    /// Follows keys that are separated by dots.
    pub fn at(self, dotted: &str) -> Self {
        dotted.split('.').fold(self, Self::get)
    }

    pub fn items(self) -> Children<'d> {
        self.children(Token::Array)
    }

    #[inline]
    pub fn members(self) -> Members<'d> {
        Members(self.children(Token::Object))
    }

    #[inline(always)]
    fn children(self, of: Token) -> Children<'d> {
        let rest = match self.nodes.split_first() {
            Some((node, rest)) if node.token == of => rest,
            _ => &[],
        };
        Children {
            text: self.text,
            rest,
        }
    }

    /// Returns every value and key inside this one, each without its contents.
    pub fn leaves(self) -> impl Iterator<Item = Self> {
        self.nodes.chunks(1).map(move |nodes| Self {
            text: self.text,
            nodes,
        })
    }

    #[inline(always)]
    fn between_quotes(self) -> &'d str {
        let inner = |node: &Node| {
            self.text
                .get(node.start as usize + 1..node.end as usize - 1)
        };
        self.nodes.first().and_then(inner).unwrap_or("")
    }

    /// Decodes a string's escapes. If it has a lone surrogate, the error holds the lossy text.
    pub(super) fn unescape(self) -> Result<String, String> {
        let mut rest = self.between_quotes();
        let mut text = String::with_capacity(rest.len());
        let mut well_formed = true;
        while let Some((plain, escape)) = rest.split_once('\\') {
            text.push_str(plain);
            if escape.starts_with('u') {
                rest = rest.get(plain.len()..).unwrap_or("");
                let units = std::iter::from_fn(|| {
                    let (digits, after) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
                    rest = after;
                    u16::from_str_radix(digits, 16).ok()
                });
                for decoded in char::decode_utf16(units) {
                    well_formed &= decoded.is_ok();
                    text.push(decoded.unwrap_or(char::REPLACEMENT_CHARACTER));
                }
            } else {
                let mut after = escape.chars();
                text.extend(after.next().map(short_escape));
                rest = after.as_str();
            }
        }
        text.push_str(rest);
        if well_formed { Ok(text) } else { Err(text) }
    }
}

fn short_escape(letter: char) -> char {
    match letter {
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        itself => itself,
    }
}

pub struct Children<'d> {
    text: &'d str,
    rest: &'d [Node],
}

impl<'d> Iterator for Children<'d> {
    type Item = Value<'d>;

    #[inline(always)]
    fn next(&mut self) -> Option<Value<'d>> {
        let (nodes, rest) = self
            .rest
            .split_at_checked(self.rest.first()?.span as usize)?;
        self.rest = rest;
        Some(Value {
            text: self.text,
            nodes,
        })
    }
}

pub struct Members<'d>(Children<'d>);

impl<'d> Iterator for Members<'d> {
    type Item = (Value<'d>, Value<'d>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?, self.0.next()?))
    }
}
