//! A session's secret, which salts each hash of its calls' arguments. It lives only in the private
//! row of the session's first event, so once that is erased no such hash confirms a guess.

use crate::error::Result;
use crate::gate::journal::{Lookup, Tx};
use crate::gate::state::sessions::Session;

pub fn secret_of(tx: &Tx, session: &Session) -> Result<String> {
    let opening = tx.event(session.seq)?;
    opening.require("id", &session.id)?;
    let session_id = &*session.id;
    match opening.kept().get("secret").as_str() {
        Some(secret) => Ok(secret.into()),
        None => tx.lookup(Lookup::Secret { session_id }),
    }
}
