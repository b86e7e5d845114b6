//! The store on PostgreSQL, with one chain for each tenant. `docs/postgres.md` describes it.
//!
//! Nothing here outlives a transaction, neither a setting nor a lock nor a prepared statement, so a
//! pooler may give each transaction another connection.
//!
//! Rows are looked up key by key, in subqueries that the planner cannot turn into a join. Otherwise
//! it reads all the rows of a tenant that its statistics take for a small one.

use std::cell::{Cell, RefCell};
use std::future::ready;
use std::rc::Rc;

use super::cells::{self, Cells};
use super::history_sql::{Bound, Dialect, read_rows, read_seqs};
use super::postgres_rights::{revocations, unasked_grants};
use super::writes::SET_META;
use super::{
    Batch, EventRow, FORMAT, Pace, PageTable, Position, Store, StoreFuture, StoreNews, StoredPage,
};
use crate::crypto::{hex, sha256_hex};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::history::{Query, Row, Table};

const TENANT_BYTES: usize = 256;
/// PostgreSQL would cut a longer name short.
const SCHEMA_BYTES: usize = 63;
/// The `lock_timeout` in `BEGIN`. It is short, so that reads are served between the attempts.
const LOCK_ATTEMPT_MS: u32 = 250;

/// Each statement after the lock must see the last holder's commit, hence the isolation level. The
/// lock is an advisory one, since those are granted in the order of asking, and need no table to
/// exist. A server that would answer before the commit is on disk is told to wait.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '4s'; SET LOCAL statement_timeout = '9s'; \
    SET LOCAL lock_timeout = 250; \
    SELECT pg_advisory_xact_lock(LOCK_KEY), CASE current_setting('synchronous_commit') \
    WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END; SET LOCAL lock_timeout = 0";
const CELLS_OF_BEGIN: usize = 2;
/// Ends a lock holder that has stalled in the middle of sending or receiving. It is not idle, so no
/// timeout would end it.
const END_STALLED_HOLDER: &str = "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid) \
    WHERE locktype = 'advisory' AND granted AND (classid, objid, objsubid) = (LOCK_KEY, 2) \
    AND datname = current_database() AND usename = session_user \
    AND wait_event_type = 'Client' AND state_change < now() - interval '4s'";

const DESCRIBE: &str =
    "SELECT current_setting('server_encoding'), array_position(ARRAY[TABLES], NULL)";
/// Tenants share the tables, so changing them takes a lock that is no tenant's.
const LOCK_TABLES: &str = "SELECT pg_advisory_xact_lock(1735358053, -1)";
/// Pages are rewritten often and under the lock, so they are not compressed.
const MAKE_TABLES: &str = "\
    CREATE TABLE IF NOT EXISTS governed_meta (tenant text COLLATE \"C\", key text COLLATE \"C\", \
    value text NOT NULL, PRIMARY KEY (tenant, key)); \
    CREATE TABLE IF NOT EXISTS governed_events (tenant text COLLATE \"C\", seq bigint, session_id text NOT NULL, \
    event text NOT NULL, private text NOT NULL, seal text NOT NULL, PRIMARY KEY (tenant, seq)); \
    CREATE TABLE IF NOT EXISTS governed_pages (tenant text COLLATE \"C\", hash text COLLATE \"C\", \
    page text NOT NULL, PRIMARY KEY (tenant, hash)) WITH (toast_tuple_target = 8160); \
    CREATE TABLE IF NOT EXISTS governed_snapshot (LIKE governed_pages INCLUDING INDEXES)";
const HAS_PAGES_AND_FORMAT: &str = "SELECT (SELECT hash FROM governed_pages WHERE tenant = TENANT \
    ORDER BY hash LIMIT 1); SELECT value FROM governed_meta WHERE tenant = TENANT AND key = 'format_version'";

const POSITION: &str = "SELECT seq, seal, (SELECT value FROM governed_meta WHERE tenant = TENANT AND key = 'head') \
    FROM (SELECT) AS one LEFT JOIN (SELECT seq, seal FROM governed_events WHERE tenant = TENANT \
    ORDER BY seq DESC LIMIT 1) AS last ON true";
const EVENTS: &str = "SELECT seq, session_id, event, private, seal \
    FROM unnest($1::bigint[]) WITH ORDINALITY AS asked (wanted, place), \
    LATERAL (SELECT * FROM governed_events WHERE tenant = TENANT AND seq = wanted LIMIT 1) AS found ORDER BY place";
/// The query stops after the event that takes the answer past half a megabyte.
const RUN_OF_EVENTS: &str = "SELECT seq, session_id, event, private, seal FROM (SELECT *, \
    sum(octet_length(event) + octet_length(private)) \
    OVER (ORDER BY seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier \
    FROM governed_events WHERE tenant = TENANT AND seq BETWEEN SEQS) AS run \
    WHERE coalesce(earlier, 0) < 524288 ORDER BY seq";
const EVENTS_AFTER: &str = "SELECT seq, session_id, event, private, seal FROM governed_events WHERE tenant = TENANT AND seq >";
const MOST_EVENTS_IN_A_RUN: u64 = 512;
/// A commit looks twice, before the lock and under it. A gate is taken to be alone once neither
/// finds anything.
const LOOKS_FOR_PEERS: u8 = 2;
/// A gate that goes on from another's checkpoint needs many of its pages, and would ask for them
/// one by one. So `recent_pages` lists them, the root first, and asking for that root brings the
/// rest along.
const PAGES: &str = "SELECT wanted, (SELECT page FROM governed_pages WHERE tenant = TENANT AND hash = wanted) \
    FROM unnest(coalesce((SELECT string_to_array(value, ' ') FROM governed_meta \
    WHERE tenant = TENANT AND key = 'recent_pages' AND starts_with(value, ($1::text[])[1])), $1::text[])) AS wanted";
const RECENT_PAGES_BYTES: usize = 1 << 20;
const SNAPSHOT_PAGE: &str =
    "SELECT page FROM governed_snapshot WHERE tenant = TENANT AND hash = ($1::text[])[1]";

/// A pool of connections, of which one at most is in a transaction. Every value crosses as text,
/// with NULL as an empty string. A result is the columns of all rows of all statements, one after
/// another.
pub trait ConnectionPool {
    /// Takes a connection for the transaction that the script begins. Returns `None`, and keeps no
    /// connection, if the script reaches its `lock_timeout`.
    fn begin(&self, script: &str) -> StoreFuture<Option<Vec<String>>>;
    /// Runs in the transaction if there is one. `cells` are rows of `columns` values, and each
    /// column becomes one parameter, an array.
    fn query(&self, statement: &str, cells: &[&str], columns: usize) -> StoreFuture<Vec<String>>;
    /// Ends the transaction. After any failure in it, this fails too and commits nothing.
    fn finish(&self, statement: &str) -> StoreFuture<()>;
}

pub(super) struct Tenant {
    pool: Box<dyn ConnectionPool>,
    /// The name as an SQL expression. A script of several statements takes no parameters, so it is
    /// in hex.
    name: String,
    lock_key: String,
    /// What each table's name begins with: the schema, if one was given, and `governed_`.
    table_prefix: String,
    has_tables: Cell<bool>,
    /// The news that came in the same answer as the lock. It is right only while the lock is held.
    came_with_lock: RefCell<Option<StoreNews>>,
    /// The seq of the last event that this gate has heard of.
    last_seq: Cell<u64>,
    /// For how many more looks at the store this gate expects other gates' events, and so asks for
    /// them at once.
    peer_credit: Cell<u8>,
    /// The pages that came with a root, and have not been asked for yet.
    pages: RefCell<Vec<StoredPage>>,
}

pub struct PostgresStore(pub(super) Rc<Tenant>);

impl PostgresStore {
    pub fn new(pool: Box<dyn ConnectionPool>, tenant: &str, schema: Option<&str>) -> Result<Self> {
        if tenant.is_empty() || tenant.len() > TENANT_BYTES || tenant.contains('\0') {
            return Err(Error::invalid_option(
                "tenant",
                "must be 1 to 256 bytes of text, with no NUL",
            ));
        }
        let hash = sha256_hex(tenant);
        let half = |digits| {
            hash.get(digits)
                .and_then(|digits| u32::from_str_radix(digits, 16).ok())
        };
        let [high, low] = [0..8, 8..16].map(|digits| half(digits).unwrap_or(0) >> 1);
        Ok(Self(Rc::new(Tenant {
            pool,
            name: format!(
                "convert_from(decode('{}', 'hex'), 'UTF8')",
                hex(tenant.as_bytes())
            ),
            lock_key: format!("{high}, {low}"),
            table_prefix: table_prefix(schema)?,
            has_tables: Cell::new(false),
            came_with_lock: RefCell::default(),
            last_seq: Cell::new(0),
            peer_credit: Cell::new(0),
            pages: RefCell::default(),
        })))
    }
}

/// Tables are also named inside string literals, so the schema's name may hold no kind of quote.
fn table_prefix(schema: Option<&str>) -> Result<String> {
    let Some(schema) = schema else {
        return Ok("governed_".into());
    };
    if schema.is_empty() || schema.len() > SCHEMA_BYTES || schema.contains(['"', '\'', '\\', '\0'])
    {
        let problem = "must be 1 to 63 bytes of text, with no quote, backslash or NUL";
        return Err(Error::invalid_option("schema", problem));
    }
    Ok(format!("\"{schema}\".governed_"))
}

/// Returns a list in SQL of all the gate's tables, with NULL for each that does not exist.
fn all_tables() -> String {
    let own = [
        "governed_meta",
        "governed_events",
        "governed_pages",
        "governed_snapshot",
    ];
    let names = own.into_iter().chain(Table::ALL.map(Table::name));
    let tables: Vec<_> = names.map(|name| format!("to_regclass('{name}')")).collect();
    tables.join(", ")
}

fn run_of_events(first: u64, last: u64) -> String {
    let last = last.min(first + MOST_EVENTS_IN_A_RUN - 1);
    RUN_OF_EVENTS.replace("SEQS", &format!("{first} AND {last}"))
}

/// Lists the pages' hashes from the root down, which is the reverse of the order in which they were
/// made.
fn recent_pages(added: &[StoredPage]) -> String {
    let mut hashes = Vec::new();
    let mut bytes = 0;
    for page in added.iter().rev() {
        bytes += page.text.len();
        if bytes <= RECENT_PAGES_BYTES {
            hashes.push(page.hash.as_str());
        }
    }
    hashes.join(" ")
}

impl Tenant {
    fn sql(&self, template: &str) -> String {
        let statement = template
            .replace("TENANT", &self.name)
            .replace("LOCK_KEY", &self.lock_key);
        statement.replace("governed_", &self.table_prefix)
    }

    fn query(&self, template: &str, cells: &[&str], columns: usize) -> StoreFuture<Cells> {
        let answer = self.pool.query(&self.sql(template), cells, columns);
        Box::pin(async move { Ok(answer.await?.into_iter()) })
    }

    fn ask(&self, bound: &Bound) -> StoreFuture<Cells> {
        self.query(&bound.text, &bound.values(), 1)
    }

    fn set_meta(&self, key: &str, value: &str) -> StoreFuture<Cells> {
        self.query(SET_META.postgres, &[key, value], SET_META.columns)
    }

    fn take_page(&self, hash: &str) -> Option<String> {
        let mut pages = self.pages.borrow_mut();
        let index = pages.iter().position(|page| page.hash == hash)?;
        Some(pages.swap_remove(index).text)
    }

    fn events(&self, template: &str, seqs: &[&str]) -> StoreFuture<Vec<EventRow>> {
        let answer = self.query(template, seqs, usize::from(!seqs.is_empty()));
        Box::pin(async move { answer.await.map(cells::event_rows) })
    }

    /// Returns the statements whose answer `read_news` takes.
    fn news_script(&self) -> String {
        match self.peer_credit.get() {
            0 => POSITION.into(),
            _ => [POSITION, &run_of_events(self.last_seq.get(), u64::MAX)].join("; "),
        }
    }

    fn read_news(&self, mut answer: Cells) -> StoreNews {
        let position = cells::position(&mut answer);
        let has_moved = self.last_seq.replace(position.last_seq) != position.last_seq;
        self.peer_credit.update(|left| {
            if has_moved {
                LOOKS_FOR_PEERS
            } else {
                left.saturating_sub(1)
            }
        });
        StoreNews {
            position,
            events: cells::event_rows(answer),
        }
    }

    async fn lock(self: Rc<Self>) -> Result<bool> {
        self.came_with_lock.take();
        let news = if self.has_tables.get() {
            self.news_script()
        } else {
            String::new()
        };
        let Some(answer) = self
            .pool
            .begin(&self.sql(&[BEGIN, &news].join("; ")))
            .await?
        else {
            // A failure is ignored. Where the role may not do this, the holder's own timeout
            // remains.
            _ = self.query(END_STALLED_HOLDER, &[], 0).await;
            return Ok(false);
        };
        if self.has_tables.get() {
            let mut answer = answer.into_iter();
            answer.nth(CELLS_OF_BEGIN - 1);
            self.came_with_lock.replace(Some(self.read_news(answer)));
        }
        Ok(true)
    }

    /// Commits if the transaction's work succeeded, and otherwise rolls back.
    pub(super) fn finish(&self, work: Result<()>) -> StoreFuture<()> {
        self.came_with_lock.take();
        let finished = self
            .pool
            .finish(if work.is_ok() { "COMMIT" } else { "ROLLBACK" });
        Box::pin(async move { work.and(finished.await) })
    }

    /// Makes any missing tables, and returns whether the tenant has any page. Where the tables
    /// exist, it needs no right to create them.
    pub(super) async fn make_tables(&self) -> Result<bool> {
        let mut described = self
            .query(&DESCRIBE.replace("TABLES", &all_tables()), &[], 0)
            .await?;
        let encoding = described.next().unwrap_or_default();
        // SQL_ASCII keeps bytes as they are. Any other encoding lacks characters that an agent may
        // send.
        if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
            let message = format!(
                "the database has the encoding {encoding}; create one with ENCODING 'UTF8'"
            );
            return Err(Error::new(ErrorCode::StoreFailed, message));
        }
        if described
            .next()
            .is_some_and(|first_missing| !first_missing.is_empty())
        {
            let history = Dialect::Postgres.make_tables().join("; ");
            self.query(&[LOCK_TABLES, MAKE_TABLES, &history].join("; "), &[], 0)
                .await?;
        }
        if let Some(script) =
            revocations(self.query(&unasked_grants(&all_tables()), &[], 0).await?)?
        {
            // The script holds the names of roles, so it must not be expanded as a template.
            self.pool
                .query(&[LOCK_TABLES, &script].join("; "), &[], 0)
                .await?;
        }
        let mut found = self.query(HAS_PAGES_AND_FORMAT, &[], 0).await?;
        let has_pages = found.next().is_some_and(|hash| !hash.is_empty());
        let format = found.next();
        cells::require_known_format(format.as_deref())?;
        if format.is_none() {
            self.set_meta("format_version", &FORMAT.to_string()).await?;
        }
        Ok(has_pages)
    }

    pub(super) async fn write(&self, batch: &Batch) -> Result<()> {
        let writes = batch.writes();
        if let Some(checkpoint) = &batch.checkpoint {
            self.pages.take();
            self.set_meta("recent_pages", &recent_pages(&checkpoint.added))
                .await?;
        } else if writes.is_empty() {
            self.set_meta("probe", "").await?;
        }
        for write in writes {
            self.query(
                write.statement.postgres,
                &write.values(),
                write.statement.columns,
            )
            .await?;
        }
        let removals = batch
            .history
            .removed
            .iter()
            .map(|query| Bound::removal(Dialect::Postgres, query));
        for bound in removals.chain(Bound::changes_in_postgres(&batch.history)) {
            self.ask(&bound).await?;
        }
        Ok(())
    }
}

impl Store for PostgresStore {
    fn is_remote(&self) -> bool {
        true
    }

    fn has_peers(&self) -> bool {
        self.0.peer_credit.get() > 0
    }

    fn lock_attempt_ms(&self) -> u32 {
        LOCK_ATTEMPT_MS
    }

    fn lock(&self, _: Pace) -> StoreFuture<bool> {
        Box::pin(self.0.clone().lock())
    }

    fn unlock(&self) -> StoreFuture<()> {
        self.0.finish(Ok(()))
    }

    fn prepare(&self) -> StoreFuture<bool> {
        let tenant = self.0.clone();
        Box::pin(async move {
            let has_pages = tenant.make_tables().await;
            tenant.finish(has_pages.clone().map(drop)).await?;
            tenant.has_tables.set(true);
            has_pages
        })
    }

    fn commit(&self, batch: Batch) -> StoreFuture<()> {
        let tenant = self.0.clone();
        Box::pin(async move {
            let written = tenant.write(&batch).await;
            tenant.last_seq.set(batch.last_seq);
            tenant.finish(written).await
        })
    }

    fn position(&self) -> StoreFuture<Position> {
        let answer = self.0.query(POSITION, &[], 0);
        Box::pin(async move { Ok(cells::position(&mut answer.await?)) })
    }

    fn news(&self) -> StoreFuture<StoreNews> {
        if let Some(news) = self.0.came_with_lock.take() {
            return Box::pin(ready(Ok(news)));
        }
        let answer = self.0.query(&self.0.news_script(), &[], 0);
        let tenant = self.0.clone();
        Box::pin(async move { Ok(tenant.read_news(answer.await?)) })
    }

    fn events(&self, seqs: &[u64]) -> StoreFuture<Vec<EventRow>> {
        if seqs.is_empty() {
            return Box::pin(ready(Ok(Vec::new())));
        }
        let seqs: Vec<String> = seqs.iter().map(u64::to_string).collect();
        self.0
            .events(EVENTS, &seqs.iter().map(String::as_str).collect::<Vec<_>>())
    }

    fn run_of_events(&self, first: u64, _: u64, last: u64) -> StoreFuture<Vec<EventRow>> {
        self.0.events(&run_of_events(first, last), &[])
    }

    fn events_after(&self, seq: u64, count: usize) -> StoreFuture<Vec<EventRow>> {
        self.0.events(
            &format!("{EVENTS_AFTER} {seq} ORDER BY seq LIMIT {count}"),
            &[],
        )
    }

    fn history(&self, query: &Query) -> StoreFuture<Vec<Row>> {
        let answer = self.0.ask(&Bound::rows(Dialect::Postgres, query));
        let table = query.table;
        Box::pin(async move { Ok(read_rows(table, answer.await?)) })
    }

    fn history_seqs(&self, query: &Query) -> StoreFuture<Vec<u64>> {
        let answer = self.0.ask(&Bound::seqs(Dialect::Postgres, query));
        let direction = query.direction;
        Box::pin(async move { Ok(read_seqs(direction, answer.await?)) })
    }

    fn page(&self, hash: &str) -> StoreFuture<Option<String>> {
        if let Some(text) = self.0.take_page(hash) {
            return Box::pin(ready(Ok(Some(text))));
        }
        let answer = self.0.query(PAGES, &[hash], 1);
        let tenant = self.0.clone();
        let hash = hash.to_owned();
        Box::pin(async move {
            let answer = answer.await?;
            let mut pages = tenant.pages.take();
            if answer.len() > 2 {
                // These are a later checkpoint's, so the ones that are left over will not be asked
                // for.
                pages.clear();
            }
            pages.append(&mut cells::pages(answer));
            tenant.pages.replace(pages);
            Ok(tenant.take_page(&hash))
        })
    }

    fn page_hashes(&self, table: PageTable, after: &str, count: usize) -> StoreFuture<Vec<String>> {
        let statement = format!(
            "SELECT hash FROM {} WHERE tenant = TENANT AND hash > ($1::text[])[1] \
             ORDER BY hash LIMIT {count}",
            table.name()
        );
        let answer = self.0.query(&statement, &[after], 1);
        Box::pin(async move { Ok(answer.await?.collect()) })
    }

    fn snapshot_page(&self, hash: &str) -> StoreFuture<Option<String>> {
        let answer = self.0.query(SNAPSHOT_PAGE, &[hash], 1);
        Box::pin(async move { Ok(answer.await?.next()) })
    }
}
