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

/// How a value is reached from its container.
#[derive(Clone, Copy)]
enum Step<'d> {
    Index(usize),
    Key(Value<'d>),
}

/// Walks depth first. It keeps a stack of its own, since 2,000 levels would not fit in the engine's.
fn locate(root: Value, wanted: &[Hazard]) -> Option<(Hazard, Path)> {
    let (mut steps, mut members) = (Vec::new(), Vec::new());
    let (mut value, mut unvisited) = (root, Vec::new());
    let hazard = loop {
        let in_key = match steps.last() {
            Some(Step::Key(key)) => in_key(*key, value, wanted),
            _ => None,
        };
        if let Some(hazard) = in_key.or_else(|| in_scalar(value, wanted)) {
            break hazard;
        }
        let (depth, first_child) = (steps.len(), unvisited.len());
        push_sorted(value, &mut members);
        unvisited.extend(members.drain(..).map(|member| (depth, Step::Key(member.key()), member.value)));
        unvisited.extend(value.items().enumerate().map(|(index, item)| (depth, Step::Index(index), item)));
        unvisited.get_mut(first_child..)?.reverse();

        let (depth, step, next) = unvisited.pop()?;
        steps.truncate(depth);
        steps.push(step);
        value = next;
    };
    let path = steps.into_iter().fold(Path::root(), |path, step| match step {
        Step::Index(index) => path.then(index),
        Step::Key(key) => path.then(&*key.text()),
    });
    Some((hazard, path))
}

fn in_key(key: Value, value: Value, wanted: &[Hazard]) -> Option<Hazard> {
    let poisons = key.is("__proto__") || (key.is("constructor") && !value.get("prototype").is_missing());
    if poisons && wanted.contains(&Hazard::PrototypeKey) {
        Some(Hazard::PrototypeKey)
    } else {
        in_scalar(key, wanted)
    }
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
