//! Valid JSON that a server refuses or cannot store, and where in a value it is.

use super::canonical::push_sorted;
use super::parse::Token;
use super::{Number, Path, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hazard {
    #[error("an unpaired surrogate")]
    LoneSurrogate,
    #[error("a NUL character")]
    Nul,
    #[error("a number that overflows a double")]
    NumberOverflow,
    /// The key is `__proto__`, or is `constructor` and holds `prototype`.
    #[error("a prototype key")]
    PrototypeKey,
    /// Canonical text, like `JSON.parse`, would change its digits.
    #[error("a number with more digits than a double holds")]
    InexactNumber,
}

impl Hazard {
    /// The hazards that a server refuses or cannot store.
    pub const UNSTORABLE: &[Self] = &[
        Self::LoneSurrogate,
        Self::Nul,
        Self::NumberOverflow,
        Self::PrototypeKey,
    ];
    /// The hazards that leave a value with no canonical form.
    pub const UNHASHABLE: &[Self] = &[Self::LoneSurrogate, Self::NumberOverflow];
}

impl Value<'_> {
    /// Returns the first of the `wanted` hazards, with keys taken in canonical order.
    pub fn first_hazard(self, wanted: &[Hazard]) -> Option<(Hazard, Path)> {
        // Nearly every payload is cleared by one pass that sorts nothing.
        let suspect = |leaf: Value| match leaf.token() {
            Some(Token::Text) => matches!(leaf.raw(), "\"__proto__\"" | "\"prototype\""),
            Some(Token::RespelledText) => true,
            Some(Token::Number) => {
                let longest_safe = if wanted.contains(&Hazard::InexactNumber) {
                    15
                } else {
                    300
                };
                leaf.raw().len() > longest_safe
                    || leaf.raw().bytes().any(|byte| byte | 0x20 == b'e')
            }
            _ => false,
        };
        if self.leaves().any(suspect) {
            locate(self, wanted)
        } else {
            None
        }
    }
}

/// How a value is reached from its container.
#[derive(Clone, Copy)]
enum Descent<'d> {
    Index(usize),
    Key(Value<'d>),
}

/// Walks depth first. It keeps a stack of its own, since 2,000 levels would not fit in the engine's.
fn locate(root: Value, wanted: &[Hazard]) -> Option<(Hazard, Path)> {
    let mut steps = Vec::new();
    let mut members = Vec::new();
    let mut value = root;
    let mut unvisited = Vec::new();
    let hazard = loop {
        let in_key = match steps.last() {
            Some(Descent::Key(key)) => in_key(*key, value, wanted),
            _ => None,
        };
        if let Some(hazard) = in_key.or_else(|| in_scalar(value, wanted)) {
            break hazard;
        }
        let depth = steps.len();
        let first_child = unvisited.len();
        push_sorted(value, &mut members);
        unvisited.extend(
            members
                .drain(..)
                .map(|member| (depth, Descent::Key(member.key()), member.value)),
        );
        unvisited.extend(
            value
                .items()
                .enumerate()
                .map(|(index, item)| (depth, Descent::Index(index), item)),
        );
        unvisited.get_mut(first_child..)?.reverse();

        let (depth, step, next) = unvisited.pop()?;
        steps.truncate(depth);
        steps.push(step);
        value = next;
    };
    let path = steps
        .into_iter()
        .fold(Path::root(), |path, step| match step {
            Descent::Index(index) => path.then(index),
            Descent::Key(key) => path.then(&*key.text()),
        });
    Some((hazard, path))
}

fn in_key(key: Value, value: Value, wanted: &[Hazard]) -> Option<Hazard> {
    let poisons =
        key.is("__proto__") || (key.is("constructor") && !value.get("prototype").is_missing());
    if poisons && wanted.contains(&Hazard::PrototypeKey) {
        Some(Hazard::PrototypeKey)
    } else {
        in_scalar(key, wanted)
    }
}

fn in_scalar(value: Value, wanted: &[Hazard]) -> Option<Hazard> {
    let hazard = match value.token()? {
        Token::Number => match value.as_f64()? {
            number if !number.is_finite() => Some(Hazard::NumberOverflow),
            number => (significant_digits(value.raw())
                != significant_digits(&Number(number).to_string()))
            .then_some(Hazard::InexactNumber),
        },
        Token::RespelledText => match value.unescape() {
            Ok(text) => text.contains('\0').then_some(Hazard::Nul),
            Err(_) => Some(Hazard::LoneSurrogate),
        },
        _ => None,
    };
    hazard.filter(|hazard| wanted.contains(hazard))
}

/// Returns the digits without leading or trailing zeros. Two spellings of one double are the same
/// number exactly when these are equal.
pub fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or("");
    mantissa
        .chars()
        .filter(char::is_ascii_digit)
        .collect::<String>()
        .trim_matches('0')
        .into()
}

#[cfg(test)]
mod tests {
    use super::Hazard;
    use crate::json::Document;

    fn is_inexact(number: &str) -> bool {
        let document = Document::parse(format!("[{number}]"), 2).unwrap();
        document
            .root()
            .first_hazard(&[Hazard::InexactNumber])
            .is_some()
    }

    #[test]
    fn a_number_is_inexact_when_reading_it_changes_its_digits() {
        for exact in [
            "0.1",
            "1.10",
            "4e2",
            "-0",
            "0.0",
            "1e21",
            "9007199254740992",
            "12345678901234567000",
        ] {
            assert!(!is_inexact(exact), "{exact}");
        }
        for inexact in [
            "9007199254740993",
            "12345678901234567891",
            "0.10000000000000000001",
            "1e-400",
        ] {
            assert!(is_inexact(inexact), "{inexact}");
        }
    }
}
