//! The regular expressions of `matches`.
//!
//! CEL's are RE2's, and ours run on regex-lite. The two agree on nearly everything. Where they do not, a
//! pattern is rewritten or refused, so that it never gives another answer than CEL would.

use std::iter::Peekable;
use std::str::Chars;

use regex_lite::Regex;

use super::budget::Budget;
use super::fault::Problem;

/// RE2's own limit on a repetition, nested ones multiplied.
const MAX_REPEAT: usize = 1_000;
/// Of a pattern with its repetitions written out.
const MAX_SIZE: usize = 10_000;

/// RE2's `\s` and `\S`, whose white space lacks the vertical tab.
const SPACE: &str = r"\t\n\f\r\x20";
const NOT_SPACE: &str = r"\x00-\x08\x0B\x0E-\x1F!-\x{10FFFF}";

/// The long s and the Kelvin sign, which RE2 takes for cases of `s` and `k`.
const FOLD_TO_ASCII: &[char] = &['\u{17f}', '\u{212a}'];

pub(super) struct Pattern {
    regex: Regex,
    size: usize,
    ignores_case: bool,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, String> {
        let compile = |source| Regex::new(source).map_err(|error| format!("invalid pattern: {error}"));
        let mut translator = Translator::new(source);
        let translated = translator.translate();
        // Only a pattern of bounded size is compiled. The library words a plain syntax error best.
        if translated != Err(TOO_LARGE) {
            compile(source)?;
        }
        translated.map_err(|what| format!("a pattern cannot have {what}"))?;
        let Translator { out, group, ignores_case, .. } = &translator;
        Ok(Self { regex: compile(out)?, size: group.size, ignores_case: *ignores_case })
    }

    pub fn matches(&self, text: &str, budget: &mut Budget) -> Result<bool, Problem> {
        budget.search(text, self.size)?;
        if self.ignores_case && text.contains(FOLD_TO_ASCII) {
            return Err(Problem::AmbiguousCase);
        }
        Ok(self.regex.is_match(text))
    }
}

/// What a pattern has that it may not.
type Refusal = &'static str;

const TOO_LARGE: Refusal = "so many repetitions; to bound a length, use size()";

/// The extent of a group so far, or of one atom.
#[derive(Clone, Copy, Default)]
struct Extent {
    size: usize,
    /// The most times that any one atom in it is repeated.
    repeats: usize,
}

struct Translator<'p> {
    rest: Peekable<Chars<'p>>,
    out: String,
    group: Extent,
    outer_groups: Vec<Extent>,
    /// What a repetition here would repeat.
    last: Option<Extent>,
    ignores_case: bool,
    /// Whether it has something that the two engines treat differently when they ignore case.
    folds_differently: bool,
}

impl<'p> Translator<'p> {
    fn new(source: &'p str) -> Self {
        Self {
            rest: source.chars().peekable(),
            out: String::new(),
            group: Extent::default(),
            outer_groups: Vec::new(),
            last: None,
            ignores_case: false,
            folds_differently: !source.is_ascii(),
        }
    }

    /// Copies the next letter, if it is wanted.
    fn copy_if(&mut self, wanted: fn(&char) -> bool) -> Option<char> {
        self.rest.next_if(wanted).inspect(|&letter| self.out.push(letter))
    }

    fn copy(&mut self) -> Option<char> {
        self.copy_if(|_| true)
    }

    fn translate(&mut self) -> Result<(), Refusal> {
        while let Some(letter) = self.copy() {
            let mut atom = Some(Extent { size: 1, repeats: 1 });
            match letter {
                '\\' => self.escape(false)?,
                '[' => self.class()?,
                '(' => atom = self.open_group().map(|()| None)?,
                ')' => {
                    let inner =
                        std::mem::replace(&mut self.group, self.outer_groups.pop().unwrap_or_default());
                    atom = Some(Extent { size: inner.size + 1, repeats: inner.repeats.max(1) });
                }
                '*' | '+' | '?' | '{' => atom = self.repeat(letter).map(|()| None)?,
                '|' => (atom, self.group.size) = (None, self.group.size + 1),
                _ => {}
            }
            self.last = atom;
            self.grow(atom.unwrap_or_default())?;
        }
        if self.ignores_case && self.folds_differently {
            return Err("(?i) together with letters outside ASCII, \\x, [:^ or a range across cases");
        }
        Ok(())
    }

    fn grow(&mut self, by: Extent) -> Result<(), Refusal> {
        self.group = Extent { size: self.group.size + by.size, repeats: self.group.repeats.max(by.repeats) };
        if self.group.size > MAX_SIZE || self.group.repeats > MAX_REPEAT { Err(TOO_LARGE) } else { Ok(()) }
    }

    fn escape(&mut self, is_in_class: bool) -> Result<(), Refusal> {
        match self.copy() {
            Some(letter @ ('s' | 'S')) => {
                self.out.truncate(self.out.len() - 2);
                let ranges = if letter == 's' { SPACE } else { NOT_SPACE };
                self.out.extend(if is_in_class { ["", ranges, ""] } else { ["[", ranges, "]"] });
            }
            Some('x') => {
                self.folds_differently = true;
                let is_braced = self.copy_if(|&next| next == '{').is_some();
                while is_braced && self.copy_if(char::is_ascii_hexdigit).is_some() {}
                // The two digits, or the closing brace.
                (usize::from(is_braced)..2).for_each(|_| _ = self.copy());
            }
            Some('<' | '>' | 'u' | 'U') => return Err("\\<, \\>, \\u or \\U; use \\b or \\x{...}"),
            Some('b') if self.rest.peek() == Some(&'{') => return Err("a brace after \\b"),
            _ => {}
        }
        Ok(())
    }

    fn class(&mut self) -> Result<(), Refusal> {
        self.copy_if(|&next| next == '^');
        let mut previous: Option<char> = None;
        while let Some(letter) = self.copy() {
            let next = self.rest.peek().copied();
            match letter {
                ']' if previous.is_some() => break,
                '\\' => self.escape(true)?,
                '[' => {
                    self.copy();
                    self.folds_differently |= self.rest.peek() == Some(&'^');
                    while self.copy().is_some_and(|letter| letter != ']') {}
                }
                ']' | '-' if previous.is_none() && next == Some('-') => {
                    return Err("a range that starts at an unescaped - or ]");
                }
                '-' if previous.is_some_and(|start| !start.is_ascii_lowercase()) => {
                    self.folds_differently |= matches!(next, Some('a'..='y'));
                }
                _ => {}
            }
            previous = Some(letter);
        }
        Ok(())
    }

    fn open_group(&mut self) -> Result<(), Refusal> {
        if self.copy_if(|&next| next == '?').is_some() {
            while let Some(flag) = self.copy_if(|next| matches!(next, 'i' | 'm' | 's' | 'U' | '-')) {
                self.ignores_case |= flag == 'i';
            }
            match self.copy() {
                Some(')') => return Ok(()),
                Some(':') => {}
                Some('P' | '<') => while self.copy().is_some_and(|letter| letter != '>') {},
                _ => return Err("a flag other than i, m, s and U"),
            }
        }
        self.outer_groups.push(std::mem::take(&mut self.group));
        Ok(())
    }

    fn repeat(&mut self, operator: char) -> Result<(), Refusal> {
        let repeated = self.last.ok_or("a repetition of a repetition, or of nothing")?;
        let mut times = 1;
        if operator == '{' {
            times = self.count()?.unwrap_or(0);
            if self.copy_if(|&next| next == ',').is_some() {
                times = times.max(self.count()?.unwrap_or(0));
            }
            self.copy_if(|&next| next == '}').ok_or("a brace that is neither escaped nor a count")?;
        }
        self.copy_if(|&next| next == '?');
        self.grow(Extent {
            size: 1 + repeated.size * times.saturating_sub(1),
            repeats: repeated.repeats * times,
        })
    }

    fn count(&mut self) -> Result<Option<usize>, Refusal> {
        let mut count = None;
        while let Some(digit) = self.copy_if(char::is_ascii_digit).and_then(|digit| digit.to_digit(10)) {
            count = match count.map(|count| count * 10 + digit as usize) {
                Some(0..10) => return Err("a count with a leading zero"),
                Some(count) if count > MAX_REPEAT => return Err(TOO_LARGE),
                count => count.or(Some(digit as usize)),
            };
        }
        Ok(count)
    }
}
