//! Splits an expression into CEL's tokens.

use super::invalid_expression::InvalidExpression;

#[derive(Clone, PartialEq)]
pub(super) enum Token<'s> {
    Name(&'s str),
    /// An integer without its sign, since the smallest integer has no positive twin.
    Int(u64),
    Double(f64),
    Text(String),
    Symbol(&'static str),
    End,
}

/// A symbol comes before any other that it starts with.
const SYMBOLS: &str = "== != <= >= && || .? < > ! + - * / % ? : . , ( ) [ ] { }";

pub(super) struct Tokens<'s> {
    source: &'s str,
    rest: &'s str,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl<'s> Tokens<'s> {
    pub fn new(source: &'s str) -> Self {
        Self {
            source,
            rest: source,
        }
    }

    fn offset(&self) -> usize {
        self.source.len() - self.rest.len()
    }

    fn take(&mut self, length: usize) -> &'s str {
        let (taken, rest) = self
            .rest
            .split_at_checked(length)
            .unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, wanted: fn(u8) -> bool) -> &'s str {
        self.take(self.rest.bytes().take_while(|&byte| wanted(byte)).count())
    }

    /// Returns the next token, and the offset at which it starts.
    pub fn next(&mut self) -> Result<(Token<'s>, usize), InvalidExpression> {
        self.take_while(|byte| byte.is_ascii_whitespace());
        while self.rest.starts_with("//") {
            self.take_while(|byte| byte != b'\n');
            self.take_while(|byte| byte.is_ascii_whitespace());
        }
        let start = self.offset();
        let token = match self.rest.as_bytes() {
            [] => Ok(Token::End),
            [b'"' | b'\'', ..] | [b'r' | b'R', b'"' | b'\'', ..] => Ok(Token::Text(self.text()?)),
            [b'b' | b'B', b'"' | b'\'', ..] => Err("bytes are not supported; write a string"),
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(),
            [first, ..] if is_name_byte(*first) => Ok(match self.take_while(is_name_byte) {
                "in" => Token::Symbol("in"),
                name => Token::Name(name),
            }),
            _ => self.symbol(),
        };
        token
            .map(|token| (token, start))
            .map_err(|problem| InvalidExpression::at(start, problem))
    }

    fn symbol(&mut self) -> Result<Token<'s>, &'static str> {
        if let Some(symbol) = SYMBOLS
            .split(' ')
            .find(|symbol| self.rest.starts_with(symbol))
        {
            self.take(symbol.len());
            return Ok(Token::Symbol(symbol));
        }
        Err(match self.rest.chars().next() {
            Some('=') => "unexpected \"=\"; compare with == or !=",
            Some('&') => "unexpected \"&\"; did you mean \"&&\"?",
            Some('|') => "unexpected \"|\"; did you mean \"||\"?",
            Some('`') => "a name in backquotes is not supported; write [\"name\"]",
            Some('“' | '”' | '‘' | '’') => "this quote is curly; use \" or '",
            _ => "unexpected character",
        })
    }

    fn number(&mut self) -> Result<Token<'s>, &'static str> {
        const TOO_LARGE: &str = "this number is too large";
        let is_digit = |byte: u8| byte.is_ascii_digit();
        let token = if let [b'0', b'x', first, ..] = self.rest.as_bytes()
            && first.is_ascii_hexdigit()
        {
            self.take(2);
            let digits = self.take_while(|byte| byte.is_ascii_hexdigit());
            Token::Int(u64::from_str_radix(digits, 16).or(Err(TOO_LARGE))?)
        } else {
            let start = self.offset();
            let whole = self.take_while(is_digit);
            if let [b'.', b'0'..=b'9', ..] = self.rest.as_bytes() {
                self.take(1);
                self.take_while(is_digit);
            }
            if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
                self.rest.as_bytes()
            {
                self.take(2);
                self.take_while(is_digit);
            }
            match self
                .source
                .get(start..self.offset())
                .filter(|written| *written != whole)
            {
                None => Token::Int(whole.parse().or(Err(TOO_LARGE))?),
                Some(written) => Token::Double(
                    written
                        .parse::<f64>()
                        .ok()
                        .filter(|n| n.is_finite())
                        .ok_or(TOO_LARGE)?,
                ),
            }
        };
        match self.rest.as_bytes() {
            [b'u' | b'U', ..] => Err("unsigned integers are not supported; leave out the u"),
            [b'_', ..] => Err("a number has no separators"),
            _ => Ok(token),
        }
    }

    fn text(&mut self) -> Result<String, InvalidExpression> {
        let start = self.offset();
        let is_raw = !self.take_while(is_name_byte).is_empty();
        let is_triple = self.rest.starts_with("\"\"\"") || self.rest.starts_with("'''");
        let quote = self.take(if is_triple { 3 } else { 1 });
        let mut text = String::new();
        while !self.rest.starts_with(quote) {
            let at = self.offset();
            let letter = self
                .letter()
                .filter(|letter| is_triple || !matches!(letter, '\n' | '\r'));
            text.push(match letter.ok_or_else(|| InvalidExpression::at(start, "this string is not closed"))? {
                '\\' if !is_raw => self.escape().ok_or_else(|| {
                    InvalidExpression::at(
                        at,
                        "unknown escape; write \\\\ for a backslash, or use a raw string: r\"...\"",
                    )
                })?,
                // CEL's implementations disagree on whether this is kept.
                '\r' => return Err(InvalidExpression::at(at, "write a carriage return as \\r")),
                letter => letter,
            });
        }
        self.take(quote.len());
        Ok(text)
    }

    fn letter(&mut self) -> Option<char> {
        let letter = self.rest.chars().next()?;
        self.take(letter.len_utf8());
        Some(letter)
    }

    /// Returns what the text after a backslash stands for.
    fn escape(&mut self) -> Option<char> {
        if let [b'0'..=b'3', ..] = self.rest.as_bytes() {
            return self.code_point(3, 8);
        }
        Some(match self.letter()? {
            'x' | 'X' => self.code_point(2, 16)?,
            'u' => self.code_point(4, 16)?,
            'U' => self.code_point(8, 16)?,
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            itself @ ('\\' | '?' | '"' | '\'' | '`') => itself,
            _ => return None,
        })
    }

    fn code_point(&mut self, digits: usize, radix: u32) -> Option<char> {
        let code = (0..digits).try_fold(0, |code, _| {
            Some(code * radix + self.letter()?.to_digit(radix)?)
        });
        char::from_u32(code?)
    }
}
