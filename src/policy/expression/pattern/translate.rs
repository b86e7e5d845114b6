//! Respells a pattern of RE2's for regex-syntax, whose dialect differs in ways that change what matches.
//!
//! There `\d`, `\s`, `\w` and `\b` cover all of Unicode, and `[`, `&&`, `--` and `~~` are operators inside a
//! class. So escapes and classes are written out, and with them the other cases of letters, which it would
//! look for in all of Unicode. The rest passes through, once it is known to be RE2's.

use std::ops::RangeInclusive;

use regex_syntax::ParserBuilder;
use regex_syntax::ast::{ClassAsciiKind, ErrorKind};
use regex_syntax::hir::Hir;

/// The part of a pattern that is not supported, in words for an error message.
pub(super) type Unsupported = &'static str;

pub(super) const TOO_LARGE: Unsupported = "so many repetitions; to bound a length, use size()";
const LOOSE_BRACE: Unsupported = "a brace that is neither escaped nor a count";
const LOOSE_REPETITION: Unsupported = "a repetition of a repetition, or of nothing";
const UNMATCHED: Unsupported = "a bracket without its partner";
const FOLDS_DIFFERENTLY: Unsupported = "(?i) together with letters outside ASCII or [:^";

/// RE2's `\s` lacks the vertical tab.
const ESCAPED_CLASSES: [(&str, &str); 6] = [
    (r"\d", "[0-9]"),
    (r"\D", "[^0-9]"),
    (r"\s", r"[\t\n\f\r ]"),
    (r"\S", r"[^\t\n\f\r ]"),
    (r"\w", "[0-9A-Za-z_]"),
    (r"\W", "[^0-9A-Za-z_]"),
];
const ESCAPED_EDGES: [(&str, &str); 4] = [
    (r"\A", r"\A"),
    (r"\z", r"\z"),
    (r"\b", r"(?-u:\b)"),
    (r"\B", r"(?-u:\B)"),
];

#[derive(Default)]
pub(super) struct Translation {
    text: String,
    /// How deeply its groups are nested.
    pub depth: usize,
    /// Whether any part of the pattern ignores case.
    pub ignores_case: bool,
}

impl Translation {
    pub fn parse(&self) -> Result<Hir, Unsupported> {
        // The caller has bounded the depth.
        ParserBuilder::new()
            .nest_limit(u32::MAX)
            .build()
            .parse(&self.text)
            .map_err(|error| match error {
                regex_syntax::Error::Parse(error) => match error.kind() {
                    ErrorKind::RepetitionMissing => LOOSE_REPETITION,
                    ErrorKind::RepetitionCountInvalid => "a count that runs backwards",
                    _ => UNMATCHED,
                },
                _ => "this form",
            })
    }
}

#[derive(Default)]
struct Translator<'p> {
    rest: &'p str,
    out: Translation,
    ignores_case: bool,
    /// What `ignores_case` goes back to at the end of each open group.
    open_groups: Vec<bool>,
    group_names: Vec<&'p str>,
}

pub(super) fn translate(source: &str) -> Result<Translation, Unsupported> {
    let mut translator = Translator {
        rest: source,
        ..Translator::default()
    };
    while !translator.rest.is_empty() {
        translator.part()?;
    }
    Ok(translator.out)
}

impl<'p> Translator<'p> {
    fn next(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let letter = letters.next();
        self.rest = letters.as_str();
        letter
    }

    fn skip(&mut self, wanted: &str) -> bool {
        self.rest
            .strip_prefix(wanted)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    /// Returns the text before `end`, and moves past `end`.
    fn until(&mut self, end: &str) -> Option<&'p str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }

    /// Writes the other spelling if the rest starts with one of these.
    fn respell(&mut self, spellings: &[(&str, &str)]) -> bool {
        let found = spellings.iter().find(|(theirs, _)| self.skip(theirs));
        found.map(|(_, ours)| self.write(ours)).is_some()
    }

    fn write(&mut self, text: &str) {
        self.out.text.push_str(text);
    }

    fn part(&mut self) -> Result<(), Unsupported> {
        if self.skip("(") {
            return self.open_group();
        } else if self.skip(")") {
            self.ignores_case = self.open_groups.pop().ok_or(UNMATCHED)?;
            self.write(")");
            return Ok(());
        } else if self.respell(&[("|", "|")]) {
            return Ok(());
        } else if self.starts_repetition() {
            return self.repetition();
        }
        self.out.ignores_case |= self.ignores_case;
        if self.respell(&[(".", "."), ("^", "^"), ("$", "$")]) || self.respell(&ESCAPED_EDGES) {
            return Ok(());
        }
        // A single letter is written as a class too, which regex-syntax turns back into a letter.
        self.write("[");
        if self.skip("[") {
            self.class()?;
        } else {
            self.member(false)?;
        }
        self.write("]");
        Ok(())
    }

    /// No group captures, since only whether there is a match counts.
    fn open_group(&mut self) -> Result<(), Unsupported> {
        let outside = self.ignores_case;
        self.write("(?");
        if self.skip("?P<") || self.skip("?<") {
            let is_word = |name: &&str| {
                !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
            };
            let name = self
                .until(">")
                .filter(|name| is_word(name) && !self.group_names.contains(name));
            self.group_names
                .push(name.ok_or("look-around, or a group's name that is repeated or not a word")?);
        } else if !self.skip("?:") && self.skip("?") {
            self.flags()
                .ok_or("look-around, or a flag other than i, m, s and U")?;
            if self.respell(&[(")", ")")]) {
                return Ok(());
            }
            self.skip(":");
        }
        self.write(":");
        self.open_groups.push(outside);
        self.out.depth = self.out.depth.max(self.open_groups.len());
        Ok(())
    }

    /// RE2 lets a flag be named twice, and then turning it off wins.
    fn flags(&mut self) -> Option<()> {
        let flags;
        (flags, self.rest) = self.rest.split_at_checked(self.rest.find([':', ')'])?)?;
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        if flags.is_empty()
            || flags.ends_with('-')
            || !on
                .chars()
                .chain(off.chars())
                .all(|flag| "imsU".contains(flag))
        {
            return None;
        }
        self.ignores_case = (self.ignores_case || on.contains('i')) && !off.contains('i');
        // `U` changes no answer, and is there so that the list is never empty.
        self.write("U");
        self.out.text.extend(
            "ms".chars()
                .filter(|&flag| on.contains(flag) && !off.contains(flag)),
        );
        if off.contains(['m', 's']) {
            self.write("-");
            self.out
                .text
                .extend("ms".chars().filter(|&flag| off.contains(flag)));
        }
        Some(())
    }

    fn starts_repetition(&self) -> bool {
        self.rest.starts_with(['*', '+', '?', '{'])
    }

    fn repetition(&mut self) -> Result<(), Unsupported> {
        if !self.respell(&[("*", "*"), ("+", "+"), ("?", "?")]) {
            self.skip("{");
            let counts = self.until("}").ok_or(LOOSE_BRACE)?;
            for digits in counts
                .strip_suffix(',')
                .filter(|least| !least.contains(','))
                .unwrap_or(counts)
                .splitn(2, ',')
            {
                match digits.parse::<u32>() {
                    Ok(count) if count.to_string() != digits => return Err(LOOSE_BRACE),
                    Ok(count) if count as usize > super::MAX_REPEAT => return Err(TOO_LARGE),
                    Ok(_) => {}
                    Err(_) => return Err(LOOSE_BRACE),
                }
            }
            self.write(&format!("{{{counts}}}"));
        }
        // Greed changes where a match ends, but not whether there is one.
        self.skip("?");
        if self.starts_repetition() {
            Err(LOOSE_REPETITION)
        } else {
            Ok(())
        }
    }

    fn class(&mut self) -> Result<(), Unsupported> {
        self.respell(&[("^", "^")]);
        let mut ranges = Vec::new();
        // A `]` that comes first is a member.
        loop {
            if self.rest.starts_with("[:") && self.rest.find(":]").is_some_and(|end| end > 1) {
                self.named_class()?;
            } else {
                ranges.extend(self.member(true)?);
            }
            if self.skip("]") {
                break;
            }
        }
        // Only surrogates lie between these two letters. Unless one range joins them, regex-syntax takes the
        // two for the gap between them, and so leaves them in the negated class.
        let has = |code| ranges.iter().any(|range| range.contains(&code));
        if has(0xD7FF) && has(0xE000) {
            self.write(r"\x{d7ff}-\x{e000}");
        }
        Ok(())
    }

    fn named_class(&mut self) -> Result<(), Unsupported> {
        let name = self
            .until(":]")
            .and_then(|opened| opened.strip_prefix("[:"))
            .unwrap_or_default();
        if name.starts_with('^') && self.ignores_case {
            return Err(FOLDS_DIFFERENTLY);
        }
        ClassAsciiKind::from_name(name.strip_prefix('^').unwrap_or(name))
            .ok_or("a [:class:] of that name")?;
        let name = if self.ignores_case && matches!(name, "lower" | "upper") {
            "alpha"
        } else {
            name
        };
        self.write(&format!("[:{name}:]"));
        Ok(())
    }

    /// Reads one letter, an escape such as `\d`, or in a class a range. Returns the code points of
    /// a letter or range.
    fn member(&mut self, is_in_class: bool) -> Result<Option<RangeInclusive<u32>>, Unsupported> {
        if self.respell(&ESCAPED_CLASSES) {
            return Ok(None);
        }
        let first = self.code_point()?;
        let is_range = is_in_class && !self.rest.starts_with("-]") && self.skip("-");
        let last = if is_range { self.code_point()? } else { first };
        if last < first {
            return Err("a range that runs backwards");
        } else if self.ignores_case && last > 0x7f {
            return Err(FOLDS_DIFFERENTLY);
        }
        if self.ignores_case {
            let letters = (first..=last)
                .filter_map(char::from_u32)
                .filter(char::is_ascii_alphabetic);
            self.out.text.extend(
                letters
                    .flat_map(|letter| [letter.to_ascii_lowercase(), letter.to_ascii_uppercase()]),
            );
        }
        let range = first..=last;
        // RE2 lets a range end at a surrogate, which no text holds.
        let first = char::from_u32(first).map_or(0xE000, u32::from);
        let last = char::from_u32(last).map_or(0xD7FF, u32::from);
        self.write(&if first <= last {
            format!(r"\x{{{first:x}}}-\x{{{last:x}}}")
        } else {
            "[a&&b]".into()
        });
        Ok(Some(range))
    }

    fn code_point(&mut self) -> Result<u32, Unsupported> {
        if !self.skip("\\") {
            return self.next().map(u32::from).ok_or(UNMATCHED);
        }
        Ok(match self.next() {
            Some('a') => 7,
            Some('t') => 9,
            Some('n') => 10,
            Some('v') => 11,
            Some('f') => 12,
            Some('r') => 13,
            Some('x') => self
                .hex_code()
                .ok_or("a \\x without two hex digits, or a code point in braces")?,
            // RE2 reads these two as plain signs, where other engines have the edge of a word.
            Some('<' | '>') => return Err("\\< or \\>; use \\b"),
            Some(sign) if sign.is_ascii() && !sign.is_ascii_alphanumeric() => sign.into(),
            _ => return Err("this escape; a code point is written \\x{...}"),
        })
    }

    fn hex_code(&mut self) -> Option<u32> {
        let digits;
        (digits, self.rest) = if self.skip("{") {
            self.rest.split_once('}')
        } else {
            self.rest.split_at_checked(2)
        }?;
        u32::from_str_radix(digits, 16)
            .ok()
            .filter(|code| !digits.starts_with('+') && *code <= char::MAX.into())
    }
}
