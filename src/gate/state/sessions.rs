//! Sessions, with what their limits and conflicts of duty depend on. A session's label stays in the
//! event that opened it.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use super::lists::List;
use crate::error::Result;
use crate::gate::events::Header;
use crate::gate::rows::{Place, row_kinds, unreadable_state};
use crate::host::Millis;
use crate::ids::seq_of_event_id;

/// Every check copies this row, so what rarely changes is shared between the copies.
#[derive(Clone, Serialize, Deserialize)]
pub struct Session {
    /// Of the event that opened it.
    pub seq: u64,
    pub id: Rc<str>,
    pub owner_id: Rc<str>,
    pub closed_at: Option<Millis>,
    /// The ids of the roles that have had a check allowed, sorted.
    pub acted_roles: Rc<Vec<String>>,
    /// The registry's agents that have made a check, sorted.
    pub agents: Rc<Vec<String>>,
    pub allowed: u64,
    /// Calls that wait for approval are not counted.
    pub denied: u64,
}

/// The allowed checks of one skill in one session.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Invocations(pub u64);

row_kinds! { Session: Session, Invocations: Invocations }

/// The place of the row that the event with this id made. An id ends in its event's seq.
pub fn place_of(id: &str) -> Place {
    Place::at(seq_of_event_id(id).unwrap_or(0))
}

/// Adds a name to a sorted set, and says whether it is new.
pub(super) fn insert_sorted(set: &mut Rc<Vec<String>>, name: &str) -> bool {
    let missing_at = set.binary_search_by(|member| member.as_str().cmp(name)).err();
    missing_at.map(|place| Rc::make_mut(set).insert(place, name.into())).is_some()
}

impl Session {
    pub(super) fn invocations_place(&self, skill_id: &str) -> Place {
        Place { group: self.seq.into(), item: place_of(skill_id).item }
    }
}

impl State {
    pub fn session(&self, id: &str) -> Result<Option<Rc<Session>>> {
        Ok(self.rows.get::<Session>(place_of(id))?.filter(|session| &*session.id == id))
    }

    pub fn invocations(&self, session: &Session, skill_id: &str) -> Result<u64> {
        Ok(self.rows.copy_or_default::<Invocations>(session.invocations_place(skill_id))?.0)
    }

    pub(super) fn list_in_session(&self, seq: u64, session_id: &str) -> Result<()> {
        let session = seq_of_event_id(session_id).ok_or_else(|| unreadable_state("has a bad session id"))?;
        self.add_to(List::EventsOfSession(session), seq)
    }

    pub(super) fn open_session(&self, header: &Header) -> Result<()> {
        let session = Session {
            seq: header.seq,
            id: header.entity_id.into(),
            owner_id: header.actor_id.into(),
            closed_at: None,
            acted_roles: Rc::default(),
            agents: Rc::default(),
            allowed: 0,
            denied: 0,
        };
        self.rows.put(Place::at(header.seq), session);
        self.add_to(List::Sessions, header.seq)?;
        self.add_to(List::SessionsOfUser(header.actor_id), header.seq)
    }

    pub(super) fn close_session(&self, header: &Header) -> Result<()> {
        let place = place_of(header.entity_id);
        self.rows.put(place, Session { closed_at: Some(header.at), ..self.rows.copy(place)? });
        let approvals = self.all_in(List::ApprovalsOfSession(place.item))?;
        approvals.into_iter().try_for_each(|seq| self.cut_approval_short(seq, header.at))
    }
}
