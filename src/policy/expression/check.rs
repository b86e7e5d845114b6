//! Builds each node with the types that it can have, and refuses one that could only fail.

use super::functions::{Function, Signature};
use super::invalid_expression::InvalidExpression;
use super::pattern::Pattern;
use super::readers::{self, Glob};
use super::tree::{Form, Loop, Node, Operator, Variable};
use super::types::{Types, ValueShape};
use crate::limits::EXPRESSION_DEPTH;

pub(super) fn too_deep(at: usize) -> InvalidExpression {
    InvalidExpression::at(
        at,
        format!("an expression has at most {EXPRESSION_DEPTH} levels"),
    )
}

pub(super) fn require(node: &Node, wanted: Types, what: &str) -> Result<(), InvalidExpression> {
    if node.shape.types.overlaps(wanted) {
        return Ok(());
    }
    let wanted = wanted.in_words();
    let found = node.shape.types.in_words();
    Err(InvalidExpression::at(
        node.at,
        format!("{what} must be {wanted}, but this is {found}"),
    ))
}

fn require_condition(node: &Node) -> Result<(), InvalidExpression> {
    require(node, Types::BOOL, "a condition")
}

#[inline(never)]
pub(super) fn node(
    form: Form,
    mut operands: Vec<Node>,
    at: usize,
) -> Result<Node, InvalidExpression> {
    let height = 1 + operands
        .iter()
        .map(|operand| operand.height)
        .max()
        .unwrap_or(0);
    if usize::from(height) > EXPRESSION_DEPTH {
        return Err(too_deep(at));
    }
    let shape = shape_of(&form, &operands, at)?;
    operands.shrink_to_fit();
    Ok(Node {
        form,
        operands,
        at,
        shape,
        height,
    })
}

fn shape_of(form: &Form, operands: &[Node], at: usize) -> Result<ValueShape, InvalidExpression> {
    let any_operand = || {
        operands
            .iter()
            .fold(ValueShape::default(), |shape, operand| {
                shape.or(operand.shape)
            })
    };
    let require_map = |map| require(map, Types::MAP, "what has a field");
    Ok(match (form, operands) {
        (Form::Null, _) => ValueShape::of(Types::NULL),
        (Form::Int(_), _) => ValueShape::of(Types::INT),
        (Form::Double(_), _) => ValueShape::of(Types::DOUBLE),
        (Form::Type(_), _) => ValueShape::of(Types::TYPE),
        (Form::Variable(Variable::Args | Variable::Context) | Form::Value(_), _) => {
            ValueShape::JSON
        }
        (Form::Variable(Variable::Ran), _) => ValueShape::STRINGS,
        (Form::Variable(_) | Form::Text(_), _) => ValueShape::of(Types::STRING),
        (Form::List, _) => any_operand().held_in(Types::LIST),
        (Form::Map, _) => {
            operands
                .iter()
                .step_by(2)
                .try_for_each(|key| require(key, Types::KEY, "a key"))?;
            any_operand().held_in(Types::MAP)
        }
        (Form::Field(_), [map]) => require_map(map).map(|()| map.shape.part())?,
        (Form::Has(_), [map]) => require_map(map).map(|()| ValueShape::of(Types::BOOL))?,
        (Form::OptionalFields(_), [map, fallback]) => {
            require_map(map).map(|()| map.shape.part().or(fallback.shape))?
        }
        (Form::Index, [container, index]) => {
            require(container, Types::CONTAINER, "what is indexed")?;
            let is_list = container.shape.types == Types::LIST;
            require(
                index,
                if is_list {
                    Types::NUMBER
                } else {
                    Types::KEY.or(Types::DOUBLE)
                },
                "an index",
            )?;
            container.shape.part()
        }
        (Form::Negate, [number]) => {
            require(number, Types::NUMBER, "what is negated")?;
            ValueShape::of(number.shape.types.and(Types::NUMBER))
        }
        (Form::Binary(operator), [left, right]) => {
            binary(*operator, left, right).map_err(|problem| InvalidExpression::at(at, problem))?
        }
        (Form::Not | Form::And | Form::Or, _) => operands
            .iter()
            .try_for_each(require_condition)
            .map(|()| ValueShape::of(Types::BOOL))?,
        (Form::Choice, [condition, if_true, if_false]) => {
            require_condition(condition).map(|()| if_true.shape.or(if_false.shape))?
        }
        (Form::Loop(kind), [range, conditions @ .., body]) => {
            require(range, Types::CONTAINER, "what a loop goes through")?;
            conditions
                .iter()
                .chain((*kind != Loop::Map).then_some(body))
                .try_for_each(require_condition)?;
            match kind {
                Loop::Map => body.shape.held_in(Types::LIST),
                Loop::Filter => ValueShape {
                    types: Types::LIST,
                    ..range.shape
                },
                Loop::All | Loop::Exists | Loop::ExistsOne => ValueShape::of(Types::BOOL),
            }
        }
        (Form::Call(signature), _) => call(signature, operands, at)?,
        _ => ValueShape::of(Types::BOOL),
    })
}

fn binary(operator: Operator, left: &Node, right: &Node) -> Result<ValueShape, String> {
    let a = left.shape.types;
    let b = right.shape.types;
    let ordered = Types::NUMBER.or(Types::STRING).or(Types::BOOL);
    let is_valid = match operator {
        Operator::Equal | Operator::NotEqual => {
            if tests_json_for_int(left, right) || tests_json_for_int(right, left) {
                return Err(
                    "a number from JSON is a double, never an int; compare its type with double"
                        .into(),
                );
            }
            can_be_equal(a, b)
        }
        Operator::In => b.overlaps(Types::CONTAINER) && can_be_equal(a, right.shape.part().types),
        Operator::Less | Operator::AtMost | Operator::Greater | Operator::AtLeast => {
            a.with_numbers_as_one().and(b).overlaps(ordered)
        }
        _ => return arithmetic(operator, left, right),
    };
    if is_valid {
        return Ok(ValueShape::of(Types::BOOL));
    }
    let hint = match operator {
        _ if !a.overlaps(Types::PLAIN) || !b.overlaps(Types::PLAIN) => "; call one of its methods",
        Operator::In if b == Types::STRING => "; to look in a string, use contains",
        Operator::In => "; in needs a list or a map that holds the same type",
        _ => "",
    };
    Err(format!(
        "cannot compare {} with {}{hint}",
        a.in_words(),
        b.in_words()
    ))
}

fn can_be_equal(a: Types, b: Types) -> bool {
    let a = a.and(Types::PLAIN);
    let b = b.and(Types::PLAIN);
    let has_null = a.or(b).includes(Types::NULL) && a != Types::NONE && b != Types::NONE;
    has_null || a.with_numbers_as_one().overlaps(b)
}

/// Returns whether this is `type(args.x) == int`, which would be false for every call.
fn tests_json_for_int(call: &Node, name: &Node) -> bool {
    matches!(name.form, Form::Type(Types::INT))
        && matches!(
            call.form,
            Form::Call(Signature {
                function: Function::Type,
                ..
            })
        )
        && call
            .operands
            .iter()
            .all(|operand| operand.shape.types == Types::JSON)
}

fn arithmetic(operator: Operator, left: &Node, right: &Node) -> Result<ValueShape, String> {
    let a = left.shape.types;
    let b = right.shape.types;
    let accepted = match operator {
        Operator::Add => Types::NUMBER.or(Types::STRING).or(Types::LIST),
        Operator::Remainder => Types::INT,
        _ => Types::NUMBER,
    };
    // `args.?n.orValue(0) + 1` works only while the field is missing, so it is refused as well.
    let is_from_json = |types: Types| types.includes(Types::JSON) && types != Types::ANY;
    let is_mixed =
        |int, other| int == Types::INT && (other == Types::DOUBLE || is_from_json(other));
    let types = a.and(b).and(accepted);
    if is_mixed(a, b) || is_mixed(b, a) {
        let advice = match if a == Types::INT {
            &left.form
        } else {
            &right.form
        } {
            _ if operator == Operator::Remainder => "convert the double with int(x)".into(),
            Form::Int(number) => format!("write {number}.0"),
            _ => "convert the int with double(x)".into(),
        };
        return Err(format!(
            "arithmetic cannot mix an int with a double, which every number from JSON is; {advice}"
        ));
    }
    if types == Types::NONE {
        let wanted = accepted.in_words();
        let a = a.in_words();
        let b = b.in_words();
        return Err(format!(
            "both sides must be of one type ({wanted}), but they are {a} and {b}"
        ));
    }
    Ok(ValueShape {
        types,
        ..left.shape.or(right.shape)
    })
}

fn call(
    signature: &Signature,
    operands: &[Node],
    at: usize,
) -> Result<ValueShape, InvalidExpression> {
    let name = signature.name;
    let most = signature.parameters.len();
    let least = most - usize::from(signature.function == Function::Split);
    if !(least..=most).contains(&operands.len()) {
        let amount = if operands.len() < least {
            "few"
        } else {
            "many"
        };
        return Err(InvalidExpression::at(
            at,
            format!("too {amount} arguments for {name}"),
        ));
    }
    for (operand, wanted) in operands.iter().zip(signature.parameters) {
        require(operand, *wanted, &format!("what {name} reads"))?;
    }
    if let (Function::Within, [_, prefix]) = (signature.function, operands)
        && prefix
            .literal_text()
            .is_some_and(|prefix| readers::path(prefix).is_none())
    {
        return Err(InvalidExpression::at(
            prefix.at,
            "within takes an absolute path, such as \"/srv/app\"",
        ));
    }
    Ok(if signature.result == Types::LIST {
        ValueShape::STRINGS
    } else {
        ValueShape::of(signature.result)
    })
}

/// Builds a call of `matches` or `glob`, whose pattern is compiled once.
pub(super) fn pattern_call(
    signature: &Signature,
    mut operands: Vec<Node>,
    at: usize,
) -> Result<Node, InvalidExpression> {
    call(signature, &operands, at)?;
    let pattern = operands.pop();
    let form = match pattern.as_ref().and_then(Node::literal_text) {
        None => Err("a pattern must be written here, as a string".into()),
        Some(text) if signature.function == Function::Glob => Glob::new(text)
            .map(|glob| Form::Glob(Box::new(glob)))
            .map_err(String::from),
        Some(text) => Pattern::new(text).map(|pattern| Form::Matches(Box::new(pattern))),
    };
    node(
        form.map_err(|problem| {
            InvalidExpression::at(pattern.map_or(at, |pattern| pattern.at), problem)
        })?,
        operands,
        at,
    )
}
