//! Comparison, arithmetic, and looking into lists and maps.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::budget::StepBudget;
use super::datum::{Datum, exact_double};
use super::eval_error::EvalErrorKind;
use super::members::MemberFinder;
use super::tree::Operator;
use super::types::Types;
use super::{Bindings, Values, readers};
use crate::json::Value;
use crate::policy::paths::Links;

const STEPS_OF_A_WALK: usize = 64;

/// The state that the operators of one evaluation share.
pub(super) struct Operators<'a, 'b> {
    pub budget: &'b mut StepBudget,
    links: Option<&'a Links>,
    values: &'a Values,
    members: MemberFinder<'a>,
}

impl<'a, 'b> Operators<'a, 'b> {
    pub fn new(bindings: &Bindings<'a>, values: &'a Values, budget: &'b mut StepBudget) -> Self {
        Self {
            budget,
            links: bindings.links,
            values,
            members: MemberFinder::new(bindings.args),
        }
    }

    /// Returns the place that a path leads to through the check's links. With no links to follow,
    /// it is the path itself.
    pub fn follow<'t>(&mut self, path: &'t str) -> Result<Cow<'t, str>, EvalErrorKind> {
        let Some(links) = self.links else {
            return Ok(path.into());
        };
        readers::path(path).ok_or(EvalErrorKind::NotPath)?;
        let followed = links.follow(path);
        self.budget.spend(STEPS_OF_A_WALK + followed.work)?;
        followed
            .only_end()
            .map(Cow::Owned)
            .ok_or(EvalErrorKind::LostInLinks)
    }

    pub fn apply(
        &mut self,
        operator: Operator,
        a: &Datum<'a>,
        b: &Datum<'a>,
    ) -> Result<Datum<'a>, EvalErrorKind> {
        Ok(Datum::Bool(match operator {
            Operator::Equal => self.equal(a, b)?,
            Operator::NotEqual => !self.equal(a, b)?,
            Operator::In => self.contains(b, a)?,
            Operator::Less => self.order(a, b)?.is_lt(),
            Operator::AtMost => self.order(a, b)?.is_le(),
            Operator::Greater => self.order(a, b)?.is_gt(),
            Operator::AtLeast => self.order(a, b)?.is_ge(),
            _ => return self.calculate(operator, a, b),
        }))
    }

    /// Returns the order of two scalars of one type. NaN has none.
    fn compare(&mut self, a: &Datum, b: &Datum) -> Result<Option<Ordering>, EvalErrorKind> {
        Ok(match (a, b) {
            (Datum::Text(a), Datum::Text(b)) => {
                self.budget.scan(if a.len() < b.len() { a } else { b })?;
                Some(str::cmp(a, b))
            }
            (Datum::Bool(a), Datum::Bool(b)) => Some(a.cmp(b)),
            (Datum::Int(a), Datum::Int(b)) => Some(a.cmp(b)),
            (Datum::Double(a), Datum::Double(b)) => a.partial_cmp(b),
            (Datum::Int(a), Datum::Double(b)) => compare_mixed(*a, *b)?,
            (Datum::Double(a), Datum::Int(b)) => compare_mixed(*b, *a)?.map(Ordering::reverse),
            _ => return Err(EvalErrorKind::Incomparable),
        })
    }

    fn order(&mut self, a: &Datum, b: &Datum) -> Result<Ordering, EvalErrorKind> {
        self.compare(a, b)?.ok_or(EvalErrorKind::OutOfRange)
    }

    /// Compares two values deeply. Parts of different types are an error at any depth, unless other
    /// parts already differ.
    pub fn equal(&mut self, a: &Datum<'a>, b: &Datum<'a>) -> Result<bool, EvalErrorKind> {
        // Input nests far deeper than the stack allows, so pairs of parts wait in a list.
        let mut waiting = Vec::new();
        let mut outcome = self.equal_on_top(a, b, &mut waiting);
        while outcome.unwrap_or_else(|kind| !kind.is_final())
            && let Some((a, b)) = waiting.pop()
        {
            let pair =
                Datum::read(a, self.budget).and_then(|a| Ok((a, Datum::read(b, self.budget)?)));
            match pair.and_then(|(a, b)| self.equal_on_top(&a, &b, &mut waiting)) {
                Ok(true) => {}
                otherwise => outcome = otherwise,
            }
        }
        outcome
    }

    /// Compares only the top level of two values, and pairs up their parts in `parts` for later.
    fn equal_on_top(
        &mut self,
        a: &Datum<'a>,
        b: &Datum<'a>,
        parts: &mut Vec<(Datum<'a>, Datum<'a>)>,
    ) -> Result<bool, EvalErrorKind> {
        self.budget.spend(1)?;
        let types = a.type_of();
        match (a, b) {
            (Datum::Null, other) | (other, Datum::Null) => return Ok(matches!(other, Datum::Null)),
            (Datum::Type(a), Datum::Type(b)) => return Ok(a == b),
            _ if types == b.type_of() && types.overlaps(Types::CONTAINER) => {}
            _ => return Ok(self.compare(a, b)? == Some(Ordering::Equal)),
        }
        if let (Datum::Json(_), Datum::Map(entries)) = (a, b) {
            // The rule's own keys are read from the object, so that one in another case is noticed.
            entries
                .iter()
                .try_for_each(|(key, _)| self.get(a, key).map(drop))?;
        }
        if self.size(a)? != self.size(b)? {
            return Ok(false);
        }
        for (ours, theirs) in a.items(self.budget)?.zip(b.items(self.budget)?) {
            self.budget.keep_item()?;
            let pair = if types == Types::LIST {
                Some((ours, theirs))
            } else {
                self.get(a, &ours)?.zip(self.get(b, &ours)?)
            };
            let Some(pair) = pair else { return Ok(false) };
            parts.push(pair);
        }
        Ok(true)
    }

    /// Evaluates `in`. The container must be empty, or hold something of the type that is looked
    /// for.
    fn contains(
        &mut self,
        container: &Datum<'a>,
        wanted: &Datum<'a>,
    ) -> Result<bool, EvalErrorKind> {
        if let (Datum::Json(object), Datum::Text(key)) = (container, wanted)
            && object.is_object()
        {
            return Ok(!self.member(*object, key)?.is_missing());
        }
        if let Datum::Json(list) = container
            && let Some(is_listed) = self.values.look_up(*list, wanted)
        {
            // A look-up compares the value with one item on each level of the index.
            self.budget
                .keep_item()
                .and(self.budget.scan(wanted.text().map_or("", |text| text)))?;
            return Ok(is_listed);
        }
        // CEL's implementations disagree on looking in a map for what cannot be a key.
        if container.type_of() == Types::MAP
            && !wanted.type_of().overlaps(Types::KEY.or(Types::DOUBLE))
        {
            return Err(EvalErrorKind::Incomparable);
        }
        let mut has_its_type = matches!(wanted, Datum::Null);
        let mut is_empty = true;
        let mut failure = None;
        for item in container.items(self.budget)? {
            is_empty = false;
            let compared = item
                .read(self.budget)
                .and_then(|item| Ok((self.equal(wanted, &item)?, item)));
            match compared {
                Ok((true, _)) => return Ok(true),
                Ok((false, item)) => has_its_type |= !matches!(item, Datum::Null),
                Err(EvalErrorKind::Incomparable) => {}
                Err(kind) if kind.is_final() => return Err(kind),
                Err(kind) => failure = Some(kind),
            }
        }
        failure
            .or((!has_its_type && !is_empty).then_some(EvalErrorKind::Incomparable))
            .map_or(Ok(false), Err)
    }

    /// Returns the number of items in a list, or of keys in a map.
    pub fn size(&mut self, container: &Datum<'a>) -> Result<usize, EvalErrorKind> {
        if let Datum::List(items) = container {
            return Ok(items.len());
        }
        let count = container.items(self.budget)?.count();
        self.budget.spend(count).map(|()| count)
    }

    /// Returns the value that a map has for a key. It has yet to go through `read`.
    pub fn get(
        &mut self,
        map: &Datum<'a>,
        key: &Datum<'a>,
    ) -> Result<Option<Datum<'a>>, EvalErrorKind> {
        if !key.type_of().overlaps(Types::KEY.or(Types::DOUBLE)) {
            return Err(EvalErrorKind::NoSuchItem);
        }
        match (map, key) {
            (Datum::Map(entries), _) => self.find(entries, key),
            (Datum::Json(object), Datum::Text(key)) if object.is_object() => {
                Ok(Some(self.member(*object, key)?)
                    .filter(|value| !value.is_missing())
                    .map(Datum::Json))
            }
            (Datum::Json(object), _) if object.is_object() => Ok(None),
            _ => Err(EvalErrorKind::NotMap),
        }
    }

    /// Returns the value for a key among the entries of a map that the rule wrote.
    pub fn find(
        &mut self,
        entries: &[(Datum<'a>, Datum<'a>)],
        key: &Datum,
    ) -> Result<Option<Datum<'a>>, EvalErrorKind> {
        self.budget.spend(entries.len())?;
        for (known, value) in entries {
            match self.compare(known, key) {
                Ok(Some(Ordering::Equal)) => return Ok(Some(value.clone())),
                Ok(_) | Err(EvalErrorKind::Incomparable) => {}
                Err(kind) => return Err(kind),
            }
        }
        Ok(None)
    }

    fn member(&mut self, object: Value<'a>, key: &str) -> Result<Value<'a>, EvalErrorKind> {
        self.members.find(object, key, self.budget)
    }

    /// Returns `container[index]`, which has yet to go through `read`.
    pub fn index(
        &mut self,
        container: &Datum<'a>,
        index: &Datum<'a>,
    ) -> Result<Datum<'a>, EvalErrorKind> {
        if container.type_of() != Types::LIST {
            return self.get(container, index)?.ok_or(EvalErrorKind::NoSuchItem);
        }
        let position = match *index {
            Datum::Int(position) => position,
            Datum::Double(position) if position.fract() == 0.0 => position as i64,
            _ => return Err(EvalErrorKind::NoSuchItem),
        };
        let position = usize::try_from(position).or(Err(EvalErrorKind::NoSuchItem))?;
        if let Datum::List(items) = container {
            return items
                .get(position)
                .cloned()
                .ok_or(EvalErrorKind::NoSuchItem);
        }
        let mut passed = 0;
        let item = container
            .items(self.budget)?
            .inspect(|_| passed += 1)
            .nth(position);
        self.budget.spend(passed)?;
        item.ok_or(EvalErrorKind::NoSuchItem)
    }

    fn calculate(
        &mut self,
        operator: Operator,
        a: &Datum<'a>,
        b: &Datum<'a>,
    ) -> Result<Datum<'a>, EvalErrorKind> {
        match (a, b) {
            (Datum::Int(a), Datum::Int(b)) => {
                let result = match operator {
                    Operator::Add => a.checked_add(*b),
                    Operator::Subtract => a.checked_sub(*b),
                    Operator::Multiply => a.checked_mul(*b),
                    Operator::Divide => a.checked_div(*b),
                    _ => a.checked_rem(*b),
                };
                result.map(Datum::Int).ok_or(EvalErrorKind::OutOfRange)
            }
            (Datum::Double(a), Datum::Double(b)) => Ok(Datum::Double(match operator {
                Operator::Add => a + b,
                Operator::Subtract => a - b,
                Operator::Multiply => a * b,
                Operator::Divide => a / b,
                _ => return Err(EvalErrorKind::WrongType),
            })),
            (Datum::Text(a), Datum::Text(b)) if operator == Operator::Add => {
                self.budget.copy(a).and(self.budget.copy(b))?;
                Ok([&**a, b].concat().into())
            }
            _ if operator == Operator::Add
                && a.type_of() == Types::LIST
                && b.type_of() == Types::LIST =>
            {
                let mut joined = Vec::new();
                for item in a.items(self.budget)?.chain(b.items(self.budget)?) {
                    self.budget.keep_item()?;
                    joined.push(item);
                }
                Ok(joined.into())
            }
            _ => Err(EvalErrorKind::WrongType),
        }
    }
}

/// CEL rounds the integer to a double. Where that makes it equal to its neighbour, this is an error.
fn compare_mixed(int: i64, double: f64) -> Result<Option<Ordering>, EvalErrorKind> {
    let order = (int as f64).partial_cmp(&double);
    if order == Some(Ordering::Equal) {
        exact_double(int).map(|_| order)
    } else {
        Ok(order)
    }
}
