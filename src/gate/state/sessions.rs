//! Open sessions, with what their limits and conflicts of duty depend on. A session's label stays
//! in the event that opened it.

mod closed;
mod gateway;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use super::lists::{List, Match};
use crate::crypto::sha256_hex;
use crate::error::Result;
use crate::gate::events::{Header, SessionOpened};
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::gate::users::{Caller, user_id};
use crate::host::Millis;
use crate::ids::seq_of_event_id;

/// Who asks for a session. Neither is ever given a session that the other opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Opener {
    Caller,
    /// The gate itself, for a user of `/mcp`.
    Gateway,
}

/// Every check copies this row, so what rarely changes is shared between the copies.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Session {
    /// The seq of the event that opened the session.
    pub seq: u64,
    pub id: Rc<str>,
    pub owner_id: Rc<str>,
    /// The owner's email.
    pub opened_by: Rc<str>,
    /// The ids of the other users who may check, record and read in it.
    pub shared_with: Rc<Vec<String>>,
    pub has_context: bool,
    pub is_erased: bool,
    /// Whether the gate runs its calls itself, for `/mcp`. Its user's key may then only read it.
    pub is_gateways: bool,
    /// Whether any of its calls has asked for approval.
    pub has_approval: bool,
    ref_digest: Option<Rc<str>>,
    /// A closed session has no row, so only one that is rebuilt from history has this.
    pub closed_at: Option<Millis>,
    /// The ids of the roles that have had a check allowed, sorted.
    pub acted_roles: Rc<Vec<String>>,
    /// The skills that have had a check allowed, in the order of their first.
    #[serde(default)]
    pub ran: Rc<Vec<String>>,
    /// The registry's agents that have made a check, sorted. History has this and the counts too,
    /// but not for the calls that a rollover of store format 2 dropped.
    pub agents: Rc<Vec<String>>,
    pub allowed: u64,
    /// How many calls were denied. Calls that wait for approval are not counted.
    pub denied: u64,
    /// The place of the departure of its ended claims, while it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) claims_departure: Option<Place>,
}

/// The number of allowed checks of one skill in one session.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Invocations(pub u64);

row_kinds! { Session: Session, Invocations: Invocations }

/// Returns the place of the row that the event with this id made. An id ends in its event's seq.
pub fn place_of(id: &str) -> Place {
    Place::at(seq_of_event_id(id).unwrap_or(0))
}

pub(super) fn insert_sorted(set: &mut Rc<Vec<String>>, name: &str) {
    if let Err(place) = set.binary_search_by(|member| member.as_str().cmp(name)) {
        Rc::make_mut(set).insert(place, name.into());
    }
}

/// Stands for the reference of a session of store format 1 or 2, which has it on the chain.
fn ref_digest(owner_id: &str, external_ref: &str) -> String {
    sha256_hex(&[owner_id, " ", external_ref].concat())
}

impl Session {
    /// Returns a session of this user's as it is before its first call. Its seq is 0, which no
    /// event has.
    pub fn unopened(email: &str) -> Self {
        Self {
            opened_by: email.into(),
            ..Self::default()
        }
    }

    /// Stands in for a session that has closed, when one of its calls is released or recorded.
    pub(super) fn closed(seq: u64) -> Self {
        Self {
            seq,
            closed_at: Some(0),
            ..Self::default()
        }
    }

    /// Returns the session as its opening event makes it.
    pub fn opened(header: &Header, opened: &SessionOpened) -> Self {
        Self {
            seq: header.seq,
            id: header.entity_id.into(),
            owner_id: header.actor_id.into(),
            opened_by: header.actor_name.into(),
            shared_with: Rc::new(
                opened
                    .shared_with
                    .iter()
                    .flatten()
                    .map(|email| user_id(email))
                    .collect(),
            ),
            has_context: opened.has_context,
            is_erased: false,
            is_gateways: opened.is_for_gateway(header.actor_id),
            has_approval: false,
            ref_digest: opened.ref_lookup.as_deref().map(Rc::from).or_else(|| {
                Some(ref_digest(header.actor_id, opened.external_ref.as_ref()?).into())
            }),
            closed_at: None,
            acted_roles: Rc::default(),
            ran: Rc::default(),
            agents: Rc::default(),
            allowed: 0,
            denied: 0,
            claims_departure: None,
        }
    }

    pub fn is_open_to(&self, caller: &Caller) -> bool {
        (caller.may_see(&self.owner_id) || self.shared_with.contains(&caller.id))
            && caller.visible_seqs().contains(&self.seq)
    }

    pub(super) fn invocations_place(&self, skill_id: &str) -> Place {
        Place {
            group: self.seq.into(),
            item: place_of(skill_id).item,
        }
    }
}

impl State {
    /// Returns `None` unless the session is open.
    pub fn session(&self, id: &str) -> Result<Option<Rc<Session>>> {
        Ok(self
            .rows
            .get::<Session>(place_of(id))?
            .filter(|session| &*session.id == id))
    }

    /// Returns the caller's newest open session with this ref. Returns `None` if that is older than
    /// the caller, or than a user with whom it is to be shared, since it was then for whoever had
    /// their email before.
    pub fn session_to_reuse(
        &self,
        caller: &Caller,
        opener: Opener,
        external_ref: &str,
        ref_lookup: &str,
        shared_with: &[String],
    ) -> Result<Option<Rc<Session>>> {
        let newest = match self.newest_open_session(opener, ref_lookup)? {
            None => self.newest_open_session(opener, &ref_digest(&caller.id, external_ref))?,
            found => found,
        };
        let Some(session) = newest.filter(|session| caller.own_seqs().contains(&session.seq))
        else {
            return Ok(None);
        };
        for email in shared_with {
            if self.is_user_newer_than(email, session.seq)? {
                return Ok(None);
            }
        }
        Ok(Some(session))
    }

    fn newest_open_session(&self, opener: Opener, ref_digest: &str) -> Result<Option<Rc<Session>>> {
        let lists = [List::OpenSessionsWithRef(ref_digest).id()];
        let mut from = u64::MAX;
        loop {
            from = match self.find_in(&lists, from, Direction::Down)? {
                Match::At(seq) => {
                    let session: Rc<Session> = self.rows.require(Place::at(seq))?;
                    if session.is_gateways == (opener == Opener::Gateway) {
                        return Ok(Some(session));
                    }
                    seq - 1
                }
                Match::NotBefore(seq) => seq,
                Match::NoMore => return Ok(None),
            };
        }
    }

    pub fn invocations(&self, session: &Session, skill_id: &str) -> Result<u64> {
        Ok(self
            .rows
            .copy_or_default::<Invocations>(session.invocations_place(skill_id))?
            .0)
    }

    pub(super) fn add_session(&self, session: Session) -> Result<()> {
        if let Some(digest) = &session.ref_digest {
            self.add_to(List::OpenSessionsWithRef(digest), session.seq)?;
        }
        self.rows.put(Place::at(session.seq), session);
        Ok(())
    }

    /// Removes the session, and sees to it that all that hangs on it leaves too.
    pub(super) fn close_session(&self, header: &Header) -> Result<()> {
        let session = self.rows.require::<Session>(place_of(header.entity_id))?;
        let seq = session.seq;
        self.rows.remove::<Session>(Place::at(seq));
        if let Some(digest) = &session.ref_digest {
            self.remove_from(List::OpenSessionsWithRef(digest), seq)?;
        }
        let mut next = Place {
            group: seq.into(),
            item: 0,
        };
        while let Some((item, _)) = self.rows.seek::<Invocations>(next, Direction::Up)? {
            self.rows.remove::<Invocations>(next.with_item(item));
            next.item = item + 1;
        }
        for approval_seq in self.all_in(List::ApprovalsOfSession(seq))? {
            self.close_approval(approval_seq, header.at)?;
        }
        self.unrank_session(seq)?;
        self.hasten_ended_claims(&session)?;
        self.schedule_totals_of(seq)?;
        self.schedule_calls_of(seq)
    }

    pub(super) fn note_approval_in_session(&self, session_id: &str) -> Result<()> {
        let place = place_of(session_id);
        self.rows.put(
            place,
            Session {
                has_approval: true,
                ..self.rows.copy(place)?
            },
        );
        Ok(())
    }
}
