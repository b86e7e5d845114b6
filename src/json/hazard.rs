//! Valid JSON that a server refuses or cannot store, and where in a value it is.

use super::canonical::push_sorted;
use super::parse::Token;
use super::{Path, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hazard {
    #[error("an unpaired surrogate")]
    LoneSurrogate,
    #[error("a NUL character")]
    Nul,
    #[error("a number that overflows a double")]
    NumberOverflow,
    /// `__proto__`, or `constructor` holding `prototype`.
    #[error("a prototype key")]
    PrototypeKey,
}

impl Hazard {
    pub const ALL: &[Self] = &[Self::LoneSurrogate, Self::Nul, Self::NumberOverflow, Self::PrototypeKey];
    /// What has no canonical form.
    pub const UNHASHABLE: &[Self] = &[Self::LoneSurrogate, Self::NumberOverflow];
}

impl Value<'_> {
    /// The first of the `wanted` hazards, with keys taken in canonical order.
    pub fn first_hazard(self, wanted: &[Hazard]) -> Option<(Hazard, Path)> {
        // Nearly every payload is cleared by one pass that sorts nothing.
        let suspect = |leaf: Value| match leaf.token() {
            Some(Token::Text) => matches!(leaf.raw(), "\"__proto__\"" | "\"prototype\""),
            Some(Token::RespelledText) => true,
            Some(Token::Number) => {
                leaf.raw().len() > 300 || leaf.raw().bytes().any(|byte| byte | 0x20 == b'e')
            }
            _ => false,
        };
        if self.leaves().any(suspect) { locate(self, wanted) } else { None }
    }
}

fn locate(value: Value, wanted: &[Hazard]) -> Option<(Hazard, Path)> {
    for (index, item) in value.items().enumerate() {
        if let Some((hazard, path)) = locate(item, wanted) {
            return Some((hazard, path.under(index)));
        }
    }
    let mut members = Vec::new();
    push_sorted(value, &mut members);
    for member in members {
        let name = &*member.name;
        let poisons =
            name == "__proto__" || (name == "constructor" && !member.value.get("prototype").is_missing());
        let in_key = if poisons && wanted.contains(&Hazard::PrototypeKey) {
            Some(Hazard::PrototypeKey)
        } else {
            in_scalar(member.key(), wanted)
        };
        let found = in_key.map(|hazard| (hazard, Path::root())).or_else(|| locate(member.value, wanted));
        if let Some((hazard, path)) = found {
            return Some((hazard, path.under(name)));
        }
    }
    in_scalar(value, wanted).map(|hazard| (hazard, Path::root()))
}

fn in_scalar(value: Value, wanted: &[Hazard]) -> Option<Hazard> {
    let hazard = match value.token()? {
        Token::Number => (!value.as_f64()?.is_finite()).then_some(Hazard::NumberOverflow),
        Token::RespelledText => match value.unescape() {
            Ok(text) => text.contains('\0').then_some(Hazard::Nul),
            Err(_) => Some(Hazard::LoneSurrogate),
        },
        _ => None,
    };
    hazard.filter(|hazard| wanted.contains(hazard))
}
