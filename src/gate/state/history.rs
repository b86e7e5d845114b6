//! The history of calls: the lists and counts that people read, and no decision does.
//!
//! With a store each event is added as it is applied. A gate in memory adds none until somebody
//! first asks. The journal then adds them from the chain, and from there on that gate too keeps up.

use std::cell::Cell;

use super::State;
use super::calls::Call;
use super::lists::List;
use super::sessions::{Session, place_of};
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::{CheckAllowed, CheckPaused, DenialCode, Event, Header, ResultRecorded};
use crate::gate::rows::Place;
use crate::makerchecker::wire::{CallOutcome, CheckDecision};

/// The outcomes that a call can move on from, the most common first.
const PASSING_OUTCOMES: [CallOutcome; 3] = [
    CallOutcome::Unrecorded,
    CallOutcome::Paused,
    CallOutcome::Released,
];

/// An event may begin a block in the lists of its session, its agent and its skill, though most
/// calls share their blocks.
const ROWS_FOR_AN_EVENT: u64 = 3;

/// The default is a history that keeps up with the state.
#[derive(Default)]
pub struct History {
    /// The seq of the first event that the history lacks, for as long as it is behind.
    pub lacks_from: Option<u64>,
    was_missed: Cell<bool>,
}

impl History {
    pub fn on_demand() -> Self {
        Self {
            lacks_from: Some(1),
            ..Self::default()
        }
    }

    /// Fails while the history is behind. The operation is run again once it has been built.
    pub fn require(&self) -> Result<()> {
        if self.lacks_from.is_none() {
            return Ok(());
        }
        self.was_missed.set(true);
        Err(Error::new(
            ErrorCode::GateBusy,
            "the gate's history is not built yet",
        ))
    }

    /// Returns a generous count of the rows that building the history up to this event would add.
    pub fn rows_to_allow_for(&self, last_seq: u64) -> u64 {
        self.lacks_from.map_or(0, |first| {
            (last_seq + 1).saturating_sub(first) * ROWS_FOR_AN_EVENT
        })
    }

    /// Whether `require` has failed since this was last asked.
    pub fn take_miss(&self) -> bool {
        self.was_missed.take()
    }
}

impl State {
    /// Lists an event, whether or not it has been applied. If it may change a call's outcome, this
    /// returns that call's seq, for `list_outcome`.
    pub fn list_event(&self, header: &Header, event: &Event) -> Result<Option<u64>> {
        let Some(session_id) = event.session_id() else {
            return Ok(None);
        };
        let session = place_of(session_id);
        self.add_to(List::EventsOfSession(session.item), header.seq)?;
        match event {
            Event::CheckAllowed(check) => {
                self.list_call(header, session, &check.agent_name, &check.skill_ref)?;
                if let Some(call_ref) = &check.call_ref {
                    self.add_to(List::CallsWithRef(call_ref), header.seq)?;
                }
                self.count_decision(header.at, CheckDecision::Allowed)?;
                Ok(Some(header.seq))
            }
            Event::Blocked(check) | Event::SodViolation(check) | Event::LimitViolation(check) => {
                self.list_call(header, session, &check.agent_name, &check.skill_ref)?;
                if check.code != DenialCode::ApprovalRequired {
                    self.count_decision(header.at, CheckDecision::Denied)?;
                }
                Ok(Some(header.seq))
            }
            Event::ResultRecorded(ResultRecorded { check_id, .. })
            | Event::CheckPaused(CheckPaused { check_id, .. })
            | Event::CheckResumed(CheckAllowed { check_id, .. }) => {
                Ok(Some(place_of(check_id).item))
            }
            Event::CheckReleased(released) => {
                Ok(released.check_id.as_deref().map(|id| place_of(id).item))
            }
            _ => Ok(None),
        }
    }

    fn list_call(
        &self,
        header: &Header,
        session: Place,
        agent: &str,
        skill_ref: &str,
    ) -> Result<()> {
        let session = self.rows.require::<Session>(session)?;
        [
            List::Calls,
            List::CallsOfAgent(agent),
            List::CallsOfSkill(skill_ref),
        ]
        .into_iter()
        .chain(session.members().map(List::CallsOfUser))
        .try_for_each(|list| self.add_to(list, header.seq))
    }

    /// Lists a call under the outcome that its row has now, and under no other.
    pub fn list_outcome(&self, header: &Header, call_seq: u64) -> Result<()> {
        let outcome = self.rows.require::<Call>(Place::at(call_seq))?.outcome();
        let has_moved = self.set_listed(List::CallsWithOutcome(outcome), call_seq, true)?;
        if has_moved && header.seq != call_seq {
            for earlier in PASSING_OUTCOMES
                .into_iter()
                .filter(|earlier| *earlier != outcome)
            {
                if self.set_listed(List::CallsWithOutcome(earlier), call_seq, false)? {
                    break;
                }
            }
        }
        Ok(())
    }
}
