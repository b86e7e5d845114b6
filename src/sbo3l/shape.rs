//! Checks a value against a table of constraints, finding the same first mistake as the daemon:
//! in each object, bad values in key order, then an unknown key, then a missing one.
//!
//! Only the formats that SBO3L defines use this, because their errors must be the daemon's word for word.
//! Any other input is a type that `Value::decode` reads.

use url::Url;

use crate::calendar::parse_rfc3339;
use crate::error::excerpt;
use crate::json::{Kind, Path, Value, to_json};

pub(super) const ANY: usize = usize::MAX;

pub(super) enum TextForm {
    Any,
    Url,
    DateTime,
    /// The schema's pattern, for messages, and the test that it stands for.
    Pattern(&'static str, fn(&str) -> bool),
}

pub(super) enum Shape {
    Null,
    One,
    /// A string, with its least and greatest length in code points, and its form.
    Text(usize, usize, TextForm),
    Choice(&'static [&'static str]),
    /// An object with these fields. The number says how many of them, from the first on, are
    /// required.
    Object(usize, &'static [(&'static str, Shape)]),
    /// Words for what the value must be, and the function that tests it.
    Test(&'static str, fn(Value) -> bool),
    /// The schema's keyword, for messages, and the alternatives.
    Either(&'static str, &'static [Shape]),
}

pub struct InvalidShape {
    pub code: &'static str,
    pub title: &'static str,
    pub path: Path,
    problem: String,
}

const TITLE: &str = "Invalid APRP request";
const MISSING: &str = "schema.missing_field";
const UNKNOWN: &str = "schema.unknown_field";
pub(super) const WRONG_TYPE: &str = "schema.wrong_type";
const OUT_OF_RANGE: &str = "schema.value_out_of_range";

impl InvalidShape {
    /// Describes the mistake in the daemon's words, which models and programs already know how to
    /// read.
    pub fn detail(&self) -> String {
        match self.code {
            MISSING => format!("{MISSING} {}", self.problem),
            UNKNOWN => format!("{UNKNOWN} at {}", self.path.pointer()),
            code => format!("{code} at {}: {}", self.path.pointer(), self.problem),
        }
    }

    pub(super) fn about(code: &'static str, value: Value, problem: &str) -> Self {
        let shown = value.canonical().unwrap_or_else(|_| to_json(&value));
        Self {
            code,
            title: TITLE,
            path: Path::root(),
            problem: format!("{} {problem}", excerpt(shown.as_str(), 4_096)),
        }
    }

    pub(super) fn under(self, key: &str) -> Self {
        Self {
            path: self.path.under(key),
            ..self
        }
    }
}

impl Shape {
    pub fn check(&self, value: Value) -> Result<(), InvalidShape> {
        let problem = match self {
            Self::Null if value.kind() != Kind::Null => "is not null".into(),
            Self::One if value.as_f64() != Some(1.0) => "is not 1".into(),
            Self::Choice(names) if !names.iter().any(|name| value.is(name)) => {
                format!("is not one of {}", to_json(names).as_str())
            }
            Self::Either(keyword, shapes)
                if shapes.iter().all(|shape| shape.check(value).is_err()) =>
            {
                format!("is not valid under any of the schemas listed in the '{keyword}' keyword")
            }
            Self::Test(expected, test) if !test(value) => format!("is not {expected}"),
            Self::Object(required, fields) => return check_object(value, *required, fields),
            Self::Text(min, max, form) => {
                let text = value.as_str().ok_or_else(|| {
                    InvalidShape::about(WRONG_TYPE, value, "is not of type \"string\"")
                })?;
                match (text.chars().count(), form) {
                    (length, _) if length > *max => format!("is longer than {max} characters"),
                    (0, _) if *min == 1 => "is shorter than 1 character".into(),
                    (length, _) if length < *min => format!("is shorter than {min} characters"),
                    (_, TextForm::Url) if Url::parse(&text).is_err() => "is not a \"uri\"".into(),
                    (_, TextForm::DateTime) if parse_rfc3339(&text).is_none() => {
                        "is not a \"date-time\"".into()
                    }
                    (_, TextForm::Pattern(pattern, test)) if !test(&text) => {
                        format!("does not match \"{pattern}\"")
                    }
                    _ => return Ok(()),
                }
            }
            _ => return Ok(()),
        };
        Err(InvalidShape::about(OUT_OF_RANGE, value, &problem))
    }
}

fn check_object(
    value: Value,
    required: usize,
    fields: &[(&str, Shape)],
) -> Result<(), InvalidShape> {
    if !value.is_object() {
        return Err(InvalidShape::about(
            WRONG_TYPE,
            value,
            "is not of type \"object\"",
        ));
    }
    let mut unknown = None;
    let mut required_found = 0;
    for (key, member) in value.sorted_members() {
        match fields
            .iter()
            .enumerate()
            .find(|(_, (name, _))| *name == key)
        {
            Some((place, (name, shape))) => {
                shape.check(member).map_err(|invalid| invalid.under(name))?;
                required_found += usize::from(place < required);
            }
            None => unknown = unknown.or(Some(key)),
        }
    }
    if let Some(key) = unknown {
        return Err(InvalidShape {
            code: UNKNOWN,
            title: TITLE,
            path: Path::of(&[excerpt(&key, 4_096)]),
            problem: String::new(),
        });
    }
    if required_found == required {
        return Ok(());
    }
    match fields
        .iter()
        .take(required)
        .find(|(name, _)| value.get(name).is_missing())
    {
        Some((name, _)) => Err(InvalidShape {
            code: MISSING,
            title: TITLE,
            path: Path::of(&[name]),
            problem: (*name).into(),
        }),
        None => Ok(()),
    }
}
