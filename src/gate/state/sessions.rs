//! Sessions, with what their limits and conflicts of duty depend on. A session's label stays in the
//! event that opened it.

pub(super) mod gateway;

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
    pub closed_at: Option<Millis>,
    /// The ids of the roles that have had a check allowed, sorted.
    pub acted_roles: Rc<Vec<String>>,
    /// The registry's agents that have made a check, sorted.
    pub agents: Rc<Vec<String>>,
    /// The skills that have had a check allowed, in the order of their first.
    #[serde(default)]
    pub ran: Rc<Vec<String>>,
    pub allowed: u64,
    /// How many calls were denied. Calls that wait for approval are not counted.
    pub denied: u64,
}

/// The number of allowed checks of one skill in one session.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Invocations(pub u64);

row_kinds! { Session: Session, Invocations: Invocations }

/// Returns the place of the row that the event with this id made. An id ends in its event's seq.
pub fn place_of(id: &str) -> Place {
    Place::at(seq_of_event_id(id).unwrap_or(0))
}

/// Adds a name to a sorted set, and returns whether it is new.
pub(super) fn insert_sorted(set: &mut Rc<Vec<String>>, name: &str) -> bool {
    let missing_at = set
        .binary_search_by(|member| member.as_str().cmp(name))
        .err();
    missing_at
        .map(|place| Rc::make_mut(set).insert(place, name.into()))
        .is_some()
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
            agents: Rc::default(),
            ran: Rc::default(),
            allowed: 0,
            denied: 0,
        }
    }

    pub fn is_open_to(&self, caller: &Caller) -> bool {
        (caller.may_see(&self.owner_id) || self.shared_with.contains(&caller.id))
            && caller.visible_seqs().contains(&self.seq)
    }

    /// Returns the ids of the session's owner and of the users it is shared with.
    pub(super) fn members(&self) -> impl Iterator<Item = &str> {
        [&*self.owner_id]
            .into_iter()
            .chain(self.shared_with.iter().map(String::as_str))
    }

    pub(super) fn invocations_place(&self, skill_id: &str) -> Place {
        Place {
            group: self.seq.into(),
            item: place_of(skill_id).item,
        }
    }
}

impl State {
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

    pub(super) fn open_session(&self, header: &Header, opened: &SessionOpened) -> Result<()> {
        let session = Session::opened(header, opened);
        let by_ref = session.ref_digest.as_deref().map(List::OpenSessionsWithRef);
        for list in session
            .members()
            .map(List::SessionsOfUser)
            .chain([List::Sessions])
            .chain(by_ref)
        {
            self.add_to(list, header.seq)?;
        }
        self.rows.put(Place::at(header.seq), session);
        Ok(())
    }

    pub(super) fn close_session(&self, header: &Header) -> Result<()> {
        let place = place_of(header.entity_id);
        let mut session: Session = self.rows.copy(place)?;
        if let Some(digest) = session.ref_digest.take() {
            self.remove_from(List::OpenSessionsWithRef(&digest), place.item)?;
        }
        self.unrank_session(session.seq)?;
        self.rows.put(
            place,
            Session {
                closed_at: Some(header.at),
                ..session
            },
        );
        let approvals = self.all_in(List::ApprovalsOfSession(place.item))?;
        approvals
            .into_iter()
            .try_for_each(|seq| self.close_approval(seq, header.at))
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

    pub(super) fn erase_session(&self, header: &Header) -> Result<()> {
        let place = place_of(header.entity_id);
        self.rows.put(
            place,
            Session {
                is_erased: true,
                ..self.rows.copy(place)?
            },
        );
        Ok(())
    }
}
