//! A set of letters, such as `[a-f]`, `\d` or `.`.

/// Each name with its ranges, as pairs of bytes in rising order. `\s` lacks the vertical tab, as in RE2.
const NAMED: [(&str, &[u8]); 17] = [
    ("d", b"09"),
    ("s", b"\t\n\x0c\r  "),
    ("w", b"09AZ__az"),
    (":alnum", b"09AZaz"),
    (":alpha", b"AZaz"),
    (":ascii", b"\0\x7f"),
    (":blank", b"\t\t  "),
    (":cntrl", b"\0\x1f\x7f\x7f"),
    (":digit", b"09"),
    (":graph", b"!~"),
    (":lower", b"az"),
    (":print", b" ~"),
    (":punct", b"!/:@[`{~"),
    (":space", b"\t\r  "),
    (":upper", b"AZ"),
    (":word", b"09AZ__az"),
    (":xdigit", b"09AFaf"),
];

#[derive(Default)]
pub(super) struct Letters {
    ranges: Vec<(u32, u32)>,
    pub is_negated: bool,
    /// In ASCII only.
    pub ignores_case: bool,
}

impl Letters {
    pub fn add(&mut self, first: u32, last: u32) {
        self.ranges.push((first, last));
    }

    /// Gives false for a name that is not known.
    pub fn add_named(&mut self, name: &str, is_negated: bool) -> bool {
        let Some((_, pairs)) = NAMED.iter().find(|(known, _)| *known == name) else { return false };
        let mut gap_start = 0;
        for [first, last] in pairs.as_chunks().0.iter().map(|pair| pair.map(u32::from)) {
            if !is_negated {
                self.add(first, last);
            } else if first > 0 {
                self.add(gap_start, first - 1);
            }
            gap_start = last + 1;
        }
        if is_negated {
            self.add(gap_start, char::MAX.into());
        }
        true
    }

    pub fn has(&self, letter: char) -> bool {
        let is_listed = |code| self.ranges.iter().any(|(first, last)| (*first..=*last).contains(&code));
        let (code, has_other_case) = (u32::from(letter), self.ignores_case && letter.is_ascii_alphabetic());
        (is_listed(code) || (has_other_case && is_listed(code ^ 0x20))) != self.is_negated
    }
}
