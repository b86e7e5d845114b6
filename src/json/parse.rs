//! A strict RFC 8259 parser that does not recurse.

use std::borrow::Cow;

use super::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token {
    Null,
    True,
    False,
    /// An integer that is short enough to be exact in a double, so it is its own canonical form.
    Integer,
    Number,
    Text,
    /// A string that holds only the short escapes, so it too is its own canonical form.
    EscapedText,
    /// A string that holds `\u` or `\/`.
    RespelledText,
    Array,
    Object,
}

/// One value. A container is followed by its contents; an object's are key, value, key, value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub token: Token,
    pub start: u32,
    pub end: u32,
    /// How many nodes the value takes, itself included. While a container is open, this holds its
    /// parent's index.
    pub span: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxErrorKind {
    #[error("the text ends too early")]
    UnexpectedEnd,
    #[error("unexpected character")]
    UnexpectedCharacter,
    #[error("nested too deeply")]
    TooDeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} at byte {offset}")]
pub struct SyntaxError {
    pub kind: SyntaxErrorKind,
    pub offset: usize,
}

/// A parsed JSON text. The default document holds no value, so its root is missing.
#[derive(Default)]
pub struct Document<'t> {
    text: Cow<'t, str>,
    nodes: Vec<Node>,
}

impl<'t> Document<'t> {
    pub fn parse(text: impl Into<Cow<'t, str>>, max_depth: usize) -> Result<Self, SyntaxError> {
        Self::parse_whole(text.into(), max_depth)
    }

    fn parse_whole(text: Cow<'t, str>, max_depth: usize) -> Result<Self, SyntaxError> {
        let (nodes, end) = scan(text.as_bytes(), max_depth)?;
        let rest = skip_space(text.as_bytes(), end);
        if rest < text.len() {
            return Err(unexpected(text.as_bytes(), rest));
        }
        Ok(Self { text, nodes })
    }

    /// Parses the first value, and says how many bytes that took.
    pub fn parse_prefix(text: &'t str, max_depth: usize) -> Result<(Self, usize), SyntaxError> {
        let (nodes, end) = scan(text.as_bytes(), max_depth)?;
        Ok((
            Self {
                text: text.into(),
                nodes,
            },
            end,
        ))
    }

    pub fn into_owned(self) -> Document<'static> {
        Document {
            text: self.text.into_owned().into(),
            nodes: self.nodes,
        }
    }

    #[inline]
    pub fn root(&self) -> Value<'_> {
        Value::new(&self.text, &self.nodes)
    }
}

const NO_PARENT: u32 = u32::MAX;

fn scan(bytes: &[u8], max_depth: usize) -> Result<(Vec<Node>, usize), SyntaxError> {
    let mut nodes: Vec<Node> = Vec::with_capacity(64);
    let mut at = 0;
    let mut depth = 0;
    let mut open = NO_PARENT;
    let mut in_object = false;
    loop {
        at = skip_space(bytes, at);
        if in_object {
            at = scan_key(bytes, at, &mut nodes)?;
        }
        let start = at as u32;
        match bytes.get(at) {
            Some(&bracket @ (b'{' | b'[')) => {
                if depth == max_depth {
                    return Err(SyntaxError {
                        kind: SyntaxErrorKind::TooDeep,
                        offset: at,
                    });
                }
                depth += 1;
                in_object = bracket == b'{';
                let token = if in_object {
                    Token::Object
                } else {
                    Token::Array
                };
                nodes.push(Node {
                    token,
                    start,
                    end: start,
                    span: open,
                });
                open = nodes.len() as u32 - 1;
                at = skip_space(bytes, at + 1);
                if bytes.get(at) != Some(&closer(in_object)) {
                    continue;
                }
            }
            _ => {
                let (token, end) = scan_scalar(bytes, at)?;
                nodes.push(Node {
                    token,
                    start,
                    end: end as u32,
                    span: 1,
                });
                at = end;
            }
        }
        // A value has ended: close containers until a comma asks for another.
        loop {
            let count = nodes.len() as u32;
            let Some(container) = nodes.get_mut(open as usize) else {
                return Ok((nodes, at));
            };
            in_object = container.token == Token::Object;
            at = skip_space(bytes, at);
            match bytes.get(at) {
                Some(b',') => break at += 1,
                Some(&byte) if byte == closer(in_object) => {
                    at += 1;
                    depth -= 1;
                    container.end = at as u32;
                    open = std::mem::replace(&mut container.span, count - open);
                }
                _ => return Err(unexpected(bytes, at)),
            }
        }
    }
}

#[inline(always)]
fn closer(of_object: bool) -> u8 {
    if of_object { b'}' } else { b']' }
}

#[cold]
fn unexpected(bytes: &[u8], offset: usize) -> SyntaxError {
    let kind = if offset < bytes.len() {
        SyntaxErrorKind::UnexpectedCharacter
    } else {
        SyntaxErrorKind::UnexpectedEnd
    };
    SyntaxError { kind, offset }
}

#[inline(always)]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = bytes.get(at) {
        at += 1;
        // Indentation comes in runs.
        if let Some(word) = word_at(bytes, at) {
            at += (word ^ every_byte(b' ')).trailing_zeros() as usize / 8;
        }
    }
    at
}

/// Reads `"key" :` and returns where the value starts.
#[inline(always)]
fn scan_key(bytes: &[u8], at: usize, nodes: &mut Vec<Node>) -> Result<usize, SyntaxError> {
    if bytes.get(at) != Some(&b'"') {
        return Err(unexpected(bytes, at));
    }
    let (token, end) = scan_string(bytes, at + 1)?;
    nodes.push(Node {
        token,
        start: at as u32,
        end: end as u32,
        span: 1,
    });
    let colon = skip_space(bytes, end);
    if bytes.get(colon) != Some(&b':') {
        return Err(unexpected(bytes, colon));
    }
    Ok(skip_space(bytes, colon + 1))
}

#[inline(always)]
fn scan_scalar(bytes: &[u8], at: usize) -> Result<(Token, usize), SyntaxError> {
    match bytes.get(at) {
        Some(b'"') => scan_string(bytes, at + 1),
        Some(b'n') => Ok((Token::Null, scan_word(bytes, at, b"null")?)),
        Some(b't') => Ok((Token::True, scan_word(bytes, at, b"true")?)),
        Some(b'f') => Ok((Token::False, scan_word(bytes, at, b"false")?)),
        _ => scan_number(bytes, at),
    }
}

fn scan_word(bytes: &[u8], mut at: usize, word: &[u8]) -> Result<usize, SyntaxError> {
    for letter in word {
        if bytes.get(at) != Some(letter) {
            return Err(unexpected(bytes, at));
        }
        at += 1;
    }
    Ok(at)
}

fn scan_number(bytes: &[u8], start: usize) -> Result<(Token, usize), SyntaxError> {
    let digits = |from: usize| {
        let mut at = from;
        while bytes.get(at).is_some_and(u8::is_ascii_digit) {
            at += 1;
        }
        if at == from {
            Err(unexpected(bytes, at))
        } else {
            Ok(at)
        }
    };
    let first = start + usize::from(bytes.get(start) == Some(&b'-'));
    let zero = bytes.get(first) == Some(&b'0');
    let whole_end = if zero { first + 1 } else { digits(first)? };
    let mut at = whole_end;
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    let negative_zero = zero && first > start;
    let exact = at == whole_end && at - first <= 15 && !negative_zero;
    Ok((if exact { Token::Integer } else { Token::Number }, at))
}

#[inline(always)]
fn scan_string(bytes: &[u8], mut at: usize) -> Result<(Token, usize), SyntaxError> {
    let mut token = Token::Text;
    loop {
        at = skip_plain(bytes, at);
        match bytes.get(at) {
            Some(b'"') => return Ok((token, at + 1)),
            Some(b'\\') => at = scan_escape(bytes, at + 1, &mut token)?,
            _ => return Err(unexpected(bytes, at)),
        }
    }
}

fn scan_escape(bytes: &[u8], at: usize, token: &mut Token) -> Result<usize, SyntaxError> {
    match bytes.get(at) {
        Some(b'"' | b'\\' | b'b' | b'f' | b'n' | b'r' | b't') => {
            if *token == Token::Text {
                *token = Token::EscapedText;
            }
            Ok(at + 1)
        }
        Some(b'/') => {
            *token = Token::RespelledText;
            Ok(at + 1)
        }
        Some(b'u') => {
            *token = Token::RespelledText;
            match (at + 1..at + 5)
                .find(|&digit| !bytes.get(digit).is_some_and(u8::is_ascii_hexdigit))
            {
                Some(bad) => Err(unexpected(bytes, bad)),
                None => Ok(at + 5),
            }
        }
        _ => Err(unexpected(bytes, at)),
    }
}

/// Returns the position of the next quote, backslash or control character.
#[inline(always)]
pub(super) fn skip_plain(bytes: &[u8], mut at: usize) -> usize {
    #[cfg(target_feature = "simd128")]
    while let Some(sixteen) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_lt, u8x16_splat, u64x2, v128_or};

        let both = u128::from_le_bytes(*sixteen);
        let lanes = u64x2(both as u64, (both >> 64) as u64);
        let marks = v128_or(
            u8x16_eq(lanes, u8x16_splat(b'"')),
            u8x16_eq(lanes, u8x16_splat(b'\\')),
        );
        let hits = u8x16_bitmask(v128_or(marks, u8x16_lt(lanes, u8x16_splat(0x20))));
        if hits != 0 {
            return at + hits.trailing_zeros() as usize;
        }
        at += 16;
    }
    while bytes
        .get(at)
        .is_some_and(|&byte| byte >= 0x20 && byte != b'"' && byte != b'\\')
    {
        at += 1;
    }
    at
}

#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

#[inline(always)]
const fn every_byte(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}
