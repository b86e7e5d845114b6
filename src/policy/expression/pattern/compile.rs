//! From a pattern's text to its steps. Open groups are on a stack, so nothing recurses.

use super::letters::Letters;
use super::{Edge, Pattern, Step};

/// RE2's own limit on a repetition, nested ones multiplied.
const MAX_REPEAT: usize = 1_000;
/// With the repetitions written out.
const MAX_STEPS: usize = 20_000;

/// What a pattern has that it may not.
type Refusal = &'static str;

const TOO_LARGE: Refusal = "so many repetitions; to bound a length, use size()";
const LOOSE_BRACE: Refusal = "a brace that is neither escaped nor a count";
const UNMATCHED: Refusal = "a bracket without its partner";
const FOLDS_DIFFERENTLY: Refusal = "(?i) together with letters outside ASCII or [:^";

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_takes_newline: bool,
}

/// All that is compiled lies in one list of steps. These are places in it.
#[derive(Clone, Copy, Default)]
struct Group {
    start: usize,
    /// Of the branch after the last `|`, if there has been one.
    branch_start: Option<usize>,
    flags: Flags,
    /// The most times that any one step in it is repeated.
    repeats: usize,
}

#[derive(Default)]
struct Compiler<'p> {
    rest: &'p str,
    steps: Vec<Step>,
    sets: Vec<Letters>,
    group: Group,
    outer_groups: Vec<Group>,
    group_names: Vec<&'p str>,
    /// Where the atom begins that a repetition here would repeat, and how often it is repeated inside.
    atom: Option<(usize, usize)>,
}

pub(super) fn compile(source: &str) -> Result<Pattern, Refusal> {
    let mut compiler = Compiler { rest: source, ..Compiler::default() };
    while let Some(letter) = compiler.next() {
        compiler.add(letter)?;
    }
    if !compiler.outer_groups.is_empty() {
        return Err(UNMATCHED);
    }
    compiler.end_branch();
    Ok(Pattern { steps: compiler.steps, sets: compiler.sets })
}

impl Compiler<'_> {
    fn next(&mut self) -> Option<char> {
        let mut letters = self.rest.chars();
        let letter = letters.next();
        self.rest = letters.as_str();
        letter
    }

    fn skip(&mut self, wanted: &str) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn add(&mut self, letter: char) -> Result<(), Refusal> {
        let (flags, atom) = (self.group.flags, self.atom.take());
        let mut set = Letters::default();
        set.ignores_case = flags.ignores_case;
        let edge = match letter {
            '(' => return self.open_group(),
            ')' => return self.close_group(),
            '|' => {
                self.end_branch();
                self.group.branch_start = Some(self.steps.len());
                return Ok(());
            }
            '*' | '+' | '?' | '{' => {
                return self.repeat(letter, atom.ok_or("a repetition of a repetition, or of nothing")?);
            }
            '^' => Some(if flags.is_multiline { Edge::LineStart } else { Edge::TextStart }),
            '$' => Some(if flags.is_multiline { Edge::LineEnd } else { Edge::TextEnd }),
            '\\' if self.skip("A") => Some(Edge::TextStart),
            '\\' if self.skip("z") => Some(Edge::TextEnd),
            '\\' if self.skip("b") => Some(Edge::Word),
            '\\' if self.skip("B") => Some(Edge::NotWord),
            '.' => {
                set.is_negated = true;
                if !flags.dot_takes_newline {
                    set.add('\n'.into(), '\n'.into());
                }
                None
            }
            '[' => self.class(&mut set).map(|()| None)?,
            _ => self.member(letter, &mut set, false).map(|()| None)?,
        };
        self.atom = Some((self.steps.len(), 1));
        self.steps.push(edge.map_or(Step::Take(self.sets.len()), Step::Require));
        self.sets.push(set);
        Ok(())
    }

    /// Makes a choice of the branches so far and the last one.
    fn end_branch(&mut self) {
        let Some(branch_start) = self.group.branch_start else { return };
        let (start, end) = (self.group.start, self.steps.len());
        self.steps.insert(branch_start, Step::Jump((end - branch_start + 1) as isize));
        self.steps.insert(start, Step::Fork((branch_start - start + 2) as isize));
    }

    fn open_group(&mut self) -> Result<(), Refusal> {
        let mut flags = self.group.flags;
        if self.skip("?P<") || self.skip("?<") {
            let is_plain =
                |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            let named = self
                .rest
                .split_once('>')
                .filter(|(name, _)| is_plain(name) && !self.group_names.contains(name));
            let name;
            (name, self.rest) =
                named.ok_or("look-around, or a group's name that is repeated or not a word")?;
            self.group_names.push(name);
        } else if self.skip("?") && !self.skip(":") {
            let (mut is_on, mut has_flag) = (true, false);
            loop {
                let letter = self.next();
                match letter {
                    Some('i') => flags.ignores_case = is_on,
                    Some('m') => flags.is_multiline = is_on,
                    Some('s') => flags.dot_takes_newline = is_on,
                    // Greed changes where a match ends, but not whether there is one.
                    Some('U') => {}
                    Some('-') if is_on => is_on = false,
                    Some(':') if has_flag => break,
                    Some(')') if has_flag => {
                        self.group.flags = flags;
                        return Ok(());
                    }
                    _ => return Err("look-around, or a flag other than i, m, s and U"),
                }
                has_flag = letter != Some('-');
            }
        }
        let inner = Group { start: self.steps.len(), flags, ..Group::default() };
        self.outer_groups.push(std::mem::replace(&mut self.group, inner));
        Ok(())
    }

    fn close_group(&mut self) -> Result<(), Refusal> {
        self.end_branch();
        let inner = std::mem::replace(&mut self.group, self.outer_groups.pop().ok_or(UNMATCHED)?);
        self.group.repeats = self.group.repeats.max(inner.repeats);
        self.atom = Some((inner.start, inner.repeats.max(1)));
        Ok(())
    }

    fn repeat(&mut self, operator: char, (start, inner_repeats): (usize, usize)) -> Result<(), Refusal> {
        let (least, most) = match operator {
            '*' => (0, None),
            '+' => (1, None),
            '?' => (0, Some(1)),
            _ => self.counts()?,
        };
        self.skip("?");
        let (atom, copies) = (self.steps.split_off(start), most.unwrap_or(least).max(1));
        self.group.repeats = self.group.repeats.max(inner_repeats * copies);
        if self.group.repeats > MAX_REPEAT || start + copies * (atom.len() + 1) > MAX_STEPS {
            return Err(TOO_LARGE);
        }
        let length = atom.len() as isize;
        for copy in 0..most.unwrap_or(copies) {
            if copy >= least {
                self.steps.push(Step::Fork(length + 1 + isize::from(most.is_none())));
            }
            self.steps.extend_from_slice(&atom);
        }
        if most.is_none() {
            self.steps.push(Step::Fork(-length));
        }
        Ok(())
    }

    /// What follows the opening brace of `{n}`, `{n,}` or `{n,m}`.
    fn counts(&mut self) -> Result<(usize, Option<usize>), Refusal> {
        let inside;
        (inside, self.rest) = self.rest.split_once('}').ok_or(LOOSE_BRACE)?;
        let count = |digits: &str| match digits.as_bytes() {
            [b'0'] | [b'1'..=b'9', ..] => {
                digits.parse::<u32>().map_or(Err(LOOSE_BRACE), |count| Ok(count.min(1 << 16) as usize))
            }
            _ => Err(LOOSE_BRACE),
        };
        let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
        let (least, most) = (count(least)?, (!most.is_empty()).then(|| count(most)).transpose()?);
        if most.is_some_and(|most| most < least) {
            Err("a count that runs backwards")
        } else {
            Ok((least, most))
        }
    }

    fn class(&mut self, set: &mut Letters) -> Result<(), Refusal> {
        set.is_negated = self.skip("^");
        loop {
            // A `]` that comes first is a member.
            let letter = self.next().ok_or(UNMATCHED)?;
            match self.rest.split_once(":]").filter(|(name, _)| letter == '[' && name.starts_with(':')) {
                Some((name, rest)) => {
                    let negated = name.strip_prefix(":^").map(|name| [":", name].concat());
                    if negated.is_some() && set.ignores_case {
                        return Err(FOLDS_DIFFERENTLY);
                    } else if !set.add_named(negated.as_deref().unwrap_or(name), negated.is_some()) {
                        return Err("a [:class:] of that name");
                    }
                    self.rest = rest;
                }
                None => self.member(letter, set, true)?,
            }
            if self.skip("]") {
                return Ok(());
            }
        }
    }

    /// One letter, an escape such as `\d`, or in a class a range.
    fn member(&mut self, letter: char, set: &mut Letters, is_in_class: bool) -> Result<(), Refusal> {
        for (plain, negated) in [("d", "D"), ("s", "S"), ("w", "W")].into_iter().filter(|_| letter == '\\') {
            let is_negated = self.skip(negated);
            if is_negated || self.skip(plain) {
                set.add_named(plain, is_negated);
                return Ok(());
            }
        }
        let first = self.code_of(letter)?;
        let mut last = first;
        if is_in_class && !self.rest.starts_with("-]") && self.skip("-") {
            let letter = self.next().ok_or(UNMATCHED)?;
            last = self.code_of(letter)?;
        }
        if last < first {
            return Err("a range that runs backwards");
        } else if set.ignores_case && last > 0x7f {
            return Err(FOLDS_DIFFERENTLY);
        }
        set.add(first, last);
        Ok(())
    }

    fn code_of(&mut self, letter: char) -> Result<u32, Refusal> {
        if letter != '\\' {
            return Ok(letter.into());
        }
        Ok(match self.next() {
            Some('a') => 7,
            Some('t') => 9,
            Some('n') => 10,
            Some('v') => 11,
            Some('f') => 12,
            Some('r') => 13,
            Some('x') => self.hex_code().ok_or("a \\x without two hex digits, or a code point in braces")?,
            // RE2 reads these two as plain signs, where other engines have the edge of a word.
            Some('<' | '>') => return Err("\\< or \\>; use \\b"),
            Some(sign) if sign.is_ascii() && !sign.is_ascii_alphanumeric() => sign.into(),
            _ => return Err("this escape; a code point is written \\x{...}"),
        })
    }

    fn hex_code(&mut self) -> Option<u32> {
        let digits;
        (digits, self.rest) =
            if self.skip("{") { self.rest.split_once('}') } else { self.rest.split_at_checked(2) }?;
        u32::from_str_radix(digits, 16)
            .ok()
            .filter(|code| !digits.starts_with('+') && *code <= char::MAX.into())
    }
}
