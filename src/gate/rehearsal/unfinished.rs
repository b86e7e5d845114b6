//! The replayed calls that have no record yet. A release or a resumption moves their charges, as at
//! the gate.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::sandbox::{Sandbox, SandboxSession};
use crate::error::Result;
use crate::gate::state::calls::{Charged, Usage};
use crate::host::Millis;

pub struct UnfinishedCall {
    pub session: Rc<SandboxSession>,
    pub skill: String,
    pub charges: Vec<Charged>,
    pub charged_at: Millis,
    pub is_released: bool,
}

impl UnfinishedCall {
    fn usage(&self) -> Usage<'_> {
        Usage {
            skill_ref: &self.skill,
            charges: &self.charges,
            at: self.charged_at,
        }
    }
}

/// The unfinished calls, by the id of their check. An event about any other check changes nothing,
/// since the replay has not counted it.
#[derive(Default)]
pub struct Unfinished(BTreeMap<String, UnfinishedCall>);

impl Unfinished {
    pub fn add(&mut self, check_id: String, call: UnfinishedCall) {
        self.0.insert(check_id, call);
    }

    pub fn release(&mut self, sandbox: &mut Sandbox, check_id: &str) -> Result<()> {
        let Some(call) = self.0.get_mut(check_id) else {
            return Ok(());
        };
        call.is_released = true;
        sandbox.refund(&call.session, &call.usage())
    }

    /// Takes a paused call out, with its charges, so that it can be decided again. Returns false if
    /// it is not here.
    pub fn resume(&mut self, sandbox: &mut Sandbox, check_id: &str) -> Result<bool> {
        let Some(call) = self.0.remove(check_id) else {
            return Ok(false);
        };
        sandbox.refund(&call.session, &call.usage())?;
        Ok(true)
    }

    /// Moves a call that was counted when it asked for approval to the id of the check that it has
    /// got since.
    pub fn rename(&mut self, approval_id: &str, check_id: String) {
        if let Some(call) = self.0.remove(approval_id) {
            self.add(check_id, call);
        }
    }

    pub fn record(&mut self, sandbox: &mut Sandbox, check_id: &str, now: Millis) -> Result<()> {
        match self.0.remove(check_id) {
            Some(call) if call.is_released => {
                sandbox.charge_again(&call.session, &call.usage(), now)
            }
            _ => Ok(()),
        }
    }
}
