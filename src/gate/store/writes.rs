//! What a batch writes, as statements in the SQL of each database.

use std::borrow::Cow;

use super::{Batch, FORMAT, SnapshotStep};

/// One kind of write, for rows of `columns` values.
pub(super) struct Statement {
    pub columns: usize,
    /// Runs once for each row.
    pub sqlite: &'static str,
    /// Runs once. Each parameter is an array that holds one column.
    pub postgres: &'static str,
}

pub(super) const SET_META: Statement = Statement {
    columns: 2,
    sqlite: "INSERT INTO governed_meta (key, value) VALUES (?, ?) \
        ON CONFLICT (key) DO UPDATE SET value = excluded.value",
    postgres: "INSERT INTO governed_meta (tenant, key, value) SELECT TENANT, * FROM unnest($1::text[], $2::text[]) \
        ON CONFLICT (tenant, key) DO UPDATE SET value = excluded.value",
};
const APPEND: Statement = Statement {
    columns: 5,
    sqlite: "INSERT INTO governed_events (seq, session_id, event, private, seal) VALUES (?, ?, ?, ?, ?)",
    postgres: "INSERT INTO governed_events (tenant, seq, session_id, event, private, seal) \
        SELECT TENANT, * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[])",
};
/// Where a batch overwrites a row twice, the later one counts.
const OVERWRITE: Statement = Statement {
    columns: 3,
    sqlite: "UPDATE governed_events SET private = ?, seal = ? WHERE seq = CAST(? AS INTEGER)",
    postgres: "UPDATE governed_events AS stored SET private = given.private, seal = given.seal \
        FROM (SELECT DISTINCT ON (seq) * FROM unnest($1::text[], $2::text[], $3::bigint[]) \
        WITH ORDINALITY AS listed (private, seal, seq, place) ORDER BY seq, place DESC) AS given \
        WHERE stored.seq = given.seq AND stored.ctid = ANY(ARRAY(SELECT \
        (SELECT ctid FROM governed_events WHERE tenant = TENANT AND seq = wanted) FROM unnest($3::bigint[]) AS wanted))",
};
const DROP_EVENTS: Statement = Statement {
    columns: 1,
    sqlite: "DELETE FROM governed_events WHERE seq = CAST(? AS INTEGER)",
    postgres: "DELETE FROM governed_events WHERE ctid = ANY(ARRAY(SELECT \
        (SELECT ctid FROM governed_events WHERE tenant = TENANT AND seq = wanted) FROM unnest($1::bigint[]) AS wanted))",
};
/// A page that the snapshot has already is written again only if that copy is damaged.
const COPY_TO_SNAPSHOT: Statement = Statement {
    columns: 1,
    sqlite: "INSERT INTO governed_snapshot SELECT * FROM governed_pages WHERE hash = ? \
        ON CONFLICT (hash) DO UPDATE SET page = excluded.page WHERE page <> excluded.page",
    postgres: "INSERT INTO governed_snapshot AS kept SELECT found.* \
        FROM (SELECT DISTINCT unnest($1::text[])) AS asked (wanted), \
        LATERAL (SELECT * FROM governed_pages WHERE tenant = TENANT AND hash = wanted LIMIT 1) AS found \
        ON CONFLICT (tenant, hash) DO UPDATE SET page = excluded.page WHERE kept.page <> excluded.page",
};
const REMOVE_FROM_SNAPSHOT: Statement = Statement {
    columns: 1,
    sqlite: "DELETE FROM governed_snapshot WHERE hash = ?",
    postgres: "DELETE FROM governed_snapshot WHERE ctid = ANY(ARRAY(SELECT \
        (SELECT ctid FROM governed_snapshot WHERE tenant = TENANT AND hash = wanted) FROM unnest($1::text[]) AS wanted))",
};
/// This compares the hashes alone, and reads only the pages that it copies.
const TAKE_SNAPSHOT: Statement = Statement {
    columns: 0,
    sqlite: "INSERT INTO governed_snapshot SELECT * FROM governed_pages \
        WHERE hash IN (SELECT hash FROM governed_pages EXCEPT SELECT hash FROM governed_snapshot)",
    postgres: "INSERT INTO governed_snapshot SELECT found.* \
        FROM (SELECT hash FROM governed_pages WHERE tenant = TENANT \
        EXCEPT SELECT hash FROM governed_snapshot WHERE tenant = TENANT) AS lacking (wanted), \
        LATERAL (SELECT * FROM governed_pages WHERE tenant = TENANT AND hash = wanted LIMIT 1) AS found",
};
const RESTORE_SNAPSHOT: Statement = Statement {
    columns: 0,
    sqlite: "INSERT INTO governed_pages SELECT * FROM governed_snapshot",
    postgres: "INSERT INTO governed_pages SELECT * FROM governed_snapshot WHERE tenant = TENANT",
};
const REMOVE_ALL_PAGES: Statement = Statement {
    columns: 0,
    sqlite: "DELETE FROM governed_pages",
    postgres: "DELETE FROM governed_pages WHERE tenant = TENANT",
};
const REMOVE_PAGES: Statement = Statement {
    columns: 1,
    sqlite: "DELETE FROM governed_pages WHERE hash = ?",
    postgres: "DELETE FROM governed_pages WHERE ctid = ANY(ARRAY(SELECT \
        (SELECT ctid FROM governed_pages WHERE tenant = TENANT AND hash = wanted) FROM unnest($1::text[]) AS wanted))",
};
const ADD_PAGES: Statement = Statement {
    columns: 2,
    sqlite: "REPLACE INTO governed_pages (hash, page) VALUES (?, ?)",
    postgres: "INSERT INTO governed_pages (tenant, hash, page) SELECT TENANT, * FROM unnest($1::text[], $2::text[]) \
        ON CONFLICT (tenant, hash) DO UPDATE SET page = excluded.page",
};

/// A statement, and the values of its rows one after another.
pub(super) struct Write<'a> {
    pub statement: &'static Statement,
    pub cells: Vec<Cow<'a, str>>,
}

#[derive(Default)]
struct Writes<'a>(Vec<Write<'a>>);

impl<'a> Writes<'a> {
    fn add(&mut self, statement: &'static Statement, row: &[Cow<'a, str>]) {
        match self
            .0
            .last_mut()
            .filter(|last| last.statement.sqlite == statement.sqlite)
        {
            Some(last) => last.cells.extend_from_slice(row),
            None => self.0.push(Write {
                statement,
                cells: row.to_vec(),
            }),
        }
    }
}

impl Batch {
    /// Returns the batch's writes, in the order in which they must run.
    pub(super) fn writes(&self) -> Vec<Write<'_>> {
        let mut writes = Writes::default();
        for row in &self.events {
            let [session_id, event, private, seal] =
                [&row.session_id, &row.event, &row.private, &row.seal].map(Cow::from);
            writes.add(
                &APPEND,
                &[row.seq.to_string().into(), session_id, event, private, seal],
            );
        }
        for row in &self.overwrites {
            writes.add(
                &OVERWRITE,
                &[
                    (&row.private).into(),
                    (&row.seal).into(),
                    row.seq.to_string().into(),
                ],
            );
        }
        self.dropped
            .iter()
            .for_each(|seq| writes.add(&DROP_EVENTS, &[seq.to_string().into()]));
        for hash in &self.copied_to_snapshot {
            writes.add(&COPY_TO_SNAPSHOT, &[hash.into()]);
        }
        for hash in &self.removed_from_snapshot {
            writes.add(&REMOVE_FROM_SNAPSHOT, &[hash.into()]);
        }
        if let Some(checkpoint) = &self.checkpoint {
            match &checkpoint.removed {
                // The format changes only when the state is begun afresh. A gate that is refused
                // before then, as for the wrong key, leaves a store that the earlier release can go
                // on using.
                None => {
                    writes.add(
                        &SET_META,
                        &["format_version".into(), FORMAT.to_string().into()],
                    );
                    writes.add(&REMOVE_ALL_PAGES, &[]);
                }
                Some(hashes) => hashes
                    .iter()
                    .for_each(|hash| writes.add(&REMOVE_PAGES, &[hash.into()])),
            }
            for page in &checkpoint.added {
                writes.add(&ADD_PAGES, &[(&page.hash).into(), (&page.text).into()]);
            }
            match checkpoint.snapshot {
                Some(SnapshotStep::Take) => writes.add(&TAKE_SNAPSHOT, &[]),
                Some(SnapshotStep::Restore) => writes.add(&RESTORE_SNAPSHOT, &[]),
                None => {}
            }
            writes.add(&SET_META, &["head".into(), (&checkpoint.head).into()]);
        }
        writes.0
    }
}

impl Write<'_> {
    pub fn values(&self) -> Vec<&str> {
        self.cells.iter().map(|cell| &**cell).collect()
    }
}
