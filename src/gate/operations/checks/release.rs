//! Giving back a grant that was never used, and pausing a call that is to go on later.

use std::rc::Rc;

use super::is_claim;
use crate::error::Result;
use crate::gate::action::{Action, Effect, Facts, Input, Phase, Reply, Subject, step};
use crate::gate::events::{CheckPaused, CheckReleased, Event};
use crate::gate::journal::Tx;
use crate::gate::operations::sessions::session_to_change;
use crate::gate::operations::{Gate, OperationError, OperationResult};
use crate::gate::rows::Place;
use crate::gate::state::approvals::ApprovalRow;
use crate::gate::state::calls::{Call, ClaimTag, Claimed};
use crate::gate::users::Caller;
use crate::host::LocalFuture;
use crate::json::Invalid;

/// Returns the id of the approval that the call used, if it can be used again.
fn approval_to_return(tx: &Tx, call: &Call) -> Result<Option<String>> {
    let Some(seq) = call.approval_seq else {
        return Ok(None);
    };
    // It has left if its session has closed.
    let Some(approval) = tx.state.rows.get::<ApprovalRow>(Place::at(seq))? else {
        return Ok(None);
    };
    Ok(tx
        .state
        .can_reopen(&approval, tx.now)?
        .then(|| approval.id.clone()))
}

fn add_pause(tx: &mut Tx, session_id: &str, call: &Call, released: bool) -> Result<()> {
    let paused = CheckPaused {
        check_id: String::from(&*call.id),
        released,
        session_id: session_id.into(),
    };
    tx.add(session_id, Event::CheckPaused(paused))
}

fn tag_of(tx: &Tx, session_id: &str, claim: &str) -> OperationResult<ClaimTag> {
    Invalid::unless(
        is_claim(claim),
        "claim",
        "must have 16 to 64 ASCII characters",
    )?;
    Ok(ClaimTag::of(&tx.caller.id, session_id, claim))
}

fn release(gate: &Gate, tx: &mut Tx, session_id: &str, claim: &str) -> OperationResult<()> {
    let tag = tag_of(tx, session_id, claim)?;
    let session = session_to_change(tx, session_id)?;
    let facts = Facts::default();
    let (call, (effects, _)) = match tx.state.claimed(&session, tag)? {
        Claimed::Call(call) => (Some(call.clone()), step(&call, Input::Release, &facts)),
        // In a closed session a late check gets no grant anyway, so its claim need not be ended.
        Claimed::Nothing if session.closed_at.is_none() => {
            tx.require_room()?;
            (
                None,
                step(
                    &Action::bare(Subject::Tool, Phase::New),
                    Input::Release,
                    &facts,
                ),
            )
        }
        Claimed::Nothing | Claimed::Ended => return Ok(()),
    };
    if effects.contains(&Effect::Released) {
        let approval_id = call
            .as_ref()
            .map_or(Ok(None), |call| approval_to_return(tx, call))?;
        let released = CheckReleased {
            approval_id: approval_id.clone(),
            check_id: call.as_ref().map(|call| String::from(&*call.id)),
            claim_tag: tag.to_hex(),
            session_id: session_id.into(),
        };
        tx.add(session_id, Event::CheckReleased(released))?;
        // Its rule or its voters may have changed while it was in use.
        if let Some(approval) = approval_id.map_or(Ok(None), |id| tx.state.approval(&id))? {
            gate.tick(tx, &approval)?;
        }
    } else if let Some(call) = call.filter(|_| effects.contains(&Effect::Paused)) {
        add_pause(tx, session_id, &call, true)?;
    }
    Ok(())
}

/// A pause ends its claim. That way a late copy of the check cannot resume the call, and a late
/// copy of the pause cannot offer a running call's grant to another caller.
fn pause(tx: &mut Tx, session_id: &str, claim: &str) -> OperationResult<()> {
    let tag = tag_of(tx, session_id, claim)?;
    let session = session_to_change(tx, session_id)?;
    let call = match tx.state.claimed(&session, tag)? {
        Claimed::Call(call) => call,
        Claimed::Ended => return Ok(()),
        // A closed session's ended claims have left, so this may be a late copy.
        Claimed::Nothing if session.closed_at.is_some() => return Ok(()),
        Claimed::Nothing => return Err(OperationError::ClaimNotGranted.into()),
    };
    let (effects, Reply::Accepted) = step(&call, Input::Pause, &Facts::default()) else {
        return Err(OperationError::ClaimNotGranted.into());
    };
    if effects.contains(&Effect::Paused) {
        add_pause(tx, session_id, &call, false)?;
    }
    Ok(())
}

impl Gate {
    /// Gives back the claim's grant. It succeeds whatever has become of the claim, so a caller
    /// whose check got no answer need not know whether it was granted.
    pub(in crate::gate) fn release(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        session_id: String,
        claim: String,
    ) -> LocalFuture<'static, OperationResult<()>> {
        self.write(caller, move |gate, tx| {
            release(gate, tx, &session_id, &claim)
        })
    }

    pub(in crate::gate) fn pause(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        session_id: String,
        claim: String,
    ) -> LocalFuture<'static, OperationResult<()>> {
        self.write(caller, move |_, tx| pause(tx, &session_id, &claim))
    }
}
