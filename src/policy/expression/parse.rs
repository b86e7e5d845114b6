//! CEL's grammar, by recursive descent. Names are resolved and types are checked as the tree is built.

use std::rc::Rc;

use super::check;
use super::eval_error::fields_read_by;
use super::functions::{Function, Signature};
use super::invalid_expression::InvalidExpression;
use super::tokens::{Token, Tokens};
use super::tree::{Form, Loop, Node, Operator, Variable};
use super::types::{Types, ValueShape};
use crate::json::suggestion;
use crate::limits::{EXPRESSION_CHARS, EXPRESSION_DEPTH};

type Parsed<T = Node> = Result<T, InvalidExpression>;

/// The binary operators, from the loosest to the tightest.
const PRECEDENCE: [&[(&str, Operator)]; 3] = [
    &[
        ("==", Operator::Equal),
        ("!=", Operator::NotEqual),
        ("in", Operator::In),
        ("<", Operator::Less),
        ("<=", Operator::AtMost),
        (">", Operator::Greater),
        (">=", Operator::AtLeast),
    ],
    &[("+", Operator::Add), ("-", Operator::Subtract)],
    &[
        ("*", Operator::Multiply),
        ("/", Operator::Divide),
        ("%", Operator::Remainder),
    ],
];

const LOOPS: [(&str, Loop); 5] = [
    ("all", Loop::All),
    ("exists", Loop::Exists),
    ("exists_one", Loop::ExistsOne),
    ("map", Loop::Map),
    ("filter", Loop::Filter),
];

const VARIABLES: [&str; 7] = [
    "args", "context", "agent", "role", "skill", "session", "values",
];

/// CEL lets none of these name a variable.
const RESERVED: &str = "true false null as break const continue else for function if import let loop package \
    namespace return var void while";

pub(super) fn parse(source: &str) -> Parsed {
    if let Some((at, _)) = source.char_indices().nth(EXPRESSION_CHARS) {
        return Err(InvalidExpression::at(
            at,
            format!("an expression has at most {EXPRESSION_CHARS} characters"),
        ));
    }
    let mut parser = Parser {
        tokens: Tokens::new(source),
        next: Token::End,
        at: 0,
        depth: 0,
        items: Vec::new(),
    };
    parser.advance()?;
    let root = parser.expression()?;
    if parser.next == Token::End {
        Ok(root)
    } else {
        Err(parser.expected("an operator or the end"))
    }
}

/// The variable of a loop that is being parsed.
struct Item<'s> {
    name: &'s str,
    shape: ValueShape,
    of: Rc<Vec<String>>,
}

struct Parser<'s> {
    tokens: Tokens<'s>,
    next: Token<'s>,
    /// Where `next` starts.
    at: usize,
    depth: usize,
    items: Vec<Item<'s>>,
}

impl<'s> Parser<'s> {
    fn advance(&mut self) -> Parsed<Token<'s>> {
        let (next, at) = self.tokens.next()?;
        self.at = at;
        Ok(std::mem::replace(&mut self.next, next))
    }

    fn is_next(&self, symbol: &str) -> bool {
        matches!(self.next, Token::Symbol(next) if next == symbol)
    }

    fn accept(&mut self, symbol: &str) -> Parsed<bool> {
        Ok(self.is_next(symbol) && self.advance().map(|_| true)?)
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.accept(symbol)? {
            Ok(())
        } else {
            Err(self.expected(&format!("\"{symbol}\"")))
        }
    }

    fn expected(&self, what: &str) -> InvalidExpression {
        let hint = match self.next {
            Token::Name("and" | "AND") => "; did you mean \"&&\"?",
            Token::Name("or" | "OR") => "; did you mean \"||\"?",
            Token::Name("not") => "; write !(a in b)",
            Token::Symbol("." | ".?") => "; a field that may be missing is read as a.?b.orValue(x)",
            _ => "",
        };
        InvalidExpression::at(self.at, format!("expected {what}{hint}"))
    }

    fn name(&mut self) -> Parsed<&'s str> {
        match self.next {
            Token::Name(name) if !matches!(name, "true" | "false" | "null") => {
                self.advance().map(|_| name)
            }
            _ => Err(self.expected("a name")),
        }
    }

    fn expression(&mut self) -> Parsed {
        if self.depth == EXPRESSION_DEPTH {
            return Err(check::too_deep(self.at));
        }
        self.depth += 1;
        let mut node = self.chain("||")?;
        let at = self.at;
        if self.accept("?")? {
            let if_true = self.chain("||")?;
            self.expect(":")?;
            node = check::node(Form::Choice, vec![node, if_true, self.expression()?], at)?;
        }
        self.depth -= 1;
        Ok(node)
    }

    /// Parses terms joined by `||`, or by `&&`.
    fn chain(&mut self, symbol: &str) -> Parsed {
        let is_or = symbol == "||";
        let term = |parser: &mut Self| {
            if is_or {
                parser.chain("&&")
            } else {
                parser.binary(0)
            }
        };
        let first = term(self)?;
        if !self.is_next(symbol) {
            return Ok(first);
        }
        let at = self.at;
        let mut terms = vec![first];
        while self.accept(symbol)? {
            terms.push(term(self)?);
        }
        check::node(if is_or { Form::Or } else { Form::And }, terms, at)
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let Some(operators) = PRECEDENCE.get(level) else {
            return self.unary();
        };
        let mut left = self.binary(level + 1)?;
        while let Some((_, operator)) = operators.iter().find(|(symbol, _)| self.is_next(symbol)) {
            let at = self.at;
            self.advance()?;
            left = check::node(
                Form::Binary(*operator),
                vec![left, self.binary(level + 1)?],
                at,
            )?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        let at = self.at;
        let is_minus = self.is_next("-");
        let mut count = 0;
        while self.accept(if is_minus { "-" } else { "!" })? {
            count += 1;
        }
        // A minus before an integer is part of it, or the smallest one could not be written.
        let is_signed = is_minus && matches!(self.next, Token::Int(_));
        let primary = self.primary(is_signed)?;
        let mut node = self.members(primary)?;
        for _ in usize::from(is_signed)..count {
            node = check::node(
                if is_minus { Form::Negate } else { Form::Not },
                vec![node],
                at,
            )?;
        }
        Ok(node)
    }

    fn primary(&mut self, is_negative: bool) -> Parsed {
        let at = self.at;
        if matches!(self.next, Token::End | Token::Symbol(_))
            && !["(", "[", "{"].iter().any(|open| self.is_next(open))
        {
            return Err(self.expected("a value"));
        }
        let (form, operands) = match self.advance()? {
            Token::Int(size) => {
                let number = if is_negative {
                    0_i64.checked_sub_unsigned(size)
                } else {
                    size.try_into().ok()
                };
                (
                    Form::Int(
                        number
                            .ok_or_else(|| InvalidExpression::at(at, "this number is too large"))?,
                    ),
                    Vec::new(),
                )
            }
            Token::Double(number) => (Form::Double(number), Vec::new()),
            Token::Text(text) => (Form::Text(text), Vec::new()),
            Token::Name(name) if self.accept("(")? => return self.call(name, None, at),
            Token::Name(name) => return self.variable(name, at),
            Token::Symbol("[") => (Form::List, self.sequence("]")?),
            Token::Symbol("{") => (Form::Map, self.sequence("}")?),
            Token::Symbol(_) | Token::End => return self.last_argument(),
        };
        check::node(form, operands, at)
    }

    /// Parses an expression and the parenthesis that closes it.
    fn last_argument(&mut self) -> Parsed {
        let node = self.expression()?;
        self.expect(")")?;
        Ok(node)
    }

    /// Parses what stands between brackets, divided by commas. In braces, each entry is a key and a
    /// value.
    fn sequence(&mut self, closer: &str) -> Parsed<Vec<Node>> {
        let mut nodes = Vec::new();
        // A list or a map may end in a comma, and a call may not.
        while !self.is_next(closer) || (closer == ")" && !nodes.is_empty()) {
            nodes.push(self.expression()?);
            if closer == "}" {
                self.expect(":")?;
                nodes.push(self.expression()?);
            }
            if !self.accept(",")? {
                break;
            }
        }
        self.expect(closer)?;
        Ok(nodes)
    }

    fn variable(&mut self, name: &str, at: usize) -> Parsed {
        if let Some((depth, item)) = self
            .items
            .iter()
            .enumerate()
            .rfind(|(_, item)| item.name == name)
        {
            let form = Form::Item {
                depth,
                of: item.of.clone(),
            };
            return Ok(Node {
                form,
                operands: Vec::new(),
                at,
                shape: item.shape,
                height: 1,
            });
        }
        let known = |name: &str| {
            Variable::ALL
                .into_iter()
                .find(|variable| variable.name() == name)
                .map(Form::Variable)
        };
        let form = match name {
            "null" => Form::Null,
            "true" | "false" => Form::Bool(name == "true"),
            "values" => Form::Value(self.member_of(name)?),
            "session" => {
                let member = self.member_of(name)?;
                known(&format!("session.{member}")).ok_or_else(|| {
                    unknown(
                        at,
                        "session field",
                        &member,
                        &["ran", "openedBy", "subject", "onBehalfOf"],
                    )
                })?
            }
            "not" => {
                return Err(InvalidExpression::at(
                    at,
                    "unknown variable \"not\"; did you mean \"!\"?",
                ));
            }
            _ => known(name)
                .or(Types::named(name).map(Form::Type))
                .ok_or_else(|| {
                    let names: Vec<&str> = self
                        .items
                        .iter()
                        .map(|item| item.name)
                        .chain(VARIABLES)
                        .collect();
                    unknown(at, "variable", name, &names)
                })?,
        };
        check::node(form, Vec::new(), at)
    }

    /// Parses the name after `values` or `session`. It must be written out, so that it can be
    /// checked at load.
    fn member_of(&mut self, owner: &str) -> Parsed<String> {
        let at = self.at;
        if self.accept(".")? {
            return Ok(self.name()?.into());
        }
        if self.accept("[")?
            && let Token::Text(name) = self.advance()?
        {
            return self.expect("]").map(|()| name);
        }
        Err(InvalidExpression::at(
            at,
            format!("{owner} is read by name; write {owner}.name"),
        ))
    }

    /// Parses the fields, indexes and methods that follow a value.
    fn members(&mut self, mut node: Node) -> Parsed {
        loop {
            let at = self.at;
            node = if self.accept(".")? {
                let at = self.at;
                let name = self.name()?;
                if self.accept("(")? {
                    self.call(name, Some(node), at)?
                } else {
                    check::node(Form::Field(name.into()), vec![node], at)?
                }
            } else if self.accept(".?")? {
                self.optional_fields(node, at)?
            } else if self.accept("[")? {
                let index = self.expression()?;
                self.expect("]")?;
                match index.form {
                    Form::Text(name) => check::node(Form::Field(name), vec![node], at)?,
                    _ => check::node(Form::Index, vec![node, index], at)?,
                }
            } else {
                return Ok(node);
            };
        }
    }

    /// Parses what follows `.?`. As in CEL, every field after an optional one is optional too.
    fn optional_fields(&mut self, map: Node, at: usize) -> Parsed {
        let mut names = vec![self.name()?.to_owned()];
        while self.accept(".")? || self.accept(".?")? {
            let name = self.name()?;
            if name == "orValue" && self.accept("(")? {
                return check::node(
                    Form::OptionalFields(names),
                    vec![map, self.last_argument()?],
                    at,
                );
            }
            names.push(name.into());
        }
        Err(InvalidExpression::at(
            at,
            "a field read with .? needs a fallback; write a.?b.orValue(x)",
        ))
    }

    /// Parses what follows the opening parenthesis of a function, a method or a macro.
    fn call(&mut self, name: &str, receiver: Option<Node>, at: usize) -> Parsed {
        let is_method = receiver.is_some();
        let mut operands = Vec::new();
        match (receiver, LOOPS.iter().find(|(known, _)| *known == name)) {
            (Some(range), Some((_, kind))) => return self.rest_of_loop(*kind, range, at),
            (None, _) if name == "has" => return self.rest_of_has(at),
            (receiver, _) => operands.extend(receiver),
        }
        let signature = Signature::find(name, is_method)
            .ok_or_else(|| unknown_function(name, is_method, at))?;
        operands.extend(self.sequence(")")?);
        match signature.function {
            Function::Matches | Function::Glob => check::pattern_call(signature, operands, at),
            _ => check::node(Form::Call(signature), operands, at),
        }
    }

    fn rest_of_has(&mut self, at: usize) -> Parsed {
        let field = self.last_argument()?;
        match field.form {
            Form::Field(name) => check::node(Form::Has(name), field.operands, field.at),
            _ => Err(InvalidExpression::at(
                at,
                "has takes a field that may be missing, as in has(args.name)",
            )),
        }
    }

    fn rest_of_loop(&mut self, kind: Loop, range: Node, at: usize) -> Parsed {
        let name_at = self.at;
        let name = self.name()?;
        if RESERVED.split(' ').any(|word| word == name) {
            return Err(InvalidExpression::at(
                name_at,
                "this word is reserved; choose another name",
            ));
        }
        self.expect(",")?;
        self.items.push(Item {
            name,
            shape: range.shape.part(),
            of: Rc::new(fields_read_by(&range)),
        });
        let mut operands = vec![range, self.expression()?];
        if kind == Loop::Map && self.accept(",")? {
            operands.push(self.expression()?);
        }
        self.items.pop();
        self.expect(")")?;
        check::node(Form::Loop(kind), operands, at)
    }
}

fn unknown(at: usize, kind: &str, name: &str, known: &[&str]) -> InvalidExpression {
    InvalidExpression::at(
        at,
        format!("unknown {kind} \"{name}\"; {}", suggestion(name, known)),
    )
}

fn unknown_function(name: &str, is_method: bool, at: usize) -> InvalidExpression {
    if name == "orValue" {
        return InvalidExpression::at(
            at,
            "orValue follows a field read with .?; write a.?b.orValue(x)",
        );
    }
    if Signature::find(name, !is_method).is_some() {
        let form = if is_method {
            format!("{name}(x)")
        } else {
            format!("x.{name}(...)")
        };
        return InvalidExpression::at(at, format!("{name} is called as {form}"));
    }
    let mut known = if is_method {
        LOOPS.map(|(name, _)| name).to_vec()
    } else {
        vec!["has"]
    };
    known.extend(Signature::names(is_method));
    unknown(
        at,
        if is_method { "method" } else { "function" },
        name,
        &known,
    )
}
