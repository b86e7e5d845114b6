//! A parsed expression.

use std::rc::Rc;

use super::functions::Signature;
use super::pattern::Pattern;
use super::readers::Glob;
use super::types::{Types, ValueShape};

/// A fact of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable {
    Args,
    Context,
    Agent,
    Role,
    Skill,
    Ran,
    OpenedBy,
    Subject,
    OnBehalfOf,
}

impl Variable {
    pub(super) const ALL: [Self; 9] = [
        Self::Args,
        Self::Context,
        Self::Agent,
        Self::Role,
        Self::Skill,
        Self::Ran,
        Self::OpenedBy,
        Self::Subject,
        Self::OnBehalfOf,
    ];

    pub(super) fn bit(self) -> u16 {
        1 << self as u8
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Args => "args",
            Self::Context => "context",
            Self::Agent => "agent",
            Self::Role => "role",
            Self::Skill => "skill",
            Self::Ran => "session.ran",
            Self::OpenedBy => "session.openedBy",
            Self::Subject => "session.subject",
            Self::OnBehalfOf => "session.onBehalfOf",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    In,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Loop {
    All,
    Exists,
    ExistsOne,
    Map,
    Filter,
}

/// What a node does. Where its operands are not obvious, the comment lists them.
pub(super) enum Form {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    Text(String),
    Type(Types),
    Variable(Variable),
    /// A read of `values.name`.
    Value(String),
    /// The variable of the loop that lies inside `depth` others, and the fields that it goes through.
    Item {
        depth: usize,
        of: Rc<Vec<String>>,
    },
    List,
    /// The operands are a key, its value, the next key, and so on.
    Map,
    Field(String),
    Has(String),
    /// In `.?a.b.orValue(x)`, the operands are the map and then the fallback.
    OptionalFields(Vec<String>),
    Index,
    Not,
    Negate,
    Binary(Operator),
    /// A whole chain of `&&`, so that a long one is not a deep one.
    And,
    Or,
    /// The conditional operator, `?:`.
    Choice,
    /// The operands are the list or map, then the body. `map` may have a condition before its body.
    Loop(Loop),
    /// A method's receiver comes first.
    Call(&'static Signature),
    Matches(Box<Pattern>),
    Glob(Box<Glob>),
}

pub(super) struct Node {
    pub form: Form,
    pub operands: Vec<Node>,
    /// The byte offset that a mistake in this node points at.
    pub at: usize,
    pub shape: ValueShape,
    /// The node's height is at most `limits::EXPRESSION_DEPTH`, which bounds every recursion over
    /// the tree.
    pub height: u8,
}

impl Node {
    pub fn walk<'n>(&'n self, visit: &mut dyn FnMut(&'n Self)) {
        visit(self);
        self.operands.iter().for_each(|operand| operand.walk(visit));
    }

    pub fn literal_text(&self) -> Option<&str> {
        if let Form::Text(text) = &self.form {
            Some(text)
        } else {
            None
        }
    }
}
