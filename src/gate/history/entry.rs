//! A row that has been held against the events that it names. Whoever can write to the database can
//! change a row, so nothing is shown or believed that those events do not say.

use std::rc::Rc;

use super::{Column, Merge, Projection, Row, Table};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::journal::StoredEvent;
use crate::object;

/// The columns that name events, each with the column whose value that event gave, if any.
const NAMING: [(Column, Option<Column>); 9] = [
    (Column::Seq, None),
    (Column::StatusSeq, Some(Column::Status)),
    (Column::OutcomeSeq, Some(Column::Outcome)),
    (Column::ApprovalIdSeq, Some(Column::ApprovalId)),
    (Column::RecordSeq, Some(Column::RecordId)),
    (Column::ErasedSeq, None),
    (Column::VoteSeqs, None),
    (Column::DecidedSeq, None),
    (Column::AnswerSeq, None),
];

pub fn mismatch(table: Table, seq: u64) -> Error {
    let message = format!(
        "the store cannot be trusted: {} does not match event seq {seq}; to build history again, \
         stop the gates and empty governed_links",
        table.name()
    );
    Error::new(ErrorCode::StoreCorrupt, message)
        .with_details(object! { "failedSeq": seq.to_string() })
}

/// Whether two rows agree in the cells that their first event gave them.
pub(super) fn began_alike(row: &Row, other: &Row) -> bool {
    row.cells()
        .filter(|(column, _)| column.merge() == Merge::First)
        .all(|(column, cell)| other.text(column) == cell)
}

/// Returns what the event says of this row.
fn said_of(row: &Row, event: &StoredEvent) -> Result<Row> {
    let Projection {
        mut changes,
        sequels,
    } = Projection::of_stored(event)?;
    if row.table == Table::Approvals {
        changes.extend(sequels.iter().flat_map(|sequel| sequel.changes(row)));
    }
    let mut said = Row::new(row.table);
    changes
        .iter()
        .filter(|change| change.row.table == row.table && change.row.key() == row.key())
        .for_each(|change| said.merge(&change.row));
    Ok(said)
}

/// Whether an event is about the same session or approval as the first. A seq alone would also fit
/// an event of another store with the same key.
fn belongs_with(first: &StoredEvent, event: &StoredEvent) -> Result<bool> {
    let entity_id = event.root().get("entity_id").text();
    // A payment may use the approval of an equal one, which has another hash.
    Ok(event.root().get("entity_type").is("payment")
        || first.root().get("entity_id").is(&entity_id)
        || first.read()?.session_id() == Some(&entity_id))
}

pub struct Entry {
    pub row: Row,
    /// The event that made the row.
    pub first: Rc<StoredEvent>,
    events: Vec<Rc<StoredEvent>>,
}

impl Entry {
    /// Returns the seqs of the events that `checked` needs.
    pub fn named_by(row: &Row) -> Vec<u64> {
        let mut seqs: Vec<u64> = NAMING
            .iter()
            .flat_map(|(column, _)| row.seqs(*column))
            .collect();
        seqs.sort_unstable();
        seqs.dedup();
        seqs
    }

    /// Takes those of the row's events that are not pruned. Returns `None` if its first is pruned.
    pub fn checked(row: Row, events: Vec<Rc<StoredEvent>>) -> Result<Option<Self>> {
        let Some(first) = events.iter().find(|event| event.seq == row.seq()).cloned() else {
            return Ok(None);
        };
        let has_unnamed_value = NAMING.iter().any(|(naming, given)| {
            given.is_some_and(|given| row.number(*naming).is_none() != row.text(given).is_empty())
        });
        if has_unnamed_value {
            return Err(mismatch(row.table, first.seq));
        }
        for event in &events {
            let said = said_of(&row, event)?;
            let agrees = NAMING
                .iter()
                .filter(|(naming, _)| row.seqs(*naming).any(|seq| seq == event.seq))
                .all(|(naming, given)| {
                    said.number(*naming) == Some(event.seq)
                        && given.is_none_or(|given| said.text(given) == row.text(given))
                });
            let is_own = match event.seq == first.seq {
                true => began_alike(&row, &said),
                false => belongs_with(&first, event)?,
            };
            if !agrees || !is_own {
                return Err(mismatch(row.table, event.seq));
            }
        }
        Ok(Some(Self { row, first, events }))
    }

    /// Returns the events that this column names, but for those that are pruned.
    pub fn events(&self, column: Column) -> impl Iterator<Item = &StoredEvent> {
        let named = move |event: &&StoredEvent| self.row.seqs(column).any(|seq| seq == event.seq);
        self.events.iter().map(Rc::as_ref).filter(named)
    }

    pub fn event(&self, column: Column) -> Option<&StoredEvent> {
        self.events(column).next()
    }

    /// Reads a cell that holds the name of an enum's variant.
    pub fn variant<T: serde::de::DeserializeOwned>(&self, column: Column) -> Result<T> {
        serde_json::from_value(self.row.text(column).into()).map_err(|_| self.mismatch())
    }

    pub fn mismatch(&self) -> Error {
        mismatch(self.row.table, self.row.seq())
    }
}
