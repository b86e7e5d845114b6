//! Evaluates a tree for one call. Recursion follows the tree, whose height is bounded, and never the data.

use std::rc::Rc;

use super::budget::StepBudget;
use super::datum::Datum;
use super::eval_error::{EvalError, EvalErrorKind};
use super::operators::Operators;
use super::readers::Glob;
use super::tree::{Form, Loop, Node, Variable};
use super::types::Types;
use super::{Bindings, Values, readers};

type EvalResult<'a, T = Datum<'a>> = Result<T, EvalError<'a>>;

pub(super) fn evaluate<'a>(
    root: &'a Node,
    bindings: &Bindings<'a>,
    values: &'a Values,
    budget: &mut StepBudget,
) -> EvalResult<'a> {
    Evaluator {
        bindings,
        values,
        operators: Operators::new(bindings, values, budget),
        items: Vec::new(),
    }
    .value(root)
}

struct Evaluator<'f, 'a> {
    bindings: &'f Bindings<'a>,
    values: &'a Values,
    operators: Operators<'a, 'f>,
    /// The current item of each loop, the outermost first. It is read only where the body uses it.
    items: Vec<Datum<'a>>,
}

/// The result of `&&`, `||`, `all` or `exists` so far. As in CEL, one decisive term outweighs any error.
struct RunningResult<'a> {
    decisive: bool,
    outcome: EvalResult<'a, bool>,
}

impl<'a> RunningResult<'a> {
    fn new(decisive: bool) -> Self {
        Self {
            decisive,
            outcome: Ok(!decisive),
        }
    }

    /// Counts a term, and says whether the result is settled.
    fn settles(&mut self, term: EvalResult<'a, bool>) -> bool {
        let is_settled = term.map_or_else(
            |error| error.kind.is_final(),
            |holds| holds == self.decisive,
        );
        if is_settled || self.outcome.is_ok() {
            self.outcome = term;
        }
        is_settled
    }
}

impl<'a> Evaluator<'_, 'a> {
    fn value(&mut self, node: &'a Node) -> EvalResult<'a> {
        let here = |kind| EvalError::new(kind, node);
        self.operators.budget.spend(1).map_err(here)?;
        let result = match (&node.form, node.operands.as_slice()) {
            (Form::Null, _) => Ok(Datum::Null),
            (Form::Bool(holds), _) => Ok(Datum::Bool(*holds)),
            (Form::Int(number), _) => Ok(Datum::Int(*number)),
            (Form::Double(number), _) => Ok(Datum::Double(*number)),
            (Form::Text(text), _) => Ok(text.as_str().into()),
            (Form::Type(types), _) => Ok(Datum::Type(*types)),
            (Form::Variable(variable), _) => self.variable(*variable),
            (Form::Value(name), _) => self
                .values
                .get(name)
                .map(|value| Datum::Json(value.root()))
                .ok_or(EvalErrorKind::NotGiven),
            (Form::Item { depth, .. }, _) => self
                .items
                .get(*depth)
                .cloned()
                .ok_or(EvalErrorKind::Missing),
            (Form::List, _) => Ok(self.list(node)?.into()),
            (Form::Map, _) => self.list(node).map(|parts| self.map(&parts))?,
            (Form::Field(name), [map]) => self
                .field(map, name)?
                .and_then(|found| found.ok_or(EvalErrorKind::Missing)),
            (Form::Has(name), [map]) => self
                .field(map, name)?
                .map(|found| Datum::Bool(found.is_some())),
            (Form::OptionalFields(names), [map, fallback]) => {
                let mut found = self.value(map)?;
                for name in names {
                    match self
                        .operators
                        .get(&found, &name.as_str().into())
                        .map_err(here)?
                    {
                        Some(inner) => found = inner,
                        None => return self.value(fallback),
                    }
                }
                Ok(found)
            }
            (Form::Index, [container, index]) => {
                let container = self.value(container)?;
                let index = self.value(index)?;
                self.operators.index(&container, &index)
            }
            (Form::Not, [operand]) => Ok(Datum::Bool(!self.holds(operand)?)),
            (Form::Negate, [operand]) => match self.value(operand)? {
                Datum::Int(number) => number
                    .checked_neg()
                    .map(Datum::Int)
                    .ok_or(EvalErrorKind::OutOfRange),
                Datum::Double(number) => Ok(Datum::Double(-number)),
                _ => Err(EvalErrorKind::WrongType),
            },
            (Form::Binary(operator), [left, right]) => {
                let left = self.value(left)?;
                let right = self.value(right)?;
                self.operators.apply(*operator, &left, &right)
            }
            (Form::And | Form::Or, terms) => {
                let mut running = RunningResult::new(matches!(node.form, Form::Or));
                _ = terms.iter().any(|term| running.settles(self.holds(term)));
                Ok(Datum::Bool(running.outcome?))
            }
            (Form::Choice, [condition, if_true, if_false]) => {
                let chosen = if self.holds(condition)? {
                    if_true
                } else {
                    if_false
                };
                return self.value(chosen);
            }
            (Form::Loop(kind), [range, bodies @ ..]) => return self.run_loop(*kind, range, bodies),
            (Form::Call(signature), [first, rest @ ..]) => {
                let mut arguments = [
                    self.receiver(first, signature.parameters)?,
                    Datum::Null,
                    Datum::Null,
                ];
                for (argument, operand) in arguments.iter_mut().skip(1).zip(rest) {
                    *argument = self.value(operand)?;
                }
                signature.call(
                    arguments.get(..=rest.len()).unwrap_or(&[]),
                    &mut self.operators,
                )
            }
            (Form::Matches(pattern), [text]) => {
                let text = self.value(text)?;
                text.text()
                    .and_then(|text| pattern.matches(text, self.operators.budget))
                    .map(Datum::Bool)
            }
            (Form::Glob(glob), [path]) => match self.receiver(path, &[Types::PATH])? {
                Datum::Read(Types::PATH, text) => self.fits_glob(glob, &text).map(Datum::Bool),
                _ => Err(EvalErrorKind::WrongType),
            },
            // The parser builds no other node.
            _ => Err(EvalErrorKind::WrongType),
        };
        result
            .and_then(|datum| datum.read(self.operators.budget))
            .map_err(here)
    }

    fn holds(&mut self, node: &'a Node) -> EvalResult<'a, bool> {
        self.value(node)?
            .boolean()
            .map_err(|kind| EvalError::new(kind, node))
    }

    /// Matches a path against a glob. Where links are followed, the folder that the pattern starts
    /// with is followed too, as the prefix of `within` is.
    fn fits_glob(&mut self, glob: &Glob, text: &str) -> Result<bool, EvalErrorKind> {
        let text = self.operators.follow(text)?;
        self.operators.budget.search(&text, glob.size())?;
        let path = readers::path(&text).ok_or(EvalErrorKind::NotPath)?;
        let Some(folder) = self.bindings.links.and_then(|_| glob.folder()) else {
            return Ok(glob.matches(&path));
        };
        let folder = self.operators.follow(&folder)?;
        Ok(glob.matches_from(
            &readers::path(&folder).ok_or(EvalErrorKind::NotPath)?,
            &path,
        ))
    }

    /// Evaluates the first argument of a call. A reader's method parses the text itself, so in
    /// `url(x).getHostname()` the reader need not parse it first.
    fn receiver(&mut self, node: &'a Node, parameters: &[Types]) -> EvalResult<'a> {
        if let (Form::Call(reader), [text]) = (&node.form, node.operands.as_slice())
            && reader.is_reader()
            && parameters.first() == Some(&reader.result)
        {
            let text = self
                .value(text)?
                .text()
                .cloned()
                .map_err(|kind| EvalError::new(kind, node))?;
            return Ok(Datum::Read(reader.result, text));
        }
        self.value(node)
    }

    fn variable(&mut self, variable: Variable) -> Result<Datum<'a>, EvalErrorKind> {
        let bindings = self.bindings;
        let given = match variable {
            Variable::Args => bindings.args.map(Datum::Json),
            Variable::Context => bindings.context.map(Datum::Json),
            Variable::Agent => bindings.agent.map(Datum::from),
            Variable::Role => bindings.role.map(Datum::from),
            Variable::Skill => bindings.skill.map(Datum::from),
            Variable::OpenedBy => bindings.opened_by.map(Datum::from),
            Variable::Subject => bindings.subject.map(Datum::from),
            Variable::OnBehalfOf => bindings.on_behalf_of.map(Datum::from),
            Variable::Ran => {
                bindings
                    .ran
                    .unwrap_or_default()
                    .iter()
                    .try_for_each(|_| self.operators.budget.keep_item())?;
                bindings.ran.map(|skills| {
                    skills
                        .iter()
                        .map(|skill| skill.as_str().into())
                        .collect::<Vec<_>>()
                        .into()
                })
            }
        };
        given.ok_or(EvalErrorKind::NotGiven)
    }

    fn field(
        &mut self,
        map: &'a Node,
        name: &'a str,
    ) -> EvalResult<'a, Result<Option<Datum<'a>>, EvalErrorKind>> {
        let map = self.value(map)?;
        Ok(self.operators.get(&map, &name.into()))
    }

    fn list(&mut self, node: &'a Node) -> EvalResult<'a, Vec<Datum<'a>>> {
        let mut items = Vec::with_capacity(node.operands.len());
        for operand in &node.operands {
            // A list inside a loop's body may be kept once for each item.
            self.operators
                .budget
                .spend(4)
                .map_err(|kind| EvalError::new(kind, node))?;
            items.push(self.value(operand)?);
        }
        Ok(items)
    }

    fn map(&mut self, keys_and_values: &[Datum<'a>]) -> Result<Datum<'a>, EvalErrorKind> {
        let mut entries = Vec::with_capacity(keys_and_values.len() / 2);
        for [key, value] in keys_and_values.as_chunks().0 {
            if !key.type_of().overlaps(Types::KEY) {
                return Err(EvalErrorKind::WrongType);
            }
            if self.operators.find(&entries, key)?.is_some() {
                return Err(EvalErrorKind::RepeatedKey);
            }
            entries.push((key.clone(), value.clone()));
        }
        Ok(Datum::Map(Rc::new(entries)))
    }

    fn run_loop(&mut self, kind: Loop, range: &'a Node, bodies: &'a [Node]) -> EvalResult<'a> {
        let here = |error_kind| EvalError::new(error_kind, range);
        let items = self
            .value(range)?
            .items(self.operators.budget)
            .map_err(here)?;
        let (condition, transform) = match (kind, bodies) {
            (Loop::Map, [transform]) => (None, Some(transform)),
            _ => (bodies.first(), bodies.get(1)),
        };
        let mut running = RunningResult::new(kind == Loop::Exists);
        let mut kept = Vec::new();
        for item in items {
            self.items.push(item);
            let passes = condition.map_or(Ok(true), |condition| self.holds(condition));
            let transformed = transform
                .filter(|_| matches!(passes, Ok(true)))
                .map(|transform| self.value(transform));
            let item = self.items.pop();
            if matches!(kind, Loop::All | Loop::Exists) {
                if running.settles(passes) {
                    break;
                }
            } else if passes? {
                self.operators.budget.keep_item().map_err(here)?;
                kept.extend(transformed.transpose()?.or(item));
            }
        }
        Ok(match kind {
            Loop::All | Loop::Exists => Datum::Bool(running.outcome?),
            Loop::ExistsOne => Datum::Bool(kept.len() == 1),
            Loop::Map | Loop::Filter => kept.into(),
        })
    }
}
