//! A place inside a JSON value.

use std::fmt::{self, Display, Write};

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Segment {
    Key(String),
    Index(usize),
}

impl From<&str> for Segment {
    fn from(key: &str) -> Self {
        Self::Key(key.into())
    }
}

impl From<&String> for Segment {
    fn from(key: &String) -> Self {
        Self::Key(key.clone())
    }
}

impl From<usize> for Segment {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

/// A path into a JSON value, which is shown as `$.input.rows[0]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Path(Vec<Segment>);

impl Path {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|&key| key.into()).collect())
    }

    pub fn then(mut self, child: impl Into<Segment>) -> Self {
        self.0.push(child.into());
        self
    }

    pub fn under(mut self, parent: impl Into<Segment>) -> Self {
        self.0.insert(0, parent.into());
        self
    }

    /// Returns the RFC 6901 form, such as `/input/rows/0`.
    pub fn pointer(&self) -> String {
        let step = |segment: &Segment| match segment {
            Segment::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
            Segment::Index(index) => format!("/{index}"),
        };
        self.0.iter().map(step).collect()
    }
}

impl From<&serde_path_to_error::Path> for Path {
    fn from(path: &serde_path_to_error::Path) -> Self {
        use serde_path_to_error::Segment::{Enum, Map, Seq, Unknown};
        let segments = path.iter().filter_map(|segment| match segment {
            Map { key } => Some(key.as_str().into()),
            Seq { index } => Some((*index).into()),
            Enum { .. } | Unknown => None,
        });
        Self(segments.collect())
    }
}

impl Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_char('$')?;
        self.0.iter().try_for_each(|segment| match segment {
            Segment::Key(key) => write!(f, ".{key}"),
            Segment::Index(index) => write!(f, "[{index}]"),
        })
    }
}
