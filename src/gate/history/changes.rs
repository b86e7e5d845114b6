//! What some events do to the tables, with one change for each row.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{Column, Condition, Query, Row, Table};
use crate::calendar::{DAY, iso};
use crate::gate::rows::Direction;
use crate::host::Millis;

#[derive(Clone, Debug)]
pub struct Change {
    pub(crate) row: Row,
    /// Whether the row is made if it is not there. Otherwise the change is then lost, as it should
    /// be for something that was pruned.
    pub(crate) makes_row: bool,
}

impl Change {
    pub(crate) fn add(row: Row) -> Self {
        Self {
            row,
            makes_row: true,
        }
    }

    pub(crate) fn update(row: Row) -> Self {
        Self {
            row,
            makes_row: false,
        }
    }
}

/// A store removes before it changes.
#[derive(Default)]
pub struct Changes {
    pub(crate) removed: Vec<Query>,
    by_row: BTreeMap<(Table, String), Change>,
}

impl Changes {
    pub(crate) fn push(&mut self, change: Change) {
        match self.by_row.entry((change.row.table, change.row.key())) {
            Entry::Vacant(place) => _ = place.insert(change),
            Entry::Occupied(mut earlier) => {
                let earlier = earlier.get_mut();
                earlier.row.merge(&change.row);
                earlier.makes_row |= change.makes_row;
            }
        }
    }

    /// Removes the rows that stand for these events, which are being dropped.
    pub(crate) fn forget(&mut self, seqs: &[u64], now: Millis) {
        let Some(last) = seqs.iter().max() else {
            return;
        };
        self.removed.extend(Table::ALL.map(|table| {
            match table {
                // The last day's counts stay, since a gate in memory prunes at each rollover.
                Table::Hours => Query::of(table)
                    .within(&(0..=*last))
                    .and(Condition::Below(Column::LastSeq, (last + 1).to_string()))
                    .and(Condition::Below(Column::Hour, iso((now - DAY).max(0)))),
                _ => Query::among(table, Column::Seq, seqs),
            }
        }));
    }

    pub(crate) fn of(&self, table: Table) -> impl Iterator<Item = &Change> {
        let from_there = self.by_row.range((table, String::new())..);
        from_there
            .map(|(_, change)| change)
            .take_while(move |change| change.row.table == table)
    }

    /// Returns the changes, table by table.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Change> {
        self.by_row.values()
    }

    /// Returns the seqs of the stored approvals that these changes leave open.
    pub(crate) fn opened_approvals(&self) -> Vec<u64> {
        let opened = self
            .of(Table::Approvals)
            .filter(|it| !it.makes_row && it.row.is_open_approval());
        opened.map(|change| change.row.seq()).collect()
    }

    /// Returns the answer that a query will have once the changes are written, given the one that
    /// it has now. A stored row that only a change would bring into it is missed.
    pub(crate) fn applied_to(&self, query: &Query, mut rows: Vec<Row>) -> Vec<Row> {
        let stored_keys: Vec<_> = rows.iter().map(Row::key).collect();
        for (row, key) in rows.iter_mut().zip(&stored_keys) {
            if let Some(change) = self.by_row.get(&(query.table, key.clone())) {
                row.merge(&change.row);
            }
        }
        for Change { row, makes_row } in self.of(query.table) {
            if *makes_row && query.admits(row) && !stored_keys.contains(&row.key()) {
                rows.push(row.clone());
            }
        }
        rows.retain(|row| query.admits(row));
        rows.sort_by_key(Row::seq);
        if query.direction == Direction::Down {
            rows.reverse();
        }
        rows.truncate(query.limit);
        rows
    }
}

impl Extend<Change> for Changes {
    fn extend<T: IntoIterator<Item = Change>>(&mut self, changes: T) {
        changes.into_iter().for_each(|change| self.push(change));
    }
}
