//! A question to one table. Rows come in the order of their seqs.

use std::ops::RangeInclusive;

use super::{Column, Row, Table, cell_of_name};
use crate::gate::rows::Direction;

/// No event has a higher seq. Every database, and JavaScript, holds this number exactly.
pub const LAST_SEQ: u64 = (1 << 53) - 1;
const NO_LIMIT: usize = i32::MAX as usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    Is(Column, String),
    OneOf(Column, Vec<String>),
    /// Numbers compare as numbers, and times as text.
    AtLeast(Column, String),
    Below(Column, String),
    /// The seq in this column is in this list of `governed_links`.
    Listed(Column, String),
    /// The row's session has this value in this column.
    SessionHas(Column, String),
}

impl Condition {
    /// Returns `None` if the row alone does not tell.
    pub fn holds_for(&self, row: &Row) -> Option<bool> {
        let order = |column: &Column, bound: &str| {
            let cell = row.text_if_any(*column)?;
            Some(match column.is_number() {
                true => cell.parse::<u64>().ok().cmp(&bound.parse().ok()),
                false => cell.cmp(bound),
            })
        };
        Some(match self {
            Self::Is(column, value) => row.text_if_any(*column) == Some(value),
            Self::OneOf(column, values) => values.iter().any(|value| value == row.text(*column)),
            Self::AtLeast(column, bound) => order(column, bound).is_some_and(|it| it.is_ge()),
            Self::Below(column, bound) => order(column, bound).is_some_and(|it| it.is_lt()),
            Self::Listed(..) | Self::SessionHas(..) => return None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub(crate) table: Table,
    pub(crate) conditions: Vec<Condition>,
    pub(crate) seqs: RangeInclusive<u64>,
    pub(crate) direction: Direction,
    pub(crate) limit: usize,
}

impl Query {
    /// Selects every row, oldest first.
    pub(crate) fn of(table: Table) -> Self {
        Self {
            table,
            conditions: Vec::new(),
            seqs: 0..=LAST_SEQ,
            direction: Direction::Up,
            limit: NO_LIMIT,
        }
    }

    pub(crate) fn at(table: Table, seq: u64) -> Self {
        Self::of(table).within(&(seq..=seq))
    }

    pub(crate) fn of_payment(request_hash: &str) -> Self {
        Self::of(Table::Payments).with(Column::RequestHash, cell_of_name(request_hash))
    }

    /// Selects the rows whose number in this column is one of these.
    pub(crate) fn among(table: Table, column: Column, seqs: &[u64]) -> Self {
        let seqs = seqs.iter().map(u64::to_string).collect();
        Self::of(table).and(Condition::OneOf(column, seqs))
    }

    pub(crate) fn and(mut self, condition: impl Into<Option<Condition>>) -> Self {
        self.conditions.extend(condition.into());
        self
    }

    pub(crate) fn with(self, column: Column, value: impl ToString) -> Self {
        self.and(Condition::Is(column, value.to_string()))
    }

    pub(crate) fn with_some(self, column: Column, value: Option<impl ToString>) -> Self {
        self.and(value.map(|value| Condition::Is(column, value.to_string())))
    }

    pub(crate) fn within(self, seqs: &RangeInclusive<u64>) -> Self {
        let first = *self.seqs.start().max(seqs.start());
        let last = *self.seqs.end().min(seqs.end());
        Self {
            seqs: first.min(LAST_SEQ + 1)..=last,
            ..self
        }
    }

    pub(crate) fn after(self, seq: u64) -> Self {
        self.within(&(seq.saturating_add(1)..=LAST_SEQ))
    }

    pub(crate) fn going(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    pub(crate) fn take(self, limit: usize) -> Self {
        Self {
            limit: limit.min(NO_LIMIT),
            ..self
        }
    }

    /// Whether the row meets every condition that it can be held against by itself.
    pub(crate) fn admits(&self, row: &Row) -> bool {
        row.table == self.table
            && self.seqs.contains(&row.seq())
            && (self.conditions.iter()).all(|condition| condition.holds_for(row) != Some(false))
    }

    /// Returns the query for the rows that one index gives, among which are all of this one's. It
    /// takes the first condition that has an index, so put the rarest first.
    pub(crate) fn by_index(&self) -> Self {
        let found = self
            .conditions
            .iter()
            .find_map(|condition| match condition {
                Condition::Is(column, value) if self.table.is_found_by(*column) => {
                    Some(Self::of(self.table).with(*column, value))
                }
                Condition::Listed(Column::Seq, list) => {
                    Some(Self::of(Table::Links).with(Column::List, list))
                }
                _ => None,
            });
        let query = found.unwrap_or_else(|| Self::of(self.table));
        query.within(&self.seqs).going(self.direction)
    }
}
