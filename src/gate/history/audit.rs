//! Finds a row that is missing, changed or made up, by projecting the events again.
//!
//! A stored row names the last event that changed it. So a row is held in memory only from its
//! first event to that one, and the gate may go on writing meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::began_alike;
use super::{Change, Column, Projection, Query, Row, Table, mismatch};
use crate::error::Result;
use crate::gate::journal::{Journal, StoredEvent};

type RowId = (Table, String);

fn id_of(row: &Row) -> RowId {
    (row.table, row.key())
}

struct Held {
    stored: Row,
    /// What the events so far make of the row.
    expected: Row,
}

impl Held {
    fn stored_through(&self) -> u64 {
        self.stored.number(Column::LastSeq).unwrap_or(0)
    }

    fn require_equal(&self) -> Result<()> {
        let is_equal = self.expected.cells().all(|(column, cell)| {
            // An erasure takes these out of the event before it reaches the row.
            let is_lookup = matches!(column, Column::SubjectLookup | Column::OnBehalfOfLookup);
            self.stored.text(column) == cell || (is_lookup && cell.is_empty())
        });
        let seq = self.expected.number(Column::LastSeq).unwrap_or(0);
        is_equal
            .then_some(())
            .ok_or_else(|| mismatch(self.stored.table, seq))
    }
}

pub struct Audit<'a> {
    journal: &'a Journal,
    /// Rows that began at or before this seq are not judged, since some of their events are pruned.
    after_seq: u64,
    held: BTreeMap<RowId, Held>,
    /// The payments and hours that were found to be such rows.
    older: BTreeSet<RowId>,
}

impl<'a> Audit<'a> {
    pub fn new(journal: &'a Journal, after_seq: u64) -> Self {
        Self {
            journal,
            after_seq,
            held: BTreeMap::new(),
            older: BTreeSet::new(),
        }
    }

    /// Takes the next events, in order and without gaps.
    pub async fn check(&mut self, events: &[StoredEvent]) -> Result<()> {
        let Some((first, last)) = events.first().zip(events.last()) else {
            return Ok(());
        };
        let mut new_rows = BTreeMap::new();
        for table in Table::ALL.into_iter().filter(|it| *it != Table::Links) {
            let query = Query::of(table).within(&(first.seq..=last.seq));
            let rows = self.journal.history(&query).await?;
            new_rows.extend(rows.into_iter().map(|row| (id_of(&row), row)));
        }
        let mut links = Vec::new();
        for event in events {
            for change in self.changes_of(event).await? {
                match change.row.table {
                    Table::Links => links.push((event.seq, change.row)),
                    _ => self.follow(event.seq, change, &mut new_rows).await?,
                }
            }
        }
        if let Some(made_up) = new_rows.values().next() {
            return Err(mismatch(made_up.table, made_up.seq()));
        }
        self.require_links(links).await?;
        // An open approval can end by an event that does not name it, and must be at hand for that.
        let is_over =
            |held: &Held| held.stored_through() <= last.seq && !held.expected.is_open_approval();
        let mut over = self.held.values().filter(|held| is_over(held));
        over.try_for_each(Held::require_equal)?;
        self.held.retain(|_, held| !is_over(held));
        Ok(())
    }

    /// Judges the rows that are left, once the events through `last_seq` are checked. The chain has
    /// grown to `tip_seq` since.
    pub fn finish(self, last_seq: u64, tip_seq: u64) -> Result<()> {
        self.held.values().try_for_each(|held| {
            let has_moved_on = (last_seq + 1..=tip_seq).contains(&held.stored_through());
            match has_moved_on && began_alike(&held.stored, &held.expected) {
                true => Ok(()),
                false => held.require_equal(),
            }
        })
    }

    async fn changes_of(&self, event: &StoredEvent) -> Result<Vec<Change>> {
        let Projection {
            mut changes,
            sequels,
        } = Projection::of_stored(event)?;
        for sequel in sequels {
            let query = sequel.query();
            let mut approvals = self.journal.history(&query).await?;
            approvals.retain(|row| !self.held.contains_key(&id_of(row)));
            let held = self.held.range((Table::Approvals, String::new())..);
            let held = held
                .map(|(_, held)| &held.expected)
                .filter(|row| query.admits(row));
            changes.extend(
                approvals
                    .iter()
                    .chain(held)
                    .flat_map(|row| sequel.changes(row)),
            );
        }
        Ok(changes)
    }

    async fn follow(
        &mut self,
        seq: u64,
        change: Change,
        new_rows: &mut BTreeMap<RowId, Row>,
    ) -> Result<()> {
        let id = id_of(&change.row);
        if let Some(held) = self.held.get_mut(&id) {
            held.expected.merge(&change.row);
        } else if let Some(stored) = new_rows.remove(&id).filter(|_| change.makes_row) {
            let expected = change.row;
            self.held.insert(id, Held { stored, expected });
        } else if !self.is_older(&change).await? {
            return Err(mismatch(change.row.table, seq));
        }
        Ok(())
    }

    /// Whether the change is to a row that began before the events that are checked.
    async fn is_older(&mut self, Change { row, makes_row }: &Change) -> Result<bool> {
        let column = match row.table.key() {
            [column] if *column != Column::Seq => *column,
            _ => return Ok(row.seq() <= self.after_seq),
        };
        if self.older.contains(&id_of(row)) {
            return Ok(true);
        }
        let query = Query::of(row.table).with(column, row.text(column));
        let is_older = match self.journal.history(&query).await?.pop() {
            Some(stored) => stored.seq() <= self.after_seq,
            None => !makes_row && self.after_seq > 0,
        };
        self.older.extend(is_older.then(|| id_of(row)));
        Ok(is_older)
    }

    /// Each link comes with the seq of the event that made it. One too many does no harm, since
    /// what it leads to is checked when it is shown.
    async fn require_links(&self, mut links: Vec<(u64, Row)>) -> Result<()> {
        links.retain(|(_, link)| link.seq() > self.after_seq);
        let seqs: BTreeSet<u64> = links.iter().map(|(_, link)| link.seq()).collect();
        let query = Query::among(Table::Links, Column::Seq, &Vec::from_iter(seqs));
        let stored = self.journal.history(&query).await?;
        let stored: BTreeSet<_> = stored.iter().map(Row::key).collect();
        match links.iter().find(|(_, link)| !stored.contains(&link.key())) {
            Some((seq, _)) => Err(mismatch(Table::Links, *seq)),
            None => Ok(()),
        }
    }
}
