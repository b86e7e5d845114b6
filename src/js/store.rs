//! The connections that `lib/stores.ts` and `lib/postgres.ts` make of a database.

use std::rc::Rc;

use js_sys::Promise;
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::errors::{property, thrown};
use super::executor::{awaited, promise};
use super::options::{Opaque, read_options};
use super::text::copy_in;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::store::{
    ConnectionPool, Pace, PostgresStore, Sql, SqlStore, Store, StoreFuture, move_chain,
};

#[wasm_bindgen]
extern "C" {
    type Connection;

    #[wasm_bindgen(method, catch, js_name = begin)]
    fn js_begin(this: &Connection, may_block: bool) -> Result<bool, JsValue>;
    /// Commits if `write` returns true, and rolls back otherwise.
    #[wasm_bindgen(method, catch, js_name = finish)]
    fn js_finish(this: &Connection, write: &mut dyn FnMut() -> bool) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = run)]
    fn js_run(this: &Connection, statement: &str, values: Vec<JsValue>) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = query)]
    fn js_query(
        this: &Connection,
        statement: &str,
        values: Vec<JsValue>,
    ) -> Result<Vec<JsValue>, JsValue>;

    type Connections;

    #[wasm_bindgen(method, catch, js_name = begin)]
    fn js_begin(this: &Connections, script: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = query)]
    fn js_query(
        this: &Connections,
        text: &str,
        cells: Vec<JsValue>,
        columns: usize,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = finish)]
    fn js_finish(this: &Connections, statement: &str) -> Result<JsValue, JsValue>;
}

fn refused(cause: Error) -> Error {
    Error::new(
        ErrorCode::StoreFailed,
        "the gate's store failed, so the call was refused",
    )
    .caused_by(cause)
}

fn failed(cause: JsValue) -> Error {
    refused(thrown(cause))
}

fn bound(values: &[&str]) -> Vec<JsValue> {
    values.iter().map(|&value| value.into()).collect()
}

impl Sql for Connection {
    fn begin(&self, pace: Pace) -> Result<bool> {
        self.js_begin(pace == Pace::Blocking).map_err(failed)
    }

    fn finish(&self, write: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        let committed = self.js_finish(&mut || {
            outcome = write();
            outcome.is_ok()
        });
        outcome.and(committed.map_err(failed))
    }

    fn run(&self, statement: &str, values: &[&str]) -> Result<()> {
        self.js_run(statement, bound(values)).map_err(failed)
    }

    fn query(&self, statement: &str, values: &[&str]) -> Result<Vec<String>> {
        let cells = self.js_query(statement, bound(values)).map_err(failed)?;
        Ok(cells
            .iter()
            .map(|cell| cell.as_string().unwrap_or_default())
            .collect())
    }
}

/// Awaits a call and returns its cells, or `None` if it resolves to no text. The cells cross the
/// boundary as one text, in which each ends with a NUL.
fn answer(returned: Result<JsValue, JsValue>) -> StoreFuture<Option<Vec<String>>> {
    let settled = awaited(returned);
    Box::pin(async move {
        let text = settled.await.map_err(refused)?.dyn_ref().map(copy_in);
        Ok(text.map(|text| text.split_terminator('\0').map(String::from).collect()))
    })
}

impl ConnectionPool for Connections {
    fn begin(&self, script: &str) -> StoreFuture<Option<Vec<String>>> {
        answer(self.js_begin(script))
    }

    fn query(&self, statement: &str, cells: &[&str], columns: usize) -> StoreFuture<Vec<String>> {
        let cells = answer(self.js_query(statement, bound(cells), columns));
        Box::pin(async move { cells.await.map(Option::unwrap_or_default) })
    }

    fn finish(&self, statement: &str) -> StoreFuture<()> {
        let finished = answer(self.js_finish(statement));
        Box::pin(async move { finished.await.map(drop) })
    }
}

fn sql_store(store: &JsValue) -> Option<SqlStore> {
    let connection = property(store, "connection");
    let is_whole = ["begin", "finish", "run", "query"]
        .iter()
        .all(|name| property(&connection, name).is_function());
    let connection = is_whole.then(|| Box::new(connection.unchecked_into::<Connection>()))?;
    Some(match property(store, "kind").as_string().as_deref() {
        Some("durable-object") => SqlStore::in_durable_object(connection),
        _ => SqlStore::in_file(connection),
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PostgresOptions {
    tenant: Option<String>,
    schema: Option<String>,
}

fn postgres_store(store: &JsValue) -> Result<PostgresStore> {
    let Ok(connect) = property(store, "connect").dyn_into::<js_sys::Function>() else {
        let problem = "must be \"memory\", or come from sqliteStore(db), durableObjectStore(storage) or postgresStore(pool)";
        return Err(Error::invalid_option("store", problem));
    };
    let PostgresOptions { tenant, schema } = read_options(&property(store, "options"))?;
    let connections: Connections = connect.call0(store).map_err(failed)?.unchecked_into();
    PostgresStore::new(
        Box::new(connections),
        tenant.as_deref().unwrap_or("default"),
        schema.as_deref(),
    )
}

#[derive(Deserialize)]
struct StoreOption {
    store: Option<Opaque>,
}

/// Reads the option `store` of a gate.
pub fn store_from(options: &JsValue) -> Result<Option<Rc<dyn Store>>> {
    let StoreOption {
        store: Some(Opaque(store)),
    } = read_options(options)?
    else {
        return Ok(None);
    };
    Ok(Some(match sql_store(&store) {
        Some(store) => Rc::new(store),
        None => Rc::new(postgres_store(&store)?),
    }))
}

#[wasm_bindgen(js_name = moveChain)]
pub fn move_chain_between(
    source: &JsValue,
    target: &JsValue,
    destination: String,
) -> Result<Promise> {
    let source =
        sql_store(source).ok_or_else(|| Error::invalid_option("source", "must be SQLite"))?;
    let target = postgres_store(target)?;
    Ok(promise(async move {
        move_chain(&source, &target, &destination).await?;
        Ok(JsValue::UNDEFINED)
    }))
}
