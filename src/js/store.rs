//! The SQL connection that `lib/stores.ts` makes of a database.

use std::rc::Rc;

use wasm_bindgen::prelude::*;

use super::errors::{property, thrown};
use super::options::Options;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::store::{Pace, Sql, SqlStore, Store};

#[wasm_bindgen]
extern "C" {
    type Connection;

    #[wasm_bindgen(method, catch, js_name = begin)]
    fn js_begin(this: &Connection, may_block: bool) -> Result<bool, JsValue>;
    /// Commits if `write` gives true, and rolls back otherwise.
    #[wasm_bindgen(method, catch, js_name = finish)]
    fn js_finish(this: &Connection, write: &mut dyn FnMut() -> bool) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = scrub)]
    fn js_scrub(this: &Connection) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = run)]
    fn js_run(this: &Connection, statement: &str, values: Vec<JsValue>) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = query)]
    fn js_query(this: &Connection, statement: &str, values: Vec<JsValue>) -> Result<Vec<JsValue>, JsValue>;
}

fn failed(cause: JsValue) -> Error {
    Error::new(ErrorCode::StoreFailed, "the gate's store failed, so the call was refused")
        .caused_by(thrown(cause))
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

    fn scrub(&self) -> Result<()> {
        let message = "the data is erased, but the database's log still holds a copy; erase it again";
        self.js_scrub().map_err(|cause| Error::new(ErrorCode::StoreFailed, message).caused_by(thrown(cause)))
    }

    fn run(&self, statement: &str, values: &[&str]) -> Result<()> {
        self.js_run(statement, bound(values)).map_err(failed)
    }

    fn query(&self, statement: &str, values: &[&str]) -> Result<Vec<String>> {
        let cells = self.js_query(statement, bound(values)).map_err(failed)?;
        Ok(cells.iter().map(|cell| cell.as_string().unwrap_or_default()).collect())
    }
}

pub fn store_from(options: &Options) -> Result<Option<Rc<dyn Store>>> {
    let Some(store) = options.get("store")? else { return Ok(None) };
    let connection = property(&store, "connection");
    if !["begin", "finish", "run", "query"].iter().all(|method| property(&connection, method).is_function()) {
        return Err(options.refuse("store", "must come from sqliteStore(db) or durableObjectStore(storage)"));
    }
    Ok(Some(Rc::new(SqlStore(Box::new(connection.unchecked_into::<Connection>())))))
}
