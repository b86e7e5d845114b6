//! Finds the constants that an expression compares with the name of an agent, a role or a skill.
//!
//! A misspelt name is simply unequal, so evaluating never shows the mistake. This follows where each part of
//! an expression can come from instead: through lists, maps, loops, `+`, `?:` and the fields of `values`.

use std::collections::{BTreeMap, BTreeSet};

use super::Values;
use super::functions::Function;
use super::tree::{Form, Loop, Node, Operator, Variable};
use crate::json::{Path, Value};

/// Loops within loops can multiply the sources. An expression of the greatest length that is one long list
/// of names needs a few thousand.
const MOST_WORK: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameKind {
    Agent,
    Role,
    /// A skill, as `name@version`.
    Skill,
    /// What `split("@")[0]` leaves of a skill.
    SkillName,
    /// What `startsWith` looks for in a skill.
    SkillStart,
}

/// A way into a list or a map.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Selector<'e> {
    /// What a loop and `in` go through: a list's items, or a map's keys.
    Each,
    /// An index that is known only when a call comes.
    Any,
    At(usize),
    Field(&'e str),
}

/// Where something lies in a list or a map that the expression builds. `None` is any place.
#[derive(Clone, Copy)]
enum Slot<'e> {
    Item(Option<usize>),
    Key,
    Member(Option<&'e str>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Written<'e> {
    /// The offset tells two equal texts apart.
    InPlace { text: &'e str, at: usize },
    InValues {
        name: &'e str,
        steps: Vec<Selector<'e>>,
    },
}

/// A text in the expression, or some of a value's, with what the expression appends to it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Constant<'e> {
    written: Written<'e>,
    suffix: Option<&'e str>,
}

/// Each constant with the kinds of name that it is compared with.
pub type Comparisons<'e> = BTreeMap<Constant<'e>, BTreeSet<NameKind>>;

/// One name that a constant stands for.
pub struct Mention {
    pub text: String,
    /// YAML reads `007` as a number, which equals no name.
    pub is_number: bool,
    /// Its place in the policy, if that is under `values`.
    pub place: Option<Path>,
}

impl Constant<'_> {
    pub fn value_name(&self) -> Option<&str> {
        if let Written::InValues { name, .. } = self.written {
            Some(name)
        } else {
            None
        }
    }

    pub fn mentions(&self, values: &Values) -> Vec<Mention> {
        let whole = |text: &str| [text, self.suffix.unwrap_or("")].concat();
        let (name, steps) = match &self.written {
            Written::InPlace { text, .. } => {
                return vec![Mention {
                    text: whole(text),
                    is_number: false,
                    place: None,
                }];
            }
            Written::InValues { name, steps } => (name, steps),
        };
        let root = values
            .get(*name)
            .map(|value| (Path::of(&["values", name]), value.root()));
        let reached = steps.iter().fold(Vec::from_iter(root), |reached, step| {
            reached
                .iter()
                .flat_map(|(path, value)| step.parts_of(path, *value))
                .collect()
        });
        let mention = |(path, value): (Path, Value)| {
            let is_number = value.as_f64().is_some();
            let text = if is_number {
                value.raw().into()
            } else {
                whole(&value.as_str()?)
            };
            Some(Mention {
                text,
                is_number,
                place: Some(path),
            })
        };
        reached.into_iter().filter_map(mention).collect()
    }
}

impl Selector<'_> {
    fn parts_of<'v>(self, path: &Path, value: Value<'v>) -> Vec<(Path, Value<'v>)> {
        let items = value
            .items()
            .enumerate()
            .filter(|(index, _)| self.reaches(Slot::Item(Some(*index))));
        let members = value.members().filter_map(|(key, member)| {
            let name = key.text();
            let is_reached = self == Self::Each || self.reaches(Slot::Member(Some(&name)));
            is_reached.then(|| {
                (
                    path.clone().then(&*name),
                    if self == Self::Each { key } else { member },
                )
            })
        });
        items
            .map(|(index, item)| (path.clone().then(index), item))
            .chain(members)
            .collect()
    }

    fn reaches(self, slot: Slot) -> bool {
        match (self, slot) {
            (Self::Each, Slot::Item(_) | Slot::Key)
            | (Self::Any, Slot::Item(_) | Slot::Member(_)) => true,
            (Self::At(wanted), Slot::Item(index)) => index.is_none_or(|index| index == wanted),
            (Self::Field(wanted), Slot::Member(key)) => key.is_none_or(|key| key == wanted),
            _ => false,
        }
    }
}

impl<'e> Slot<'e> {
    fn step(self) -> Selector<'e> {
        match self {
            Self::Item(index) => index.map_or(Selector::Any, Selector::At),
            Self::Key => Selector::Each,
            Self::Member(key) => key.map_or(Selector::Any, Selector::Field),
        }
    }
}

#[derive(Clone)]
enum Provenance<'e> {
    Name(NameKind),
    Constant(Constant<'e>),
}

/// Something that a node's result may be, or may hold.
#[derive(Clone)]
struct Source<'e> {
    provenance: Provenance<'e>,
    /// Where it lies in the result, the innermost first. It is empty if the source is the result
    /// itself.
    slots: Vec<Slot<'e>>,
}

type SourceList<'e> = Vec<Source<'e>>;

impl<'e> Source<'e> {
    fn name(kind: NameKind) -> Self {
        Self {
            provenance: Provenance::Name(kind),
            slots: Vec::new(),
        }
    }

    fn constant(written: Written<'e>) -> Self {
        Self {
            provenance: Provenance::Constant(Constant {
                written,
                suffix: None,
            }),
            slots: Vec::new(),
        }
    }

    fn is_skill(&self) -> bool {
        matches!(self.provenance, Provenance::Name(NameKind::Skill)) && self.slots.is_empty()
    }

    fn after(mut self, step: Selector<'e>) -> Option<Self> {
        match (self.slots.pop(), &mut self.provenance) {
            (Some(slot), _) if step.reaches(slot) => {}
            (
                None,
                Provenance::Constant(Constant {
                    written: Written::InValues { steps, .. },
                    suffix: None,
                }),
            ) => steps.push(step),
            _ => return None,
        }
        Some(self)
    }

    fn followed_by(mut self, text: &'e str) -> Option<Self> {
        let Provenance::Constant(Constant {
            suffix: suffix @ None,
            ..
        }) = &mut self.provenance
        else {
            return None;
        };
        *suffix = Some(text);
        Some(self)
    }
}

fn select<'e>(sources: SourceList<'e>, step: Selector<'e>) -> SourceList<'e> {
    sources
        .into_iter()
        .filter_map(|source| source.after(step))
        .collect()
}

fn put_in<'e>(mut sources: SourceList<'e>, slot: Slot<'e>) -> SourceList<'e> {
    sources
        .iter_mut()
        .for_each(|source| source.slots.push(slot));
    sources
}

/// Returns the sources of a result that is one of two. A side with no sources comes from the call
/// and may be any text, so what the result is compared with need not be a name.
fn either<'e>(one: SourceList<'e>, other: SourceList<'e>) -> SourceList<'e> {
    let may_be_any_text = one.is_empty() || other.is_empty();
    let is_kept =
        |source: &Source| !may_be_any_text || matches!(source.provenance, Provenance::Constant(_));
    one.into_iter().chain(other).filter(is_kept).collect()
}

/// Returns `None` if the expression is too intricate to follow.
pub(super) fn comparisons(root: &Node) -> Option<Comparisons<'_>> {
    let mut tracer = Tracer {
        found: Comparisons::new(),
        items: Vec::new(),
        work_left: MOST_WORK,
    };
    tracer.trace(root)?;
    Some(tracer.found)
}

struct Tracer<'e> {
    found: Comparisons<'e>,
    /// The sources of each loop's item, the outermost first.
    items: Vec<SourceList<'e>>,
    work_left: usize,
}

impl<'e> Tracer<'e> {
    fn pay_for(&mut self, sources: &[Source]) -> Option<()> {
        self.work_left = self.work_left.checked_sub(sources.len())?;
        Some(())
    }

    /// Returns the sources of a node's result. The tree's height bounds this recursion.
    fn trace(&mut self, node: &'e Node) -> Option<SourceList<'e>> {
        let mut operands = Vec::with_capacity(node.operands.len());
        let outer_loops = self.items.len();
        for operand in &node.operands {
            let mut sources = self.trace(operand)?;
            if matches!(node.form, Form::Loop(_)) && operands.is_empty() {
                sources = select(sources, Selector::Each);
                self.items.push(sources.clone());
            }
            operands.push(sources);
        }
        self.items.truncate(outer_loops);
        let sources = self.combine(node, operands)?;
        self.pay_for(&sources)?;
        Some(sources)
    }

    /// Works out a node's sources from those of its operands. A loop's first operand arrives as its
    /// items.
    #[inline(never)]
    fn combine(&mut self, node: &'e Node, operands: Vec<SourceList<'e>>) -> Option<SourceList<'e>> {
        let mut operands = operands.into_iter();
        let mut next = || operands.next().unwrap_or_default();
        let second = node.operands.get(1);
        let second_text = second.and_then(Node::literal_text);
        Some(match &node.form {
            Form::Variable(Variable::Agent) => vec![Source::name(NameKind::Agent)],
            Form::Variable(Variable::Role) => vec![Source::name(NameKind::Role)],
            Form::Variable(Variable::Skill) => vec![Source::name(NameKind::Skill)],
            Form::Variable(Variable::Ran) => {
                put_in(vec![Source::name(NameKind::Skill)], Slot::Item(None))
            }
            Form::Text(text) => vec![Source::constant(Written::InPlace { text, at: node.at })],
            Form::Value(name) => vec![Source::constant(Written::InValues {
                name,
                steps: Vec::new(),
            })],
            Form::Item { depth, .. } => self.items.get(*depth).cloned().unwrap_or_default(),
            Form::List => operands
                .enumerate()
                .flat_map(|(index, item)| put_in(item, Slot::Item(Some(index))))
                .collect(),
            Form::Map => {
                let keys = node.operands.iter().step_by(2).map(Node::literal_text);
                let slots = keys.flat_map(|key| [Slot::Key, Slot::Member(key)]);
                operands
                    .zip(slots)
                    .flat_map(|(part, slot)| put_in(part, slot))
                    .collect()
            }
            Form::Field(name) => select(next(), Selector::Field(name)),
            Form::OptionalFields(names) => {
                let found = names
                    .iter()
                    .fold(next(), |map, name| select(map, Selector::Field(name)));
                // A text such as "none" stands for no name at all.
                if second_text.is_some() {
                    found
                } else {
                    either(found, next())
                }
            }
            Form::Index => match second.map(|index| &index.form) {
                Some(&Form::Int(index)) => {
                    select(next(), Selector::At(index.try_into().unwrap_or(usize::MAX)))
                }
                _ => select(next(), Selector::Any),
            },
            Form::Choice => {
                let _condition = next();
                let if_true = next();
                let if_false = next();
                either(if_true, if_false)
            }
            Form::Loop(Loop::Filter) => put_in(next(), Slot::Item(None)),
            Form::Loop(Loop::Map) => {
                put_in(operands.next_back().unwrap_or_default(), Slot::Item(None))
            }
            Form::Binary(Operator::Add) => match second_text {
                Some(text) => next()
                    .into_iter()
                    .filter_map(|source| source.followed_by(text))
                    .collect(),
                None => put_in(
                    select(operands.flatten().collect(), Selector::Any),
                    Slot::Item(None),
                ),
            },
            Form::Binary(operator @ (Operator::Equal | Operator::NotEqual | Operator::In)) => {
                let left = next();
                let right = next();
                let right = if *operator == Operator::In {
                    select(right, Selector::Each)
                } else {
                    right
                };
                self.compare(&left, &right)?;
                self.compare(&right, &left)?;
                Vec::new()
            }
            Form::Call(signature) if next().iter().any(Source::is_skill) => {
                match signature.function {
                    Function::Split if second_text == Some("@") => {
                        put_in(vec![Source::name(NameKind::SkillName)], Slot::Item(Some(0)))
                    }
                    Function::StartsWith => {
                        self.compare(&[Source::name(NameKind::SkillStart)], &next())?;
                        Vec::new()
                    }
                    _ => Vec::new(),
                }
            }
            _ => Vec::new(),
        })
    }

    /// Notes the constants of `theirs` that lie where a name lies in `ours`.
    fn compare(&mut self, ours: &[Source<'e>], theirs: &[Source<'e>]) -> Option<()> {
        for Source { provenance, slots } in ours {
            let Provenance::Name(kind) = provenance else {
                continue;
            };
            self.pay_for(theirs)?;
            let opposite = slots.iter().rfold(theirs.to_vec(), |sources, slot| {
                select(sources, slot.step())
            });
            for source in opposite
                .into_iter()
                .filter(|source| source.slots.is_empty())
            {
                if let Provenance::Constant(constant) = source.provenance {
                    self.found.entry(constant).or_default().insert(*kind);
                }
            }
        }
        Some(())
    }
}
