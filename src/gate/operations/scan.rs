//! Goes through the rows that a query selects, in steps that each cost little however rare those
//! are: one index gives the next seqs, and the other conditions are held against just these.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::{Gate, OperationResult};
use crate::error::Result;
use crate::gate::history::{Column, Condition, LAST_SEQ, Query, Row, Table};
use crate::gate::journal::Tx;
use crate::gate::rows::Direction;
use crate::gate::state::lists::{ListId, Match};
use crate::gate::users::Caller;

const SEQS_IN_A_STEP: usize = 1_024;

pub(super) struct Scan<'a> {
    gate: &'a Rc<Gate>,
    query: Query,
    /// The seqs that are yet to be looked at, in order and without overlaps.
    spans: Vec<RangeInclusive<u64>>,
    /// A list of the state's that takes the place of the query's table.
    live: Option<ListId>,
    has_begun: bool,
}

/// Returns the first seqs of a list of the state's, of those that the query would look at.
fn live_seqs(tx: &Tx, list: ListId, query: &Query) -> Result<Vec<u64>> {
    let mut seqs = Vec::new();
    let mut next = Some(*match query.direction {
        Direction::Up => query.seqs.start(),
        Direction::Down => query.seqs.end(),
    });
    while let Some(from) = next.filter(|seq| query.seqs.contains(seq) && seqs.len() < query.limit) {
        next = match tx.state.find_in(&[list], from, query.direction)? {
            Match::At(seq) if seq == from => {
                seqs.push(seq);
                query.direction.step(seq)
            }
            Match::At(seq) | Match::NotBefore(seq) => Some(seq),
            Match::NoMore => None,
        };
    }
    Ok(seqs)
}

impl<'a> Scan<'a> {
    pub fn of(gate: &'a Rc<Gate>, query: Query) -> Self {
        Self {
            gate,
            spans: vec![query.seqs.clone()],
            query,
            live: None,
            has_begun: false,
        }
    }

    /// Goes through a list of the state's instead. Its rows have only a seq.
    pub fn of_live(self, list: ListId) -> Self {
        Self {
            live: Some(list),
            ..self
        }
    }

    /// Leaves out every seq that is in none of these spans, which may overlap.
    pub fn keep_within(&mut self, spans: &[RangeInclusive<u64>]) {
        let mut wanted = spans.to_vec();
        wanted.sort_by_key(|span| *span.start());
        let mut kept = Vec::new();
        let mut first_free = 0;
        for span in wanted.iter().filter(|span| !span.is_empty()) {
            let first = first_free.max(*span.start());
            let overlaps = self
                .spans
                .iter()
                .map(|own| first.max(*own.start())..=*span.end().min(own.end()));
            kept.extend(overlaps.filter(|overlap| !overlap.is_empty()));
            first_free = first_free.max(span.end().saturating_add(1));
        }
        self.spans = kept;
    }

    /// Leaves out this seq, and those that come before it.
    pub fn pass(&mut self, seq: u64) {
        self.keep_within(&[match self.query.direction {
            Direction::Up => seq.saturating_add(1)..=LAST_SEQ,
            Direction::Down => 1..=seq.saturating_sub(1),
        }]);
    }

    /// Returns the query for the span that comes next, or `None` at the end.
    async fn next_span(&mut self) -> Result<Option<Query>> {
        let span = match self.query.direction {
            Direction::Up => self.spans.first(),
            Direction::Down => self.spans.last(),
        };
        if span.is_some() && std::mem::replace(&mut self.has_begun, true) {
            self.gate.host.next_turn().await;
            self.gate.require_not_closed()?;
        }
        Ok(span.map(|span| self.query.clone().within(span)))
    }

    /// Returns the query for the next step, and the seq up to which it looks.
    async fn next_step(&mut self) -> Result<Option<(Query, u64)>> {
        let Some(query) = self.next_span().await? else {
            return Ok(None);
        };
        let end = *match query.direction {
            Direction::Up => query.seqs.end(),
            Direction::Down => query.seqs.start(),
        };
        let by_index = query.by_index();
        if self.live.is_some()
            || (by_index.table, &by_index.conditions) == (query.table, &query.conditions)
        {
            return Ok(Some((query, end)));
        }
        let seqs = self
            .gate
            .journal
            .history_seqs(&by_index.take(SEQS_IN_A_STEP))
            .await?;
        let end = seqs.get(SEQS_IN_A_STEP - 1).copied().unwrap_or(end);
        let mut among = Query::among(query.table, Column::Seq, &seqs).going(query.direction);
        among.conditions.extend(query.conditions);
        Ok(Some((among, end)))
    }

    /// Returns up to `count` rows. It returns none only at the end.
    pub async fn rows(&mut self, count: usize) -> OperationResult<Vec<Row>> {
        while let Some((query, end)) = self.next_step().await? {
            let query = query.take(count);
            let rows = match self.live {
                None => self.gate.journal.history(&query).await?,
                Some(list) => {
                    let row = |seq| Row::new(self.query.table).with(Column::Seq, seq);
                    let seqs = self.gate.read(&Caller::system(), move |_, tx| {
                        Ok(live_seqs(tx, list, &query)?)
                    });
                    seqs.await?.into_iter().map(row).collect()
                }
            };
            self.pass(rows.get(count - 1).map_or(end, Row::seq));
            if !rows.is_empty() {
                return Ok(rows);
            }
        }
        Ok(Vec::new())
    }

    pub async fn count(mut self) -> Result<u64> {
        let mut count = 0;
        while let Some((query, end)) = self.next_step().await? {
            let seqs = self
                .gate
                .journal
                .history_seqs(&query.take(SEQS_IN_A_STEP))
                .await?;
            count += seqs.len() as u64;
            self.pass(seqs.get(SEQS_IN_A_STEP - 1).copied().unwrap_or(end));
        }
        Ok(count)
    }
}

impl Gate {
    /// Returns the spans of seqs that these sessions cover, or `None` if they are too many for that
    /// to shorten a scan.
    pub(super) async fn spans_of_sessions(
        self: &Rc<Self>,
        condition: Condition,
    ) -> OperationResult<Option<Vec<RangeInclusive<u64>>>> {
        const MOST_SESSIONS: usize = 256;
        let by_index = Query::of(Table::Sessions).and(condition).by_index();
        let seqs = self
            .journal
            .history_seqs(&by_index.take(MOST_SESSIONS + 1))
            .await?;
        if seqs.len() > MOST_SESSIONS {
            return Ok(None);
        }
        let sessions = self
            .journal
            .history(&Query::among(Table::Sessions, Column::Seq, &seqs))
            .await?;
        Ok(Some(sessions.iter().map(Row::span).collect()))
    }
}
