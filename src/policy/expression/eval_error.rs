//! Why an expression has no value for a call.
//!
//! The wording goes to the model whose call was denied. So it names fields, as the rule spells them,
//! and quotes neither data nor the rule's own text.

use std::fmt::{self, Display};

use super::tree::{Form, Node};

/// Naming this many fields is enough for a person or a model to find the cause, however many an
/// expression reads.
const FIELDS_NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvalErrorKind {
    Missing,
    /// This and `NotMap` are errors of what a node looks into, not of what it finds.
    NoSuchItem,
    NotMap,
    WrongType,
    /// Values of different types were compared, which CEL would call unequal.
    Incomparable,
    Inexact,
    /// There was an overflow, a division by zero, or text that is not a number.
    OutOfRange,
    RepeatedKey,
    NotUrl,
    NotEmail,
    NotPath,
    /// The path passes through a link that cannot be read, or that tools would follow to different places.
    LostInLinks,
    NotCommand,
    /// The arguments have a key that differs only in case from the one that is read.
    AmbiguousKey,
    /// Regular expressions disagree on whether a letter of the text is a case of an ASCII letter.
    AmbiguousCase,
    NotAmount,
    /// The caller did not give this fact, as when a session's context was erased.
    NotGiven,
    TooMuchWork,
    /// A pattern of a stored policy is too deep or too large to compile.
    PatternTooLarge,
}

impl EvalErrorKind {
    /// Returns whether this error ends the evaluation, so that no other term can outweigh it.
    pub(super) fn is_final(self) -> bool {
        matches!(self, Self::TooMuchWork | Self::AmbiguousKey)
    }
}

#[derive(Clone, Copy)]
pub struct EvalError<'a> {
    pub kind: EvalErrorKind,
    node: &'a Node,
}

impl<'a> EvalError<'a> {
    pub(super) fn new(kind: EvalErrorKind, node: &'a Node) -> Self {
        Self { kind, node }
    }
}

impl Display for EvalError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let predicate = match self.kind {
            EvalErrorKind::TooMuchWork => {
                return f.write_str("the input is too large for the rules' step budget");
            }
            EvalErrorKind::PatternTooLarge => {
                return f.write_str("a pattern in the rule is too large to run");
            }
            EvalErrorKind::Missing => "is missing",
            EvalErrorKind::NoSuchItem => "lacks an item that the rule reads",
            EvalErrorKind::WrongType | EvalErrorKind::NotMap => "has the wrong type",
            EvalErrorKind::Incomparable => "is not of the type that it is compared with",
            EvalErrorKind::Inexact => {
                "is an integer that a double cannot hold exactly; send it as a string"
            }
            EvalErrorKind::OutOfRange => "does not give a number in range",
            EvalErrorKind::RepeatedKey => "repeats a key of a map",
            EvalErrorKind::NotUrl => "is not a plain absolute URL",
            EvalErrorKind::NotEmail => "is not one plain email address",
            EvalErrorKind::NotPath => "is not a plain absolute path",
            EvalErrorKind::LostInLinks => {
                "passes through a symbolic link that cannot be followed to one place"
            }
            EvalErrorKind::AmbiguousKey => {
                "is read, but a key of the call differs from it only in case"
            }
            EvalErrorKind::NotCommand => "is not one plain shell command",
            EvalErrorKind::AmbiguousCase => "holds a letter whose case is ambiguous",
            EvalErrorKind::NotAmount => "is not an amount of zero or more",
            EvalErrorKind::NotGiven => "is not available",
        };
        let is_in_container =
            matches!(self.kind, EvalErrorKind::NoSuchItem | EvalErrorKind::NotMap);
        let subject = self
            .node
            .operands
            .first()
            .filter(|_| is_in_container)
            .unwrap_or(self.node);
        let fields = fields_read_by(subject).join(" or ");
        write!(
            f,
            "{} {predicate}",
            if fields.is_empty() {
                "a value in the rule"
            } else {
                &fields
            }
        )
    }
}

/// Returns the first few fields that the node's value comes from, such as `args.items[].price`.
pub(super) fn fields_read_by(node: &Node) -> Vec<String> {
    let mut fields = Vec::new();
    let mut suffix = String::new();
    let mut sources = node.operands.as_slice();
    match &node.form {
        Form::Variable(variable) => fields.push(variable.name().into()),
        Form::Value(name) => fields.push(["values.", name].concat()),
        Form::Item { of, .. } => fields.extend(of.iter().map(|field| [field, "[]"].concat())),
        Form::Field(name) | Form::Has(name) => suffix = [".", name].concat(),
        Form::OptionalFields(names) => suffix = [".", &names.join(".")].concat(),
        Form::Index => suffix = "[]".into(),
        _ => {}
    }
    if !suffix.is_empty() || matches!(node.form, Form::Loop(_)) {
        sources = sources.get(..1).unwrap_or(sources);
    }
    for field in sources
        .iter()
        .flat_map(fields_read_by)
        .map(|field| field + &suffix)
    {
        if fields.len() < FIELDS_NAMED && !fields.contains(&field) {
            fields.push(field);
        }
    }
    fields
}
