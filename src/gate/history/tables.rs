//! The tables, their columns, and how a later event changes a row.

use std::ops::RangeInclusive;

use crate::crypto::sha256_hex;

/// A longer name would not fit in an index of PostgreSQL's.
const NAME_BYTES: usize = 300;
const HASHED: &str = "sha256:";
/// The statuses of an approval that can still lead to a grant.
pub const OPEN_STATUSES: [&str; 2] = ["pending", "approved"];

/// What becomes of a cell when a later event has a value for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Merge {
    /// It keeps the value that the row's first event gave it.
    First,
    Latest,
    Sum,
    /// The value is added at the end, after a space.
    List,
}

macro_rules! columns {
    ($($(#[$doc:meta])* $variant:ident $name:literal $is_number:literal $merge:ident;)*) => {
        /// A column means the same in every table that has it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Column {
            $($(#[$doc])* $variant,)*
        }

        impl Column {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn is_number(self) -> bool {
                match self {
                    $(Self::$variant => $is_number,)*
                }
            }

            pub fn merge(self) -> Merge {
                match self {
                    $(Self::$variant => Merge::$merge,)*
                }
            }
        }
    };
}

// Each line gives the name in SQL, whether the column holds a number, and its merge.
columns! {
    /// The seq of the row's first event.
    Seq "seq" true First;
    /// The seq of the last event that changed the row.
    LastSeq "last_seq" true Latest;
    Id "id" false First;
    At "occurred_at" false First;
    LastAt "last_at" false Latest;
    UserId "user_id" false First;
    UserEmail "user_email" false First;
    SessionSeq "session_seq" true First;
    RequestHash "request_hash" false First;
    Agent "agent" false First;
    Skill "skill" false First;
    Code "code" false First;
    RuleId "rule_id" false First;
    /// The rules that asked for an approval, as a JSON list.
    RuleIds "rule_ids" false First;
    PolicyHash "policy_hash" false First;
    SubjectTag "subject_tag" false First;
    SubjectLookup "subject_lookup" false Latest;
    OnBehalfOfLookup "on_behalf_of_lookup" false Latest;
    Status "status" false Latest;
    StatusSeq "status_seq" true Latest;
    Outcome "outcome" false Latest;
    OutcomeSeq "outcome_seq" true Latest;
    ApprovalId "approval_id" false Latest;
    ApprovalIdSeq "approval_id_seq" true Latest;
    /// The seq of a call's first record.
    RecordSeq "record_seq" true Latest;
    RecordId "record_id" false Latest;
    Records "records" true Sum;
    ErasedSeq "erased_seq" true Latest;
    VoteSeqs "vote_seqs" false List;
    ResolvedSeq "resolved_seq" true Latest;
    /// The ids of the users whose refused vote is on the chain.
    RefusedVoters "refused_voters" false List;
    /// The latest call that came to use an approval.
    CallSeq "call_seq" true Latest;
    /// The latest payment that came to use an approval. It may be another than the one that asked.
    PaymentHash "payment_hash" false Latest;
    DecidedSeq "decided_seq" true Latest;
    /// The seq of the event that holds a payment's latest receipt.
    AnswerSeq "answer_seq" true Latest;
    Allowed "allowed" true Sum;
    Denied "denied" true Sum;
    Hour "hour" false First;
    List "list" false First;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Sessions,
    Calls,
    Approvals,
    Payments,
    Hours,
    Links,
}

impl Table {
    pub const ALL: [Self; 6] = [
        Self::Sessions,
        Self::Calls,
        Self::Approvals,
        Self::Payments,
        Self::Hours,
        Self::Links,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sessions => "governed_sessions",
            Self::Calls => "governed_calls",
            Self::Approvals => "governed_approvals",
            Self::Payments => "governed_payments",
            Self::Hours => "governed_hours",
            Self::Links => "governed_links",
        }
    }

    #[rustfmt::skip]
    pub fn columns(self) -> &'static [Column] {
        use Column::*;
        match self {
            Self::Sessions => &[
                Seq, Id, At, UserEmail, Status, Allowed, Denied, SubjectTag, SubjectLookup,
                OnBehalfOfLookup, LastAt, StatusSeq, ErasedSeq, LastSeq,
            ],
            Self::Calls => &[
                Seq, Id, At, SessionSeq, UserEmail, Agent, Skill, Outcome, Code, RuleId, ApprovalId,
                PolicyHash, Records, RecordId, OutcomeSeq, ApprovalIdSeq, RecordSeq, LastSeq,
            ],
            Self::Approvals => &[
                Seq, Id, At, SessionSeq, RequestHash, UserId, UserEmail, Agent, Skill, Status,
                RuleIds, CallSeq, PaymentHash, RefusedVoters, VoteSeqs, ResolvedSeq, StatusSeq, LastSeq,
            ],
            Self::Payments => &[
                Seq, RequestHash, At, UserId, UserEmail, Agent, Outcome, ApprovalId, DecidedSeq,
                AnswerSeq, OutcomeSeq, ApprovalIdSeq, LastSeq,
            ],
            Self::Hours => &[Seq, Hour, Allowed, Denied, LastSeq],
            Self::Links => &[Seq, List],
        }
    }

    /// Returns the columns that tell one row from another.
    pub fn key(self) -> &'static [Column] {
        match self {
            Self::Sessions | Self::Calls | Self::Approvals => &[Column::Seq],
            Self::Payments => &[Column::RequestHash],
            Self::Hours => &[Column::Hour],
            Self::Links => &[Column::List, Column::Seq],
        }
    }

    /// Returns the columns beside the key that have an index, in which rows lie by `seq`.
    pub fn indexed(self) -> &'static [Column] {
        use Column::*;
        match self {
            Self::Sessions => &[SubjectTag, SubjectLookup, OnBehalfOfLookup, Status],
            Self::Calls => &[SessionSeq, Skill, Agent, Outcome],
            Self::Approvals => &[SessionSeq, UserId, Status],
            Self::Payments => &[UserId, Agent, Outcome],
            Self::Hours | Self::Links => &[],
        }
    }

    /// Whether the rows with one value in this column can be found without reading the others.
    pub fn is_found_by(self, column: Column) -> bool {
        column != Column::Seq && (self.indexed().contains(&column) || self.key().contains(&column))
    }

    /// Returns the column after which this one no longer changes, once it has a value. A call's
    /// first record is its outcome, and format 1 does not mark the later ones.
    pub fn settled_by(self, column: Column) -> Option<Column> {
        use Column::{Outcome, OutcomeSeq, RecordId, RecordSeq};
        (self == Self::Calls && matches!(column, Outcome | OutcomeSeq | RecordId | RecordSeq))
            .then_some(RecordSeq)
    }
}

/// Returns the cell for a name that a caller chose. One that a database could not hold, or index,
/// is replaced by its hash.
pub fn cell_of_name(name: &str) -> String {
    let is_plain = (1..=NAME_BYTES).contains(&name.len())
        && !name.contains(char::is_control)
        && !name.starts_with(HASHED);
    if is_plain {
        name.into()
    } else {
        [HASHED, &sha256_hex(name)].concat()
    }
}

/// The cell is empty for the gate itself, which has no email.
pub fn cell_of_email(email: &str) -> String {
    if email.is_empty() {
        String::new()
    } else {
        cell_of_name(&email.to_ascii_lowercase())
    }
}

/// A row, or the part of one that an event changes. Every cell is text, and an empty one is NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub(crate) table: Table,
    cells: Vec<String>,
}

impl Row {
    pub(crate) fn new(table: Table) -> Self {
        Self {
            table,
            cells: vec![String::new(); table.columns().len()],
        }
    }

    /// Reads the next row of an answer, which has all the table's columns.
    pub(crate) fn read(table: Table, cells: &mut impl Iterator<Item = String>) -> Option<Self> {
        let cells: Vec<_> = cells.take(table.columns().len()).collect();
        (cells.len() == table.columns().len()).then_some(Self { table, cells })
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = (Column, &str)> {
        let cells = self.cells.iter().map(String::as_str);
        self.table.columns().iter().copied().zip(cells)
    }

    /// Returns the cells that are not NULL.
    pub(crate) fn filled(&self) -> impl Iterator<Item = (Column, &str)> {
        self.cells().filter(|(_, cell)| !cell.is_empty())
    }

    pub(crate) fn text(&self, column: Column) -> &str {
        let found = self.cells().find(|(other, _)| *other == column);
        found.map_or("", |(_, cell)| cell)
    }

    pub(crate) fn text_if_any(&self, column: Column) -> Option<&str> {
        Some(self.text(column)).filter(|text| !text.is_empty())
    }

    pub(crate) fn number(&self, column: Column) -> Option<u64> {
        self.text(column).parse().ok()
    }

    /// Returns the seqs in a cell that holds none, one, or a list.
    pub(crate) fn seqs(&self, column: Column) -> impl Iterator<Item = u64> {
        self.text(column)
            .split(' ')
            .filter_map(|seq| seq.parse().ok())
    }

    pub(crate) fn seq(&self) -> u64 {
        self.number(Column::Seq).unwrap_or(0)
    }

    /// Returns the seqs from the row's first event to its last.
    pub(crate) fn span(&self) -> RangeInclusive<u64> {
        self.seq()..=self.number(Column::LastSeq).unwrap_or(0)
    }

    pub(crate) fn key(&self) -> String {
        let cells = self.table.key().iter().map(|column| self.text(*column));
        cells.collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn is_open_approval(&self) -> bool {
        self.table == Table::Approvals && OPEN_STATUSES.contains(&self.text(Column::Status))
    }

    /// Sets a cell, if the table has that column.
    pub(crate) fn with(mut self, column: Column, value: impl ToString) -> Self {
        let place = self.table.columns().iter().position(|it| *it == column);
        if let Some(cell) = place.and_then(|place| self.cells.get_mut(place)) {
            *cell = value.to_string();
        }
        self
    }

    pub(crate) fn with_some(self, column: Column, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(column, value),
            None => self,
        }
    }

    /// Takes in what a later event says of the same row. `store/history_sql.rs` does the same in
    /// SQL.
    pub(crate) fn merge(&mut self, later: &Self) {
        let is_open = |column| {
            let settled_by = self.table.settled_by(column);
            settled_by.is_none_or(|mark| self.text(mark).is_empty())
        };
        let open: Vec<bool> = later.cells().map(|(column, _)| is_open(column)).collect();
        for ((cell, (column, new)), is_open) in self.cells.iter_mut().zip(later.cells()).zip(open) {
            if new.is_empty() || !is_open {
                continue;
            }
            let count = |cell: &str| cell.parse::<u64>().unwrap_or(0);
            *cell = match column.merge() {
                Merge::First if !cell.is_empty() => continue,
                Merge::Sum => count(cell).saturating_add(count(new)).to_string(),
                Merge::List if !cell.is_empty() => format!("{cell} {new}"),
                Merge::First | Merge::Latest | Merge::List => new.into(),
            };
        }
    }
}
