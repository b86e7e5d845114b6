//! The tables in memory, for a gate that has no store.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Change, Changes, Column, Condition, Query, Row, Table};
use crate::gate::rows::Direction;

/// A row's cells in one text, which takes far less memory than one text for each. No cell holds a
/// NUL.
struct PackedRow(Box<str>);

impl PackedRow {
    fn of(row: &Row) -> Self {
        let cells: Vec<_> = row.cells().map(|(_, cell)| cell).collect();
        Self(cells.join("\0").into())
    }

    fn unpack(&self, table: Table) -> Option<Row> {
        Row::read(table, &mut self.0.split('\0').map(String::from))
    }
}

type Seqs = BTreeSet<u64>;

#[derive(Default)]
struct MemoryTable {
    /// Only links share a seq.
    rows: BTreeMap<u64, Vec<PackedRow>>,
    indexes: HashMap<(Column, String), Seqs>,
    count: u64,
}

fn indexed_cells(row: &Row) -> impl Iterator<Item = (Column, String)> {
    row.filled()
        .filter(|(column, _)| row.table.is_found_by(*column))
        .map(|(column, cell)| (column, cell.into()))
}

impl MemoryTable {
    fn index(&self, column: Column, value: &str) -> Option<&Seqs> {
        self.indexes.get(&(column, value.into()))
    }

    fn at(&self, table: Table, seq: u64) -> impl Iterator<Item = Row> {
        let packed = self.rows.get(&seq).into_iter().flatten();
        packed.filter_map(move |row| row.unpack(table))
    }

    fn insert(&mut self, row: &Row) {
        for cell in indexed_cells(row) {
            self.indexes.entry(cell).or_default().insert(row.seq());
        }
        let rows = self.rows.entry(row.seq()).or_default();
        rows.reserve_exact(1);
        rows.push(PackedRow::of(row));
        self.count += 1;
    }

    fn remove(&mut self, row: &Row) {
        for cell in indexed_cells(row) {
            if let Some(seqs) = self.indexes.get_mut(&cell)
                && seqs.remove(&row.seq())
                && seqs.is_empty()
            {
                self.indexes.remove(&cell);
            }
        }
        let packed = PackedRow::of(row);
        if let Some(rows) = self.rows.get_mut(&row.seq()) {
            self.count -= rows.extract_if(.., |other| other.0 == packed.0).count() as u64;
            if rows.is_empty() {
                self.rows.remove(&row.seq());
            }
        }
    }

    fn change(&mut self, Change { row, makes_row }: &Change) {
        let seq = match row.table.key() {
            [Column::Seq] => Some(row.seq()),
            [column] => self
                .index(*column, row.text(*column))
                .and_then(|seqs| seqs.first().copied()),
            // A link has nothing to change.
            _ => match self.index(Column::List, row.text(Column::List)) {
                Some(seqs) if seqs.contains(&row.seq()) => return,
                _ => None,
            },
        };
        match seq.and_then(|seq| self.at(row.table, seq).next()) {
            Some(mut stored) => {
                self.remove(&stored);
                stored.merge(row);
                self.insert(&stored);
            }
            None if *makes_row => self.insert(row),
            None => {}
        }
    }
}

#[derive(Default)]
pub struct MemoryHistory(BTreeMap<Table, MemoryTable>);

impl MemoryHistory {
    pub(crate) fn row_count(&self) -> u64 {
        self.0.values().map(|table| table.count).sum()
    }

    pub fn write(&mut self, changes: &Changes) {
        for query in &changes.removed {
            for row in self.rows(query) {
                self.0.entry(query.table).or_default().remove(&row);
            }
        }
        for change in changes.iter() {
            self.0.entry(change.row.table).or_default().change(change);
        }
    }

    pub fn rows(&self, query: &Query) -> Vec<Row> {
        let Some(table) = self.0.get(&query.table) else {
            return Vec::new();
        };
        let mut seqs = self.candidates(query);
        std::iter::from_fn(|| match query.direction {
            Direction::Up => seqs.next(),
            Direction::Down => seqs.next_back(),
        })
        .flat_map(|seq| table.at(query.table, seq))
        .filter(|row| query.conditions.iter().all(|it| self.holds(it, row)))
        .take(query.limit)
        .collect()
    }

    pub fn seqs(&self, query: &Query) -> Vec<u64> {
        self.rows(query).iter().map(Row::seq).collect()
    }

    /// Returns seqs among which are those of all the query's rows.
    fn candidates(&self, query: &Query) -> Box<dyn DoubleEndedIterator<Item = u64> + '_> {
        let by_index = query.by_index();
        let range = query.seqs.clone();
        let Some(table) = self.0.get(&by_index.table).filter(|_| !range.is_empty()) else {
            return Box::new(std::iter::empty());
        };
        match (by_index.conditions.first(), query.conditions.first()) {
            (_, Some(Condition::OneOf(Column::Seq, seqs))) => {
                let seqs: Seqs = seqs.iter().filter_map(|seq| seq.parse().ok()).collect();
                Box::new(seqs.into_iter().filter(move |seq| range.contains(seq)))
            }
            (Some(Condition::Is(column, value)), _) => {
                let seqs = table.index(*column, value).map(|seqs| seqs.range(range));
                Box::new(seqs.into_iter().flatten().copied())
            }
            _ => Box::new(table.rows.range(range).map(|(seq, _)| *seq)),
        }
    }

    fn holds(&self, condition: &Condition, row: &Row) -> bool {
        let is_in = |table, column, value: &str, seq: Option<u64>| {
            let seqs = self.0.get(&table).and_then(|it| it.index(column, value));
            seqs.zip(seq).is_some_and(|(seqs, seq)| seqs.contains(&seq))
        };
        match condition {
            Condition::Listed(column, list) => {
                is_in(Table::Links, Column::List, list, row.number(*column))
            }
            Condition::SessionHas(column, value) => {
                let session_seq = row.number(Column::SessionSeq);
                is_in(Table::Sessions, *column, value, session_seq)
            }
            _ => condition.holds_for(row) == Some(true),
        }
    }
}
