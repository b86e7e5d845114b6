//! History's tables in the SQL of each database.
//!
//! PostgreSQL's planner takes a tenant that its statistics lack for a small one, and would read all
//! its rows through any index that has `tenant`. So it is left no choice: a list of keys is looked
//! up key by key, and `tenant_in` makes a query fit only the index that it is meant for.

use super::cells::Cells;
use crate::gate::history::{Change, Changes, Column, Condition, Merge, Query, Row, Table};
use crate::gate::rows::Direction;
use crate::json::{ObjectWriter, to_json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Sqlite,
    Postgres,
}

fn joined(parts: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    let parts: Vec<_> = parts.into_iter().collect();
    let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
    parts.join(separator)
}

fn cast_of(column: Column) -> &'static str {
    if column.is_number() { "bigint" } else { "text" }
}

fn names(columns: &[Column]) -> String {
    joined(columns.iter().map(|column| column.name()), ", ")
}

/// Returns how `tenant` is written in the index that begins with this column, and so in a query
/// that is to use it. A table's index by `seq` has one spelling, and its others have another.
fn tenant_in(table: Table, first: Column) -> &'static str {
    let is_by_seq = |column: &Column| *column == Column::Seq;
    match table.key().iter().all(is_by_seq) == is_by_seq(&first) {
        true => "tenant",
        false => "(tenant || '')",
    }
}

impl Dialect {
    fn type_of(self, column: Column) -> &'static str {
        match (self, column.is_number()) {
            (Self::Sqlite, true) => "INTEGER",
            (Self::Sqlite, false) => "TEXT",
            (Self::Postgres, true) => "bigint",
            (Self::Postgres, false) => "text COLLATE \"C\"",
        }
    }

    /// Returns the columns of an index, with `tenant` before `seq` or else at the end.
    fn index_of(self, table: Table, columns: &[Column]) -> String {
        let mut names: Vec<_> = columns.iter().map(|column| column.name()).collect();
        if self == Self::Postgres {
            let place = columns.iter().position(|column| *column == Column::Seq);
            let first = columns.first().copied().unwrap_or(Column::Seq);
            names.insert(place.unwrap_or(columns.len()), tenant_in(table, first));
        }
        names.join(", ")
    }

    /// Returns the statements that make the tables and their indexes.
    pub fn make_tables(self) -> Vec<String> {
        let mut statements = Vec::new();
        for table in Table::ALL {
            let name = table.name();
            let is_by_seq = table.key() == [Column::Seq];
            let (tenant, options) = match self {
                Self::Postgres => ("tenant text COLLATE \"C\", ", ""),
                Self::Sqlite if is_by_seq => ("", ""),
                Self::Sqlite => ("", " WITHOUT ROWID"),
            };
            let columns = table.columns().iter();
            let columns = joined(
                columns.map(|it| [it.name(), self.type_of(*it)].join(" ")),
                ", ",
            );
            let key = self.index_of(table, table.key());
            statements.push(format!(
                "CREATE TABLE IF NOT EXISTS {name} ({tenant}{columns}, PRIMARY KEY ({key})){options}"
            ));
            let by_seq = (!is_by_seq).then_some(Column::Seq);
            for column in table.indexed().iter().copied().chain(by_seq) {
                let mut columns = vec![column, Column::Seq];
                columns.dedup();
                let indexed = self.index_of(table, &columns);
                let column = column.name();
                // An index's name takes no schema, which is put before any name in lower case.
                let index = format!("{}_by_{column}", name.to_ascii_uppercase());
                statements.push(format!(
                    "CREATE INDEX IF NOT EXISTS {index} ON {name} ({indexed}) WHERE {column} IS NOT NULL"
                ));
            }
        }
        statements
    }
}

/// Returns the assignment that merges the value `new` into a column, as `Row::merge` does. It names
/// `new` once.
fn assignment(table: Table, column: Column, new: &str) -> String {
    let name = column.name();
    let old = format!("stored.{name}");
    let merged = match column.merge() {
        Merge::First => format!("coalesce({old}, {new})"),
        Merge::Latest => format!("coalesce({new}, {old})"),
        Merge::Sum => format!("coalesce({old}, 0) + coalesce({new}, 0)"),
        Merge::List => {
            format!("nullif(trim(coalesce({old}, '') || ' ' || coalesce({new}, '')), '')")
        }
    };
    match table.settled_by(column).map(Column::name) {
        Some(mark) => {
            format!("{name} = CASE WHEN stored.{mark} IS NULL THEN {merged} ELSE {old} END")
        }
        None => format!("{name} = {merged}"),
    }
}

/// Returns what an `INSERT` of these columns does to a row that is there.
fn on_conflict(dialect: Dialect, table: Table, columns: &[Column]) -> String {
    let merged = columns
        .iter()
        .filter(|column| column.merge() != Merge::First);
    let merged = merged.map(|it| assignment(table, *it, &format!("excluded.{}", it.name())));
    let key = dialect.index_of(table, table.key());
    match joined(merged, ", ") {
        merged if merged.is_empty() => "ON CONFLICT DO NOTHING".into(),
        merged => format!("ON CONFLICT ({key}) DO UPDATE SET {merged}"),
    }
}

pub(super) fn read_rows(table: Table, mut cells: Cells) -> Vec<Row> {
    std::iter::from_fn(|| Row::read(table, &mut cells)).collect()
}

/// Neither database promises the order within the cell, so they are sorted here.
pub(super) fn read_seqs(direction: Direction, mut cells: Cells) -> Vec<u64> {
    let list = cells.next().unwrap_or_default();
    let mut seqs: Vec<u64> = list.split(' ').filter_map(|seq| seq.parse().ok()).collect();
    seqs.sort_unstable();
    if direction == Direction::Down {
        seqs.reverse();
    }
    seqs
}

/// A statement with its values. On PostgreSQL they are one parameter, an array.
pub(super) struct Bound {
    dialect: Dialect,
    pub text: String,
    values: Vec<String>,
}

impl Bound {
    fn new(dialect: Dialect, write: impl FnOnce(&mut Self) -> String) -> Self {
        let mut bound = Self {
            dialect,
            text: String::new(),
            values: Vec::new(),
        };
        bound.text = write(&mut bound);
        bound
    }

    pub fn values(&self) -> Vec<&str> {
        self.values.iter().map(String::as_str).collect()
    }

    /// Returns the expression for a value. Call it in the order of the statement's text.
    fn text_value(&mut self, value: impl ToString) -> String {
        self.values.push(value.to_string());
        match self.dialect {
            Dialect::Sqlite => "?".into(),
            Dialect::Postgres => format!("($1::text[])[{}]", self.values.len()),
        }
    }

    fn value(&mut self, column: Column, value: impl ToString) -> String {
        let value = self.text_value(value);
        match column.is_number() {
            true => format!("CAST({value} AS bigint)"),
            false => value,
        }
    }

    /// Returns the start of a condition that is to use the index which begins with this column.
    fn of_tenant(&self, table: Table, first: Column) -> String {
        match self.dialect {
            Dialect::Sqlite => String::new(),
            Dialect::Postgres => format!("{} = TENANT AND ", tenant_in(table, first)),
        }
    }

    /// Returns the expression for a list of values on PostgreSQL.
    fn array(&mut self, column: Column, values: &[String]) -> String {
        let list = self.text_value(to_json(values).as_str());
        format!(
            "CAST(translate({list}, '[]', '{{}}') AS {}[])",
            cast_of(column)
        )
    }

    fn comparison(&mut self, column: Column, operator: &str, value: impl ToString) -> String {
        format!(
            "stored.{} {operator} {}",
            column.name(),
            self.value(column, value)
        )
    }

    /// Looks for the other table's row in a subquery that the planner cannot turn into a join, which
    /// would read the whole of a long list.
    fn has_other(&mut self, table: Table, seq_in: Column, column: Column, value: &str) -> String {
        format!(
            "(SELECT 1 FROM {} AS other WHERE {}other.seq = stored.{} AND other.{} = {}) = 1",
            table.name(),
            self.of_tenant(table, table.key().first().copied().unwrap_or(column)),
            seq_in.name(),
            column.name(),
            self.value(column, value),
        )
    }

    fn condition(&mut self, condition: &Condition) -> String {
        match condition {
            Condition::Is(column, value) => self.comparison(*column, "=", value),
            Condition::AtLeast(column, value) => self.comparison(*column, ">=", value),
            Condition::Below(column, value) => self.comparison(*column, "<", value),
            Condition::OneOf(column, values) => {
                let name = column.name();
                match self.dialect {
                    Dialect::Postgres => {
                        format!("stored.{name} = ANY({})", self.array(*column, values))
                    }
                    Dialect::Sqlite => format!(
                        "stored.{name} IN (SELECT CAST(value AS {}) FROM json_each({}))",
                        cast_of(*column),
                        self.text_value(to_json(values).as_str()),
                    ),
                }
            }
            Condition::Listed(column, list) => {
                self.has_other(Table::Links, *column, Column::List, list)
            }
            Condition::SessionHas(column, value) => {
                self.has_other(Table::Sessions, Column::SessionSeq, *column, value)
            }
        }
    }

    /// Returns the `FROM` and `WHERE` of the query's rows, which it calls `stored`.
    fn matching(&mut self, query: &Query) -> String {
        let table = query.table;
        let name = table.name();
        let (source, rest) = match (self.dialect, query.conditions.as_slice()) {
            (Dialect::Postgres, [Condition::OneOf(column, keys), rest @ ..]) => {
                let source = format!(
                    "(SELECT DISTINCT unnest({})) AS asked (wanted), \
                     LATERAL (SELECT ctid, * FROM {name} WHERE {}{} = wanted OFFSET 0) AS stored WHERE ",
                    self.array(*column, keys),
                    self.of_tenant(table, *column),
                    column.name(),
                );
                (source, rest)
            }
            (_, all) => {
                let first = query.by_index().conditions.iter().find_map(|it| match it {
                    Condition::Is(column, _) if table.is_found_by(*column) => Some(*column),
                    _ => None,
                });
                let tenant = self.of_tenant(table, first.unwrap_or(Column::Seq));
                (format!("{name} AS stored WHERE {tenant}"), all)
            }
        };
        let mut conditions: Vec<_> = rest.iter().map(|it| self.condition(it)).collect();
        // A bound that leaves nothing out would only tempt SQLite to the wrong index.
        if query.seqs != Query::of(table).seqs || conditions.is_empty() {
            conditions.push(self.comparison(Column::Seq, ">=", query.seqs.start()));
            conditions.push(self.comparison(Column::Seq, "<=", query.seqs.end()));
        }
        format!("FROM {source}{}", conditions.join(" AND "))
    }

    fn select(&mut self, cells: &str, query: &Query) -> String {
        format!(
            "SELECT {cells} {} ORDER BY stored.seq {} LIMIT {}",
            self.matching(query),
            if query.direction == Direction::Up {
                "ASC"
            } else {
                "DESC"
            },
            self.value(Column::Seq, query.limit),
        )
    }

    pub fn rows(dialect: Dialect, query: &Query) -> Self {
        let cells = query.table.columns().iter().map(|column| match dialect {
            Dialect::Sqlite => format!("coalesce({0}, '') AS {0}", column.name()),
            Dialect::Postgres => column.name().into(),
        });
        Self::new(dialect, |sql| sql.select(&joined(cells, ", "), query))
    }

    /// The answer is one cell, which `read_seqs` takes.
    pub fn seqs(dialect: Dialect, query: &Query) -> Self {
        let list = match dialect {
            Dialect::Sqlite => "group_concat(seq, ' ')",
            Dialect::Postgres => "string_agg(seq::text, ' ')",
        };
        Self::new(dialect, |sql| {
            format!(
                "SELECT coalesce({list}, '') AS seqs FROM ({}) AS found",
                sql.select("seq", query)
            )
        })
    }

    pub fn removal(dialect: Dialect, query: &Query) -> Self {
        Self::new(dialect, |sql| match dialect {
            Dialect::Sqlite => format!("DELETE {}", sql.matching(query)),
            Dialect::Postgres => format!(
                "DELETE FROM {} WHERE ctid = ANY(ARRAY(SELECT stored.ctid {}))",
                query.table.name(),
                sql.matching(query),
            ),
        })
    }

    /// Names only the cells that change, since SQLite rewrites the index of each column that is set.
    pub fn change_in_sqlite(Change { row, makes_row }: &Change) -> Self {
        let table = row.table;
        let name = table.name();
        Self::new(Dialect::Sqlite, |sql| {
            if *makes_row {
                let columns: Vec<_> = row.filled().map(|(column, _)| column).collect();
                let values = joined(row.filled().map(|(_, cell)| sql.text_value(cell)), ", ");
                let conflict = on_conflict(Dialect::Sqlite, table, &columns);
                let columns = names(&columns);
                return format!(
                    "INSERT INTO {name} AS stored ({columns}) VALUES ({values}) {conflict}"
                );
            }
            let changed = row
                .filled()
                .filter(|(column, _)| column.merge() != Merge::First);
            let changed = joined(
                changed.map(|(it, cell)| assignment(table, it, &sql.value(it, cell))),
                ", ",
            );
            let key = table
                .key()
                .iter()
                .map(|it| sql.comparison(*it, "=", row.text(*it)));
            format!(
                "UPDATE {name} AS stored SET {changed} WHERE {}",
                joined(key, " AND ")
            )
        })
    }

    /// Makes all the changes in one statement, so that they cost one round trip. Returns `None` if
    /// there are none.
    pub fn changes_in_postgres(changes: &Changes) -> Option<Self> {
        changes.iter().next()?;
        Some(Self::new(Dialect::Postgres, |sql| {
            let mut steps = Vec::new();
            for table in Table::ALL {
                for makes_row in [true, false] {
                    let rows: Vec<&Row> = changes
                        .of(table)
                        .filter(|it| it.makes_row == makes_row)
                        .map(|it| &it.row)
                        .collect();
                    if !rows.is_empty() {
                        let step = sql.changes_to(table, makes_row, &rows);
                        steps.push(format!("step_{} AS ({step})", steps.len()));
                    }
                }
            }
            format!("WITH {} SELECT", steps.join(", "))
        }))
    }

    fn changes_to(&mut self, table: Table, makes_row: bool, rows: &[&Row]) -> String {
        let name = table.name();
        let mut columns = table.columns().to_vec();
        columns.retain(|column| rows.iter().any(|row| !row.text(*column).is_empty()));
        let objects = rows.iter().map(|row| {
            let mut object = ObjectWriter::default();
            row.filled()
                .for_each(|(column, cell)| _ = object.put(column.name(), cell));
            object.finish()
        });
        let list = self.text_value(to_json(&objects.collect::<Vec<_>>()).as_str());
        // An `UPDATE` would be a join, so a change to a row that is there is an `INSERT` too.
        let only_existing = match table.key() {
            [key] if !makes_row => format!(
                "WHERE (SELECT 1 FROM {name} WHERE tenant = TENANT AND {0} = given.{0}) = 1",
                key.name(),
            ),
            _ => String::new(),
        };
        let conflict = on_conflict(Dialect::Postgres, table, &columns);
        let columns = names(&columns);
        format!(
            "INSERT INTO {name} AS stored (tenant, {columns}) SELECT TENANT, {columns} \
             FROM json_populate_recordset(NULL::{name}, {list}::json) AS given {only_existing} {conflict}"
        )
    }
}
