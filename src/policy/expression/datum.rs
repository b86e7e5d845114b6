//! The values that an expression works on. Lists, maps and strings from JSON are read where they lie.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;

use super::budget::StepBudget;
use super::eval_error::EvalErrorKind;
use super::types::Types;
use crate::json::{Kind, Value, significant_digits};

/// From here on, a double no longer holds every integer.
pub const EXACT_INTEGERS_END: f64 = 9_007_199_254_740_992.0;

#[derive(Clone)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    Text(Text<'a>),
    List(Rc<Vec<Datum<'a>>>),
    Map(Rc<Vec<(Datum<'a>, Datum<'a>)>>),
    /// An array or an object. As an item of a list it may be any JSON value, which `read` has yet to convert.
    Json(Value<'a>),
    Type(Types),
    /// The result of `url`, `email` or `path`: its type, and the text that the reader accepted.
    Read(Types, Text<'a>),
}

#[derive(Clone)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Built(Rc<String>),
}

impl Deref for Text<'_> {
    type Target = str;

    #[inline(always)]
    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Built(text) => text,
        }
    }
}

impl<'a> Text<'a> {
    /// Returns `part` as a value. A slice of borrowed text is not copied.
    pub(super) fn part(&self, part: Cow<str>) -> Datum<'a> {
        if let (Self::Borrowed(whole), Cow::Borrowed(part)) = (self, &part) {
            let start = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
            if let Some(same) = whole.get(start..start.wrapping_add(part.len())) {
                return same.into();
            }
        }
        part.into_owned().into()
    }
}

impl<'a> From<&'a str> for Datum<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(Text::Borrowed(text))
    }
}

impl From<String> for Datum<'_> {
    fn from(text: String) -> Self {
        Self::Text(Text::Built(Rc::new(text)))
    }
}

impl<'a> From<Cow<'a, str>> for Datum<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        match text {
            Cow::Borrowed(text) => text.into(),
            Cow::Owned(text) => text.into(),
        }
    }
}

impl<'a> From<Vec<Datum<'a>>> for Datum<'a> {
    fn from(items: Vec<Self>) -> Self {
        Self::List(Rc::new(items))
    }
}

impl<'a> Datum<'a> {
    /// Converts a JSON scalar. Any other value stays as it is.
    pub(super) fn read(self, budget: &mut StepBudget) -> Result<Self, EvalErrorKind> {
        let Self::Json(json) = self else {
            return Ok(self);
        };
        Ok(match json.kind() {
            Kind::Missing => return Err(EvalErrorKind::Missing),
            Kind::Array | Kind::Object => self,
            Kind::Null => Self::Null,
            Kind::Boolean => Self::Bool(json.as_bool() == Some(true)),
            Kind::Number => {
                budget.scan(json.raw())?;
                Self::Double(exact_number(json).ok_or(EvalErrorKind::Inexact)?)
            }
            Kind::String => {
                let text = json.text();
                if let Cow::Owned(unescaped) = &text {
                    budget.copy(unescaped)?;
                }
                text.into()
            }
        })
    }

    /// Returns the value's type. The value must have been through `read`.
    pub(super) fn type_of(&self) -> Types {
        match self {
            Self::Null => Types::NULL,
            Self::Bool(_) => Types::BOOL,
            Self::Int(_) => Types::INT,
            Self::Double(_) => Types::DOUBLE,
            Self::Text(_) => Types::STRING,
            Self::Json(json) if json.is_object() => Types::MAP,
            Self::List(_) | Self::Json(_) => Types::LIST,
            Self::Map(_) => Types::MAP,
            Self::Type(_) => Types::TYPE,
            Self::Read(reader, _) => *reader,
        }
    }

    pub(super) fn boolean(&self) -> Result<bool, EvalErrorKind> {
        if let Self::Bool(holds) = self {
            Ok(*holds)
        } else {
            Err(EvalErrorKind::WrongType)
        }
    }

    pub(super) fn text(&self) -> Result<&Text<'a>, EvalErrorKind> {
        if let Self::Text(text) = self {
            Ok(text)
        } else {
            Err(EvalErrorKind::WrongType)
        }
    }

    /// Returns the items of a list or the keys of a map. Each has yet to go through `read`.
    pub(super) fn items(&self, budget: &mut StepBudget) -> Result<Items<'a>, EvalErrorKind> {
        let keys: Vec<Self> = match self {
            Self::List(items) => return Ok(Items::Built(items.clone(), 0)),
            Self::Json(json) if !json.is_object() => return Ok(Items::Json(json.items())),
            Self::Json(json) => members(*json, budget)?
                .into_iter()
                .map(|(key, _)| key.into())
                .collect(),
            Self::Map(entries) => {
                budget.spend(entries.len())?;
                entries.iter().map(|(key, _)| key.clone()).collect()
            }
            _ => return Err(EvalErrorKind::WrongType),
        };
        Ok(Items::Built(Rc::new(keys), 0))
    }

    /// Returns the items of a list, or else the value alone.
    pub(super) fn listed(self, budget: &mut StepBudget) -> Result<Vec<Self>, EvalErrorKind> {
        let read = |item: Self, budget: &mut StepBudget| {
            let item = item.read(budget)?;
            // A short list can hold one long text many times, and the caller will copy each.
            budget
                .copy(item.text().map_or("", |text| text))
                .map(|()| item)
        };
        if self.type_of() != Types::LIST {
            return Ok(vec![read(self, budget)?]);
        }
        self.items(budget)?.map(|item| read(item, budget)).collect()
    }
}

pub(super) enum Items<'a> {
    Built(Rc<Vec<Datum<'a>>>, usize),
    Json(crate::json::Children<'a>),
}

impl<'a> Iterator for Items<'a> {
    type Item = Datum<'a>;

    fn next(&mut self) -> Option<Datum<'a>> {
        match self {
            Self::Built(items, position) => {
                *position += 1;
                items.get(*position - 1).cloned()
            }
            Self::Json(items) => items.next().map(Datum::Json),
        }
    }
}

pub(super) type MemberList<'a> = Vec<(Cow<'a, str>, Value<'a>)>;

/// Returns an object's members in canonical order. Of a repeated key only the last is kept, as in
/// `JSON.parse`.
pub(super) fn members<'a>(
    object: Value<'a>,
    budget: &mut StepBudget,
) -> Result<MemberList<'a>, EvalErrorKind> {
    for (key, _) in object.members() {
        budget.keep_item().and(budget.copy(key.raw()))?;
    }
    Ok(object.sorted_members())
}

/// Returns the number, or `None` if it is so large that the double stands for a neighbouring
/// integer.
pub(super) fn exact_number(json: Value) -> Option<f64> {
    let number = json.as_f64().filter(|number| number.is_finite())?;
    if number.abs() < EXACT_INTEGERS_END {
        return Some(number);
    }
    // JavaScript writes every double from 1e21 on with an exponent. No id is written that way.
    if number.abs() >= 1e21 && json.raw().bytes().any(|byte| byte | 0x20 == b'e') {
        return Some(number);
    }
    (significant_digits(json.raw()) == significant_digits(&(number.abs() as u128).to_string()))
        .then_some(number)
}

/// Converts the integer to a double, and fails if that would round it.
pub(super) fn exact_double(int: i64) -> Result<f64, EvalErrorKind> {
    let double = int as f64;
    // The conversion back saturates, so it cannot tell the largest integer from the double above it.
    if double as i64 == int && int != i64::MAX {
        Ok(double)
    } else {
        Err(EvalErrorKind::Inexact)
    }
}
