//! The functions and methods of the language: what each takes, and what it does.

use std::borrow::Cow;

use super::datum::{Datum, Text};
use super::eval_error::EvalErrorKind;
use super::operators::Operators;
use super::readers;
use super::types::Types;
use crate::json::Number;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Function {
    Size,
    Contains,
    StartsWith,
    EndsWith,
    Matches,
    LowerAscii,
    UpperAscii,
    Trim,
    Split,
    Int,
    Double,
    String,
    Type,
    Url,
    GetScheme,
    GetHostname,
    GetPort,
    GetEscapedPath,
    Email,
    GetAddress,
    GetDomain,
    Path,
    Within,
    Glob,
    Words,
}

/// Whether it is called as `f(x)`, as `x.f()`, or either way.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CallStyle {
    Global,
    Method,
    Either,
}

pub(super) struct Signature {
    pub name: &'static str,
    pub function: Function,
    style: CallStyle,
    /// A method's receiver comes first.
    pub parameters: &'static [Types],
    /// The result's type. A list is always a list of strings.
    pub result: Types,
}

const SIGNATURES: &[Signature] = {
    use CallStyle::{Either, Global, Method};
    const fn row(
        name: &'static str,
        function: Function,
        style: CallStyle,
        parameters: &'static [Types],
        result: Types,
    ) -> Signature {
        Signature {
            name,
            function,
            style,
            parameters,
            result,
        }
    }
    const STRING: Types = Types::STRING;
    const NUMERIC: Types = Types::NUMBER.or(STRING);
    &[
        row(
            "size",
            Function::Size,
            Either,
            &[Types::CONTAINER.or(STRING)],
            Types::INT,
        ),
        row(
            "contains",
            Function::Contains,
            Method,
            &[STRING, STRING],
            Types::BOOL,
        ),
        row(
            "startsWith",
            Function::StartsWith,
            Method,
            &[STRING, STRING],
            Types::BOOL,
        ),
        row(
            "endsWith",
            Function::EndsWith,
            Method,
            &[STRING, STRING],
            Types::BOOL,
        ),
        row(
            "matches",
            Function::Matches,
            Either,
            &[STRING, STRING],
            Types::BOOL,
        ),
        row(
            "lowerAscii",
            Function::LowerAscii,
            Method,
            &[STRING],
            STRING,
        ),
        row(
            "upperAscii",
            Function::UpperAscii,
            Method,
            &[STRING],
            STRING,
        ),
        row("trim", Function::Trim, Method, &[STRING], STRING),
        row(
            "split",
            Function::Split,
            Method,
            &[STRING, STRING, Types::INT],
            Types::LIST,
        ),
        row("int", Function::Int, Global, &[NUMERIC], Types::INT),
        row(
            "double",
            Function::Double,
            Global,
            &[NUMERIC],
            Types::DOUBLE,
        ),
        row(
            "string",
            Function::String,
            Global,
            &[NUMERIC.or(Types::BOOL)],
            STRING,
        ),
        row("type", Function::Type, Global, &[Types::PLAIN], Types::TYPE),
        row("url", Function::Url, Global, &[STRING], Types::URL),
        row(
            "getScheme",
            Function::GetScheme,
            Method,
            &[Types::URL],
            STRING,
        ),
        row(
            "getHostname",
            Function::GetHostname,
            Method,
            &[Types::URL],
            STRING,
        ),
        row("getPort", Function::GetPort, Method, &[Types::URL], STRING),
        row(
            "getEscapedPath",
            Function::GetEscapedPath,
            Method,
            &[Types::URL],
            STRING,
        ),
        row("email", Function::Email, Global, &[STRING], Types::EMAIL),
        row(
            "getAddress",
            Function::GetAddress,
            Method,
            &[Types::EMAIL],
            STRING,
        ),
        row(
            "getDomain",
            Function::GetDomain,
            Method,
            &[Types::EMAIL],
            STRING,
        ),
        row("path", Function::Path, Global, &[STRING], Types::PATH),
        row(
            "within",
            Function::Within,
            Method,
            &[Types::PATH, STRING],
            Types::BOOL,
        ),
        row(
            "glob",
            Function::Glob,
            Method,
            &[Types::PATH, STRING],
            Types::BOOL,
        ),
        row("words", Function::Words, Global, &[STRING], Types::LIST),
    ]
};

impl Signature {
    fn all(is_method: bool) -> impl Iterator<Item = &'static Self> {
        let other_style = if is_method {
            CallStyle::Global
        } else {
            CallStyle::Method
        };
        SIGNATURES
            .iter()
            .filter(move |signature| signature.style != other_style)
    }

    pub fn find(name: &str, is_method: bool) -> Option<&'static Self> {
        Self::all(is_method).find(|signature| signature.name == name)
    }

    pub fn names(is_method: bool) -> impl Iterator<Item = &'static str> {
        Self::all(is_method).map(|signature| signature.name)
    }

    /// Returns whether it is `url`, `email` or `path`, whose result only their methods can use.
    pub fn is_reader(&self) -> bool {
        !self.result.overlaps(Types::PLAIN)
    }

    pub fn call<'a>(
        &self,
        arguments: &[Datum<'a>],
        operators: &mut Operators<'a, '_>,
    ) -> Result<Datum<'a>, EvalErrorKind> {
        if !arguments
            .iter()
            .zip(self.parameters)
            .all(|(argument, wanted)| wanted.overlaps(argument.type_of()))
        {
            return Err(EvalErrorKind::WrongType);
        }
        Ok(match (self.function, arguments) {
            (Function::Type, [value]) => Datum::Type(value.type_of()),
            (_, [Datum::Text(text) | Datum::Read(_, text), rest @ ..]) => {
                self.call_on_text(text, rest, operators)?
            }
            (Function::Size, [container]) => Datum::Int(operators.size(container)? as i64),
            (Function::Int, [Datum::Double(number)]) => {
                let is_in_range = number.abs() < i64::MAX as f64;
                is_in_range
                    .then_some(Datum::Int(*number as i64))
                    .ok_or(EvalErrorKind::OutOfRange)?
            }
            (Function::Double, [Datum::Int(number)]) => Datum::Double(*number as f64),
            (Function::Int | Function::Double, [same]) => same.clone(),
            (Function::String, [scalar]) => {
                operators.budget.keep_item()?;
                match scalar {
                    Datum::Int(number) => number.to_string().into(),
                    Datum::Double(number) => Number(*number).to_string().into(),
                    _ => if scalar.boolean()? { "true" } else { "false" }.into(),
                }
            }
            _ => return Err(EvalErrorKind::WrongType),
        })
    }

    fn call_on_text<'a>(
        &self,
        text: &Text<'a>,
        rest: &[Datum<'a>],
        operators: &mut Operators<'a, '_>,
    ) -> Result<Datum<'a>, EvalErrorKind> {
        let budget = &mut *operators.budget;
        let other: &str = rest
            .first()
            .map_or(Ok(""), |other| other.text().map(|other| &**other))?;
        budget.scan(other)?;
        match self.function {
            Function::StartsWith | Function::EndsWith | Function::String => {}
            Function::Size | Function::Contains => budget.scan(text)?,
            _ => budget.copy(text)?,
        }
        let url = || readers::url(text).ok_or(EvalErrorKind::NotUrl);
        let email = || readers::email(text).ok_or(EvalErrorKind::NotEmail);
        let accepted = || Datum::Read(self.result, text.clone());
        Ok(match self.function {
            Function::Size => Datum::Int(text.chars().count() as i64),
            Function::Contains => Datum::Bool(text.contains(other)),
            Function::StartsWith => Datum::Bool(text.starts_with(other)),
            Function::EndsWith => Datum::Bool(text.ends_with(other)),
            Function::LowerAscii => text.part(lower_case(text)),
            Function::UpperAscii => text.to_ascii_uppercase().into(),
            Function::Trim => text.part(text.trim().into()),
            Function::Int => Datum::Int(text.parse().or(Err(EvalErrorKind::OutOfRange))?),
            Function::Double => Datum::Double(parse_double(text).ok_or(EvalErrorKind::OutOfRange)?),
            Function::String => Datum::Text(text.clone()),
            Function::Url => url().map(|_| accepted())?,
            Function::GetScheme => text.part(lower_case(url()?.scheme)),
            Function::GetHostname => text.part(lower_case(url()?.host)),
            Function::GetPort => text.part(url()?.port.into()),
            Function::GetEscapedPath => text.part(url()?.escaped_path()),
            Function::Email => email().map(|_| accepted())?,
            Function::GetAddress => email().map(|_| text.part(lower_case(text)))?,
            Function::GetDomain => text.part(lower_case(email()?.domain)),
            Function::Path => readers::path(text)
                .map(|_| accepted())
                .ok_or(EvalErrorKind::NotPath)?,
            Function::Within => {
                let path = operators.follow(text)?;
                let folder = operators.follow(other)?;
                let (path, folder) = readers::path(&path)
                    .zip(readers::path(&folder))
                    .ok_or(EvalErrorKind::NotPath)?;
                Datum::Bool(path.is_within(&folder))
            }
            Function::Split | Function::Words => {
                let mut parts = Vec::new();
                let mut keep =
                    |part: Cow<str>| budget.keep_item().map(|()| parts.push(text.part(part)));
                match (self.function, rest) {
                    (Function::Words, _) => readers::words(text, &mut keep)?,
                    // A negative limit means no limit.
                    (_, [_, Datum::Int(limit)]) => split(
                        text,
                        other,
                        (*limit).try_into().unwrap_or(usize::MAX),
                        &mut keep,
                    )?,
                    _ => split(text, other, usize::MAX, &mut keep)?,
                }
                parts.into()
            }
            // The first is answered above, and the others have nodes of their own.
            Function::Type | Function::Matches | Function::Glob => {
                return Err(EvalErrorKind::WrongType);
            }
        })
    }
}

fn lower_case(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

/// Digits that overflow a double are an error, not infinity.
fn parse_double(text: &str) -> Option<f64> {
    text.parse::<f64>()
        .ok()
        .filter(|number| number.is_finite() || !text.bytes().any(|byte| byte.is_ascii_digit()))
}

/// Splits the text into at most `limit` parts, of which the last has the rest. An empty separator
/// splits between letters.
fn split(
    text: &str,
    separator: &str,
    limit: usize,
    keep: &mut readers::KeepPart,
) -> Result<(), EvalErrorKind> {
    if limit == 0 || (text.is_empty() && separator.is_empty()) {
        return Ok(());
    }
    let cuts = text.match_indices(separator).map(|(cut, _)| cut);
    let mut start = 0;
    for cut in cuts
        .filter(|&cut| !separator.is_empty() || (cut != 0 && cut != text.len()))
        .take(limit - 1)
    {
        keep(text.get(start..cut).unwrap_or("").into())?;
        start = cut + separator.len();
    }
    keep(text.get(start..).unwrap_or("").into())
}
