//! Giving back a grant, and pausing a call.

use std::rc::Rc;

use crate::gate::operations::sessions::session_to_change;
use crate::gate::operations::{Gate, Outcome};
use crate::gate::users::Caller;
use crate::host::LocalFuture;

impl Gate {
    pub(in crate::gate) fn release(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        session_id: String,
        _claim: String,
    ) -> LocalFuture<'static, Outcome<()>> {
        self.write(caller, move |_, tx| session_to_change(tx, &session_id).map(drop))
    }

    pub(in crate::gate) fn pause(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        session_id: String,
        _check_id: String,
    ) -> LocalFuture<'static, Outcome<()>> {
        self.write(caller, move |_, tx| session_to_change(tx, &session_id).map(drop))
    }
}
