//! The rule language of a payment policy: parsing and evaluation. Errors use the daemon's words.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Display};

use crate::json::{Number, to_json};
use crate::limits::{EXPRESSION_CHARS, EXPRESSION_DEPTH};

/// The payee chooses the case of an address, so a rule must not tell two spellings apart.
pub const RECIPIENT_ADDRESS: &str = "input.recipient.address";

#[derive(Clone, Debug, PartialEq)]
pub enum Scalar<'a> {
    Null,
    Boolean(bool),
    Number(f64),
    Text(Cow<'a, str>),
}

/// Why a path gives a rule no value.
pub enum NoValue {
    Missing,
    /// It leads to an object or a list.
    NotScalar,
}

/// Returns the value at a dotted path.
pub type Context<'c, 'a> = &'c dyn Fn(&str) -> Result<Scalar<'a>, NoValue>;

/// An operator's spelling, the daemon's name for it, and the orderings that satisfy it.
type Comparison = (&'static str, &'static str, &'static [Ordering]);

const COMPARISONS: [Comparison; 6] = {
    use Ordering::{Equal, Greater, Less};
    [
        ("==", "Eq", &[Equal]),
        ("!=", "Ne", &[Less, Greater]),
        ("<=", "Le", &[Less, Equal]),
        (">=", "Ge", &[Greater, Equal]),
        ("<", "Lt", &[Less]),
        (">", "Gt", &[Greater]),
    ]
};

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Literal(Scalar<'static>),
    Name(String),
    Compare(Comparison),
    And,
    Or,
    Not,
    Dot,
    Open,
    Close,
}

#[derive(Debug)]
enum Node {
    Literal(Scalar<'static>),
    Path(String),
    Not(Box<Node>),
    /// The operands, and the value of one that settles them all: true for `or`, false for `and`.
    Chain(Vec<Node>, bool),
    Compare(Comparison, Box<[Node; 2]>),
}

#[derive(Debug, PartialEq, Eq)]
pub enum ExpressionError {
    /// The expression is past one of the stated limits.
    TooLarge,
    Broken(String),
}

#[derive(Debug)]
pub struct PaymentExpression(Node);

impl PaymentExpression {
    pub fn parse(text: &str) -> Result<Self, ExpressionError> {
        if text.chars().nth(EXPRESSION_CHARS).is_some() {
            return Err(ExpressionError::TooLarge);
        }
        let mut tokens = tokenize(text)
            .map_err(|problem| ExpressionError::Broken(format!("tokenize: {problem}")))?;
        tokens.reverse();
        let node = chain(&mut tokens, Token::Or, 0)?;
        if tokens.is_empty() {
            Ok(Self(node))
        } else {
            Err(unparsed("unexpected tokens after the expression"))
        }
    }

    pub fn holds(&self, context: Context) -> Result<bool, String> {
        Evaluation {
            context,
            short_circuit: true,
        }
        .whole(&self.0)
    }

    /// Returns each path that `==` or `!=` compares with a text, and that text.
    pub fn compared_texts(&self) -> Vec<(&str, &str)> {
        let mut found = Vec::new();
        let mut nodes = vec![&self.0];
        while let Some(node) = nodes.pop() {
            match node {
                Node::Literal(_) | Node::Path(_) => {}
                Node::Not(operand) => nodes.push(operand),
                Node::Chain(operands, _) => nodes.extend(operands.iter().rev()),
                Node::Compare(comparison, operands) => match path_and_text(*comparison, operands) {
                    Some(compared) => found.push(compared),
                    None => nodes.extend(operands.iter().rev()),
                },
            }
        }
        found
    }

    /// Evaluates every part, to find a fault that a short circuit would hide.
    pub fn first_fault(&self, sample: Context) -> Option<String> {
        Evaluation {
            context: sample,
            short_circuit: false,
        }
        .whole(&self.0)
        .err()
    }
}

fn path_and_text((spelling, ..): Comparison, operands: &[Node; 2]) -> Option<(&str, &str)> {
    match operands {
        [Node::Path(path), Node::Literal(Scalar::Text(text))]
        | [Node::Literal(Scalar::Text(text)), Node::Path(path)]
            if matches!(spelling, "==" | "!=") =>
        {
            Some((path, text))
        }
        _ => None,
    }
}

fn tokenize(text: &str) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let offset = text.len() - rest.len();
        let run = |fits: fn(&u8) -> bool| 1 + rest.bytes().skip(1).take_while(fits).count();
        let is_number = rest
            .strip_prefix('-')
            .unwrap_or(rest)
            .starts_with(|letter: char| letter.is_ascii_digit());
        let (token, length) = match first {
            '(' => (Token::Open, 1),
            ')' => (Token::Close, 1),
            '.' => (Token::Dot, 1),
            '"' => quoted(rest).ok_or_else(|| format!("unterminated string at offset {offset}"))?,
            _ if is_number => {
                let length = run(|byte| byte.is_ascii_digit() || *byte == b'.');
                let number = rest.get(..length).and_then(|digits| digits.parse().ok());
                (
                    Token::Literal(Scalar::Number(
                        number.ok_or_else(|| format!("invalid number at offset {offset}"))?,
                    )),
                    length,
                )
            }
            'a'..='z' | 'A'..='Z' | '_' => {
                let length = run(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
                (word(rest.get(..length).unwrap_or("")), length)
            }
            _ => match COMPARISONS
                .into_iter()
                .find(|(spelling, ..)| rest.starts_with(spelling))
            {
                Some(comparison) => (Token::Compare(comparison), comparison.0.len()),
                None => return Err(format!("unexpected character '{first}' at offset {offset}")),
            },
        };
        tokens.push(token);
        rest = rest.get(length..).unwrap_or("").trim_start();
    }
    Ok(tokens)
}

fn word(name: &str) -> Token {
    match name {
        "and" => Token::And,
        "or" => Token::Or,
        "not" => Token::Not,
        "true" | "false" => Token::Literal(Scalar::Boolean(name == "true")),
        "null" => Token::Literal(Scalar::Null),
        _ => Token::Name(name.into()),
    }
}

fn quoted(source: &str) -> Option<(Token, usize)> {
    let mut text = String::new();
    let mut letters = source.char_indices().skip(1);
    loop {
        match letters.next()? {
            (at, '"') => return Some((Token::Literal(Scalar::Text(text.into())), at + 1)),
            (_, '\\') => text.push(letters.next()?.1),
            (_, letter) => text.push(letter),
        }
    }
}

fn unparsed(problem: &str) -> ExpressionError {
    ExpressionError::Broken(format!("parse: {problem}"))
}

/// Consumes the next token if it is `wanted`. `tokens` is reversed, so the next one is its last.
fn take(tokens: &mut Vec<Token>, wanted: &Token) -> bool {
    tokens.pop_if(|token| token == wanted).is_some()
}

fn chain(tokens: &mut Vec<Token>, joiner: Token, depth: usize) -> Result<Node, ExpressionError> {
    let is_or = joiner == Token::Or;
    let mut operands = Vec::new();
    loop {
        let operand = if is_or {
            chain(tokens, Token::And, depth)?
        } else {
            negation(tokens, depth)?
        };
        let goes_on = take(tokens, &joiner);
        if !goes_on && operands.is_empty() {
            return Ok(operand);
        }
        operands.push(operand);
        if !goes_on {
            return Ok(Node::Chain(operands, is_or));
        }
    }
}

fn negation(tokens: &mut Vec<Token>, depth: usize) -> Result<Node, ExpressionError> {
    if depth > EXPRESSION_DEPTH {
        return Err(ExpressionError::TooLarge);
    }
    if take(tokens, &Token::Not) {
        return Ok(Node::Not(Box::new(negation(tokens, depth + 1)?)));
    }
    let left = atom(tokens, depth)?;
    match tokens.pop_if(|token| matches!(token, Token::Compare(_))) {
        Some(Token::Compare(comparison)) => Ok(Node::Compare(
            comparison,
            Box::new([left, atom(tokens, depth)?]),
        )),
        _ => Ok(left),
    }
}

fn atom(tokens: &mut Vec<Token>, depth: usize) -> Result<Node, ExpressionError> {
    match tokens.pop() {
        Some(Token::Literal(scalar)) => Ok(Node::Literal(scalar)),
        Some(Token::Name(mut path)) => {
            while take(tokens, &Token::Dot) {
                let Some(Token::Name(name)) = tokens.pop() else {
                    return Err(unparsed("expected a name after '.'"));
                };
                path.extend([".", &name]);
            }
            Ok(Node::Path(path))
        }
        Some(Token::Open) => {
            let inner = chain(tokens, Token::Or, depth + 1)?;
            if take(tokens, &Token::Close) {
                Ok(inner)
            } else {
                Err(unparsed("expected ')'"))
            }
        }
        _ => Err(unparsed("expected a value, a path or '('")),
    }
}

struct Evaluation<'c, 'a> {
    context: Context<'c, 'a>,
    short_circuit: bool,
}

impl<'c, 'a: 'c> Evaluation<'c, 'a> {
    fn whole(&self, node: &'c Node) -> Result<bool, String> {
        self.truth(node, "expression must evaluate to bool")
            .map_err(|problem| format!("eval: {problem}"))
    }

    fn truth(&self, node: &'c Node, otherwise: &str) -> Result<bool, String> {
        if let Scalar::Boolean(truth) = self.value(node)? {
            Ok(truth)
        } else {
            Err(otherwise.into())
        }
    }

    fn value(&self, node: &'c Node) -> Result<Scalar<'c>, String> {
        const NOT_BOOLEAN: &str = "type mismatch — expected bool";
        Ok(Scalar::Boolean(match node {
            Node::Literal(scalar) => return Ok(scalar.clone()),
            Node::Path(path) => return self.read(path),
            Node::Not(operand) => !self.truth(operand, NOT_BOOLEAN)?,
            Node::Chain(operands, settling) => {
                let mut is_settled = false;
                for operand in operands {
                    is_settled |= self.truth(operand, NOT_BOOLEAN)? == *settling;
                    if is_settled && self.short_circuit {
                        break;
                    }
                }
                is_settled == *settling
            }
            Node::Compare(comparison, operands) => {
                if let Some((RECIPIENT_ADDRESS, address)) = path_and_text(*comparison, operands)
                    && let Scalar::Text(payee) = self.read(RECIPIENT_ADDRESS)?
                {
                    return Ok(Scalar::Boolean(
                        payee.eq_ignore_ascii_case(address) == (comparison.0 == "=="),
                    ));
                }
                let [left, right] = &**operands;
                compare(*comparison, &self.value(left)?, &self.value(right)?)?
            }
        }))
    }

    fn read(&self, path: &str) -> Result<Scalar<'c>, String> {
        (self.context)(path).map_err(|unreadable| match unreadable {
            NoValue::Missing => format!("missing path {path}"),
            NoValue::NotScalar => {
                "type mismatch — expected scalar (bool/number/string/null)".into()
            }
        })
    }
}

fn compare(
    (spelling, name, orders): Comparison,
    left: &Scalar,
    right: &Scalar,
) -> Result<bool, String> {
    let order = match (left, right) {
        (Scalar::Number(a), Scalar::Number(b)) => a.partial_cmp(b),
        (Scalar::Text(a), Scalar::Text(b)) => Some(a.cmp(b)),
        (Scalar::Boolean(_), Scalar::Boolean(_)) | (Scalar::Null, _) | (_, Scalar::Null)
            if matches!(spelling, "==" | "!=") =>
        {
            Some(if left == right {
                Ordering::Equal
            } else {
                Ordering::Less
            })
        }
        _ => None,
    };
    order
        .map(|order| orders.contains(&order))
        .ok_or_else(|| format!("type mismatch — {name} between {left} and {right}"))
}

impl Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Boolean(truth) => truth.fmt(f),
            Self::Number(number) => Number(*number).fmt(f),
            Self::Text(text) => f.write_str(to_json(&**text).as_str()),
        }
    }
}
