//! A mistake in something that a user wrote: where it is, and what would be right.

use super::{Path, Segment};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {problem}")]
pub struct Invalid {
    path: Path,
    problem: String,
}

impl Invalid {
    pub fn at(path: Path, problem: impl Into<String>) -> Self {
        Self {
            path,
            problem: problem.into(),
        }
    }

    pub fn field(name: &str, problem: &str) -> Self {
        Self::at(Path::of(&[name]), problem)
    }

    /// Puts a message of serde's into our words. These suggest the nearest name, and never quote a value of
    /// the wrong type, which may be a key. A type's own message passes unchanged.
    pub fn from_serde(path: Path, message: &str) -> Self {
        let after = |start: &str| message.strip_prefix(start);
        if let Some(name) = after("missing field `") {
            Self::at(path.then(name.trim_end_matches('`')), "is required")
        } else if let Some((name, known)) = after("unknown field `").and_then(name_and_choices) {
            Self::at(path, format!("unknown key; {}", suggestion(name, &known)))
        } else if let Some((name, known)) = after("unknown variant `").and_then(name_and_choices) {
            Self::at(
                path,
                format!(
                    "\"{name}\" is not allowed here; {}",
                    suggestion(name, &known)
                ),
            )
        } else if let Some((_, expected)) = after("invalid type: ")
            .or(after("invalid value: "))
            .and_then(|rest| rest.rsplit_once(", expected "))
        {
            Self::at(path, format!("must be {}", in_json_terms(expected)))
        } else {
            Self::at(path, message)
        }
    }

    pub fn under(self, parent: impl Into<Segment>) -> Self {
        Self {
            path: self.path.under(parent),
            ..self
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn problem(&self) -> &str {
        &self.problem
    }

    /// Returns whether the mistake is a value of another type where a string belongs.
    pub fn expects_string(&self) -> bool {
        self.problem == "must be a string"
    }

    /// Refuses `field` with `problem` unless the condition holds.
    pub fn unless(holds: bool, field: &str, problem: &str) -> Result<(), Self> {
        if holds {
            Ok(())
        } else {
            Err(Self::field(field, problem))
        }
    }
}

/// Splits ``x`, expected one of `a`, `b` ``. It searches from the end, since the user chose the first name.
fn name_and_choices(text: &str) -> Option<(&str, Vec<&str>)> {
    let (name, choices) = text
        .rsplit_once("`, expected ")
        .or_else(|| text.rsplit_once("`, there are no "))?;
    Some((name, choices.split('`').skip(1).step_by(2).collect()))
}

fn in_json_terms(expected: &str) -> &str {
    match expected {
        "a boolean" => "true or false",
        "f64" => "a number",
        "a sequence" => "a list",
        "a map" => "an object",
        _ if expected.starts_with("struct ") => "an object",
        _ if expected.starts_with("enum ") => "a string",
        _ => expected,
    }
}

/// Returns the end of a message about `wrong`: the nearest known name, or else the choices.
pub fn suggestion(wrong: &str, known: &[&str]) -> String {
    let typed: String = wrong
        .chars()
        .take(100)
        .map(|letter| letter.to_ascii_lowercase())
        .collect();
    let distance = |name: &str| strsim::levenshtein(&typed, &name.to_ascii_lowercase());
    let nearest = known
        .iter()
        .map(|name| (distance(name), name))
        .min_by_key(|(distance, _)| *distance);
    match nearest {
        None => "none is declared".into(),
        Some((distance, name)) if distance <= 1 + name.len() / 3 => {
            format!("did you mean \"{name}\"?")
        }
        Some(_) => format!(
            "expected one of: {}",
            known.get(..20).unwrap_or(known).join(", ")
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde::de::value::Error;
    use serde::de::{Error as _, Unexpected};

    use super::{Invalid, Path};

    /// Fails if a release of serde changes the wording that `from_serde` reads.
    #[test]
    fn each_of_serdes_messages_is_put_into_our_words() {
        let secret = Unexpected::Str("secret, expected nothing");
        let cases = [
            (Error::missing_field("name"), "$.name: is required"),
            (
                Error::unknown_field("nmae", &["name"]),
                "$: unknown key; did you mean \"name\"?",
            ),
            (
                Error::unknown_field("x`, expected `y", &["a", "b"]),
                "$: unknown key; expected one of: a, b",
            ),
            (
                Error::unknown_field("x", &[]),
                "$: unknown key; none is declared",
            ),
            (
                Error::unknown_variant("dney", &["allow", "ask", "deny"]),
                "$: \"dney\" is not allowed here; did you mean \"deny\"?",
            ),
            (
                Error::invalid_type(secret, &"a boolean"),
                "$: must be true or false",
            ),
            (
                Error::invalid_value(secret, &"struct Limits"),
                "$: must be an object",
            ),
            (Error::custom("must be odd"), "$: must be odd"),
        ];
        for (error, expected) in cases {
            assert_eq!(
                Invalid::from_serde(Path::root(), &error.to_string()).to_string(),
                expected
            );
        }
    }
}
