//! The lists that a column cannot hold, since one thing may be in many of them.

use super::{Column, Condition, Query, Row, Table, cell_of_name};
use crate::crypto::sha256_hex;

/// A list of seqs in `governed_links`. A session or a call is listed by that of its first event.
#[derive(Clone, Copy)]
pub enum Link<'a> {
    EventsOfSession(u64),
    /// A payment's events, by the request's hash. Those of its approvals are among them.
    EventsOfPayment(&'a str),
    /// The sessions that the user with this id opened, or that are shared with them.
    SessionsOfUser(&'a str),
    SessionsWithAgent(&'a str),
    SessionsWithSkill(&'a str),
    /// The calls that this rule denied, held or observed.
    CallsOfRule(&'a str),
    /// The allowed calls to which their caller gave this `callRef`.
    CallsWithRef(&'a str),
    /// Its one seq says how far the tables have been built.
    Built,
}

const AGENT: &str = "agent:";

impl Link<'_> {
    pub fn list(self) -> String {
        let named = |kind, name| [kind, cell_of_name(name).as_str()].concat();
        match self {
            Self::EventsOfSession(seq) => format!("session:{seq}"),
            Self::EventsOfPayment(hash) => named("payment:", hash),
            Self::SessionsOfUser(id) => named("user:", id),
            Self::SessionsWithAgent(name) => named(AGENT, name),
            Self::SessionsWithSkill(skill) => named("skill:", skill),
            Self::CallsOfRule(id) => named("rule:", id),
            Self::CallsWithRef(name) => named("ref:", &sha256_hex(name)),
            Self::Built => "built".into(),
        }
    }

    pub fn row(self, seq: u64) -> Row {
        Row::new(Table::Links)
            .with(Column::Seq, seq)
            .with(Column::List, self.list())
    }

    /// Selects the list itself.
    pub fn query(self) -> Query {
        Query::of(Table::Links).with(Column::List, self.list())
    }

    /// Holds for a row whose seq is in the list.
    pub fn has_row(self) -> Condition {
        Condition::Listed(Column::Seq, self.list())
    }

    /// Returns the agent's cell, if this is a row of `SessionsWithAgent`.
    pub fn agent_in(row: &Row) -> Option<&str> {
        row.text(Column::List).strip_prefix(AGENT)
    }
}
