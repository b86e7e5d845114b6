//! Erasing the private data of a closed session.

use std::rc::Rc;

use super::registry::require_filled;
use super::sessions::session_to_change;
use super::{Gate, OperationError, OperationResult, require_admin};
use crate::error::{Error, ErrorCode};
use crate::gate::events::{Event, SessionErased};
use crate::gate::users::Caller;

impl Gate {
    /// A session may be erased again, so that a caller who got no answer can retry.
    pub(in crate::gate) async fn erase(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        session_id: String,
        reason: String,
    ) -> OperationResult<()> {
        let erased = self.write(caller, move |_, tx| {
            require_admin(tx.caller)?;
            require_filled("reason", &reason)?;
            if session_to_change(tx, &session_id)?.closed_at.is_none() {
                return Err(OperationError::SessionStillOpen {
                    id: session_id.clone(),
                }
                .into());
            }
            let erased = SessionErased {
                reason: Some(reason.clone()),
                session_id: session_id.clone(),
            };
            Ok(tx.add(&session_id, Event::SessionErased(erased))?)
        });
        erased.await?;
        let message =
            "the data is erased, but the database's log may still hold a copy; erase it again";
        let scrubbed = self.journal.scrub().await;
        Ok(scrubbed
            .map_err(|cause| Error::new(ErrorCode::StoreFailed, message).caused_by(cause))?)
    }
}
