//! Opening, closing and reading sessions.

mod gateway;
mod parties;
mod scan;
mod secret;

use std::cell::RefCell;
use std::rc::Rc;

pub(in crate::gate) use self::parties::Parties;
pub(super) use self::parties::newest_tag_of;
pub(super) use self::secret::SessionSecret;
use super::listing::{Describe, Listing, Paging, PartialEntry};
use super::registry::require_filled;
use super::{Gate, OperationError, OperationResult};
use crate::calendar::iso;
use crate::error::Result;
use crate::gate::events::{DenialCode, Event, SessionClosed, SessionOpened};
use crate::gate::journal::{Lookup, StoredEvent, Tx};
use crate::gate::rows::{Direction, Place};
use crate::gate::state::lists::List;
use crate::gate::state::registry::Registry;
use crate::gate::state::sessions::{Opener, Session, place_of};
use crate::gate::users::{Caller, user_id};
use crate::json::{CanonicalJson, Invalid, Json, ObjectWriter, to_json};
use crate::limits::{CONTEXT_BYTES, TEXT_BYTES, USER_EMAIL_BYTES, USERS_SHARING_A_SESSION};
use crate::makerchecker::wire::{
    CheckDecision, OpenProxySessionInput, OpenedSession, Page, ProxyAction, ProxySession,
    ProxySessionDetail, SessionEvents, SessionStatus, SessionSummary,
};

/// The page for a given call begins this many events before it. That many always fit on a page,
/// whatever their size.
const EVENTS_BEFORE_A_CALL: usize = 3;

pub struct SessionFilter {
    pub agent: Option<String>,
    pub skill: Option<String>,
    pub outcome: Option<CheckDecision>,
}

pub(super) fn visible_session(tx: &Tx, id: &str) -> OperationResult<Rc<Session>> {
    let session = tx
        .state
        .session(id)?
        .filter(|session| session.is_open_to(tx.caller));
    Ok(session.ok_or(OperationError::SessionNotFound { id: None })?)
}

/// Returns the session if the caller may write in it. As on the MakerChecker server, only an
/// administrator is told the id of a session that was not found.
pub(super) fn session_to_change(tx: &Tx, id: &str) -> OperationResult<Rc<Session>> {
    let session = visible_session(tx, id).map_err(|error| match *error {
        OperationError::SessionNotFound { .. } => OperationError::SessionNotFound {
            id: tx.caller.is_admin().then(|| id.into()),
        }
        .into(),
        _ => error,
    })?;
    // Otherwise an agent could record an outcome before the gateway does, or a call that never ran.
    if session.is_gateways && tx.caller.key().is_some() && !tx.caller.is_admin() {
        return Err(OperationError::SessionOfGateway.into());
    }
    Ok(session)
}

pub(super) fn session_still_open(tx: &Tx, id: &str) -> OperationResult<Rc<Session>> {
    let session = session_to_change(tx, id)?;
    if session.closed_at.is_some() {
        Err(OperationError::SessionClosed { id: id.into() }.into())
    } else {
        Ok(session)
    }
}

/// Returns whether the check has a record, for a client whose record got no answer. It reads one
/// call's row, however long the session is.
pub(in crate::gate) fn has_record(
    tx: &Tx,
    session_id: &str,
    check_id: &str,
) -> OperationResult<bool> {
    let session = visible_session(tx, session_id)?;
    Ok(tx
        .state
        .call(check_id)?
        .is_some_and(|call| call.session_seq == session.seq && call.records > 0))
}

pub(super) fn with_label(session: &Session, opening: &StoredEvent) -> Result<ProxySession> {
    opening.require("id", &session.id)?;
    let Event::SessionOpened(opened) = opening.read()? else {
        return Err(opening.unexpected());
    };
    let text = |name| opening.visible(name).as_str().map(String::from);
    let context = session
        .has_context
        .then(|| to_json(&opening.visible("context")));
    Ok(ProxySession {
        id: opened.session_id,
        label: opened.label.or_else(|| text("label")).unwrap_or_default(),
        external_ref: opened.external_ref.or_else(|| text("externalRef")),
        status: if session.closed_at.is_some() {
            SessionStatus::Closed
        } else {
            SessionStatus::Open
        },
        created_by_user_id: Some(session.owner_id.as_ref().into()),
        created_at: opening.text("occurred_at"),
        closed_at: session.closed_at.map(iso),
        context,
        shared_with: opened.shared_with,
        subject: text("subject"),
        on_behalf_of: text("onBehalfOf"),
    })
}

/// Closes a session that is open. It does not ask whether the caller may.
pub(in crate::gate) fn end_session(tx: &mut Tx, session: &Session) -> Result<()> {
    let ProxySession { id, label, .. } = with_label(session, &*tx.event(session.seq)?)?;
    let closed = SessionClosed {
        label: Some(label),
        session_id: id,
    };
    tx.add(&session.id, Event::SessionClosed(closed))
}

fn ref_lookup(tx: &Tx, text: &str) -> Result<String> {
    let owner_id = &tx.caller.id;
    tx.lookup(Lookup::Ref { owner_id, text })
}

fn session_to_reuse(
    tx: &Tx,
    opener: Opener,
    external_ref: &str,
    shared_with: &[String],
) -> Result<Option<Rc<Session>>> {
    let lookup = ref_lookup(tx, external_ref)?;
    tx.state
        .session_to_reuse(tx.caller, opener, external_ref, &lookup, shared_with)
}

/// Returns `None` for an event that is not a check, or for a check by an agent that did not exist.
fn action(registry: &Registry, stored: &StoredEvent) -> Result<Option<ProxyAction>> {
    let (agent_name, skill_ref, denial) = match stored.read()? {
        Event::CheckAllowed(check) => (check.agent_name, check.skill_ref, None),
        Event::Blocked(check) | Event::SodViolation(check) | Event::LimitViolation(check) => {
            (check.agent_name, check.skill_ref, Some(check.code))
        }
        _ => return Ok(None),
    };
    let agent = registry
        .agents
        .get(&agent_name)
        .filter(|_| denial != Some(DenialCode::AgentNotFound));
    let reached_skill = !matches!(
        denial,
        Some(DenialCode::AgentNotActive | DenialCode::SkillNotFound)
    );
    Ok(agent.map(|agent| ProxyAction {
        id: stored.text("id"),
        agent_id: agent.info.id.clone(),
        agent: agent_name,
        role_id_snapshot: agent.role_at(stored.seq).into(),
        skill_id: registry
            .skills
            .get(&skill_ref)
            .filter(|_| reached_skill)
            .map(|skill| skill.info.id.clone()),
        skill_ref,
        decision: if denial.is_some() {
            CheckDecision::Denied
        } else {
            CheckDecision::Allowed
        },
        created_at: stored.text("occurred_at"),
    }))
}

pub(super) type OnEvent = Rc<dyn Fn(&Gate, &StoredEvent) -> Result<()>>;

/// Lists the events of a session or a payment, oldest first, and passes each to `on_event` on the
/// way.
pub(super) fn events_of(list: List, paging: Paging, on_event: OnEvent) -> Listing {
    let describe: Describe = Rc::new(move |_, _, seq| {
        let on_event = on_event.clone();
        Ok(Some(PartialEntry::of_event(seq, move |gate, event| {
            on_event(gate, event).map(|()| to_json(&event.to_wire()))
        })))
    });
    Listing::new(vec![list.id()], Direction::Up, paging, describe)
}

fn add_session(
    tx: &mut Tx,
    input: &OpenProxySessionInput,
    opener: Opener,
) -> OperationResult<ProxySession> {
    // The lengths are checked here and not in `validate`, so that a session that was stored with a
    // longer label or reference can still be reused.
    require_short("label", &input.label)?;
    input
        .external_ref
        .iter()
        .try_for_each(|text| require_short("externalRef", text))?;
    tx.require_room()?;
    let id = tx.next_id()?;
    let mut never_shown = ObjectWriter::default();
    never_shown
        .put_some(
            "context",
            input.context.as_ref().and_then(CanonicalJson::encode),
        )
        .put("secret", &tx.new_salt()?);
    let external_ref = input.external_ref.as_deref();
    let mut opened = SessionOpened {
        external_ref: input.external_ref.clone(),
        has_context: input.context.is_some(),
        label: Some(input.label.clone()),
        ref_lookup: external_ref.map(|text| ref_lookup(tx, text)).transpose()?,
        session_id: id.clone(),
        shared_with: input.shared_with.clone(),
        ..SessionOpened::default()
    };
    parties::add(tx, input, &mut opened, &mut never_shown)?;
    opened.never_shown = Some(never_shown.finish());
    // Older gateway sessions have no mark and are recognised by their form, so a caller's session
    // of that form must say that it is not one.
    if opener == Opener::Gateway || opened.is_for_gateway(&tx.caller.id) {
        opened.for_gateway = Some(opener == Opener::Gateway);
    }
    tx.add_with_id(&id, &id, Event::SessionOpened(opened))?;
    let session = visible_session(tx, &id)?;
    Ok(ProxySession {
        context: input.context.clone(),
        ..with_label(&session, &*tx.event(session.seq)?)?
    })
}

/// Refuses a label, a reference or a reason that is too long to store.
pub fn require_short(field: &str, text: &str) -> Result<(), Invalid> {
    Invalid::unless(
        text.len() <= TEXT_BYTES,
        field,
        "must be at most 4,096 bytes",
    )
}

fn validate(input: &OpenProxySessionInput) -> Result<(), Invalid> {
    require_filled("label", &input.label)?;
    let context_bytes = input
        .context
        .as_ref()
        .map_or(0, |context| context.as_str().len());
    Invalid::unless(
        context_bytes <= CONTEXT_BYTES,
        "context",
        "must be at most 256 KiB",
    )?;
    let has_ref = input
        .external_ref
        .as_ref()
        .is_some_and(|text| !text.is_empty());
    Invalid::unless(
        has_ref || input.reuse != Some(true),
        "externalRef",
        "is required with reuse",
    )?;
    parties::validate(input)?;
    let emails = input.shared_with.as_deref().unwrap_or_default();
    Invalid::unless(
        emails.len() <= USERS_SHARING_A_SESSION,
        "sharedWith",
        "must name at most 100 users",
    )?;
    let are_short = emails.iter().all(|email| email.len() <= USER_EMAIL_BYTES);
    Invalid::unless(
        are_short,
        "sharedWith",
        "must hold emails of at most 254 bytes",
    )?;
    emails
        .iter()
        .try_for_each(|email| require_filled("sharedWith", email))
}

/// Returns the context that the session was opened with, for rules to read, or `None` if it has
/// none.
pub(super) fn session_context(
    tx: &Tx,
    session: &Session,
) -> OperationResult<Option<CanonicalJson>> {
    if !session.has_context {
        return Ok(None);
    }
    let opening = tx.event(session.seq)?;
    opening.require("id", &session.id)?;
    let context = CanonicalJson::of(opening.visible("context"))
        .ok()
        .filter(CanonicalJson::is_object);
    Ok(Some(context.ok_or_else(|| opening.unexpected())?))
}

/// Returns an open session for reuse. Each fixed value that the caller gives, such as `context`,
/// must match the session's, and one that is left out may be anything.
fn reuse_session(
    tx: &Tx,
    session: &Session,
    input: &OpenProxySessionInput,
) -> OperationResult<ProxySession> {
    let differs = |field| {
        Err(OperationError::SessionDiffers {
            id: session.id.as_ref().into(),
            field,
        }
        .into())
    };
    let mut found = with_label(session, &*tx.event(session.seq)?)?;
    if let Some(wanted) = &input.context
        && found.context.get_or_insert_with(Json::empty_object) != wanted
    {
        return differs("context");
    }
    for (field, wanted, held) in [
        ("subject", &input.subject, &found.subject),
        ("onBehalfOf", &input.on_behalf_of, &found.on_behalf_of),
    ] {
        if wanted.is_some() && wanted != held {
            return differs(field);
        }
    }
    if let Some(wanted) = &input.shared_with {
        let wanted: Vec<_> = wanted.iter().map(|email| user_id(email)).collect();
        let held = &session.shared_with;
        if !wanted.iter().all(|id| held.contains(id)) || !held.iter().all(|id| wanted.contains(id))
        {
            return differs("sharedWith");
        }
        found.shared_with.get_or_insert_default();
    }
    Ok(found)
}

impl Gate {
    pub(in crate::gate) async fn open_session(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        input: OpenProxySessionInput,
    ) -> OperationResult<OpenedSession> {
        validate(&input)?;
        let opened = self.write(caller, move |_, tx| {
            let reused_ref = input
                .external_ref
                .as_ref()
                .filter(|_| input.reuse == Some(true));
            let shared_with = input.shared_with.as_deref().unwrap_or_default();
            let earlier = reused_ref.map_or(Ok(None), |text| {
                session_to_reuse(tx, Opener::Caller, text, shared_with)
            })?;
            let session = match &earlier {
                Some(earlier) => reuse_session(tx, earlier, &input)?,
                None => add_session(tx, &input, Opener::Caller)?,
            };
            Ok(OpenedSession {
                session,
                reused: reused_ref.map(|_| earlier.is_some()),
            })
        });
        opened.await
    }

    pub(in crate::gate) async fn close_session(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
    ) -> OperationResult<ProxySession> {
        let closed = self.write(caller, move |_, tx| {
            let session = session_to_change(tx, &id)?;
            if !tx.caller.may_see(&session.owner_id) {
                return Err(OperationError::NotSessionOwner.into());
            } else if session.closed_at.is_some() {
                return Err(OperationError::SessionAlreadyClosed { id: id.clone() }.into());
            }
            end_session(tx, &session)?;
            Ok(ProxySession {
                status: SessionStatus::Closed,
                closed_at: Some(iso(tx.now)),
                ..with_label(&session, &*tx.event(session.seq)?)?
            })
        });
        let closed = closed.await?;
        self.approval_changes.notify();
        Ok(closed)
    }

    /// Returns the session, the seq of the event that opened it, and that of the chain's last
    /// event.
    async fn find_session(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
    ) -> OperationResult<(ProxySession, u64, u64)> {
        let found = self.read(caller, move |_, tx| {
            Ok((visible_session(tx, &id)?, tx.chain().tip.seq))
        });
        let (session, last_seq) = found.await?;
        Ok((
            with_label(&session, &self.journal.event(session.seq).await?)?,
            session.seq,
            last_seq,
        ))
    }

    /// Returns the session with all its events, or fails if they go on past `max_bytes`.
    pub(in crate::gate) async fn session_detail(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
        max_bytes: usize,
    ) -> OperationResult<ProxySessionDetail> {
        let (session, seq, last_seq) = self.find_session(caller, id).await?;
        let actions = Rc::new(RefCell::new(Vec::new()));
        let found = actions.clone();
        let note_action = move |gate: &Self, event: &StoredEvent| {
            found
                .borrow_mut()
                .extend(action(&*gate.journal.registry()?, event)?);
            Ok(())
        };
        let events = events_of(
            List::EventsOfSession(seq),
            Paging::default(),
            Rc::new(note_action),
        )
        .within(&(0..=last_seq));
        let page = self
            .list(
                caller,
                Listing {
                    limit: usize::MAX,
                    max_bytes,
                    ..events
                },
            )
            .await?;
        if page.next.is_some() {
            return Err(OperationError::SessionTooLong.into());
        }
        Ok(ProxySessionDetail {
            session,
            actions: actions.take(),
            audit_events: page.items,
        })
    }

    /// Returns a page of the session's events. With no cursor, `call_id` selects the page that
    /// holds that call.
    pub(in crate::gate) async fn session_events(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        id: String,
        call_id: Option<String>,
        paging: Paging,
    ) -> OperationResult<SessionEvents> {
        let (session, seq, _) = self.find_session(caller, id.clone()).await?;
        let list = List::EventsOfSession(seq);
        let limit = paging.limit();
        let place = self.read(caller, move |_, tx| {
            let mut cursor = paging.cursor;
            let mut call_seq = None;
            if let Some(check_id) = &call_id {
                if tx
                    .state
                    .call(check_id)?
                    .is_none_or(|call| call.session_seq != seq)
                {
                    let check_id = check_id.clone();
                    let session_id = id.clone();
                    return Err(OperationError::CheckNotFound {
                        check_id,
                        session_id,
                    }
                    .into());
                }
                let at = place_of(check_id).item;
                cursor = cursor.or(tx.state.cursor_before(
                    list,
                    at,
                    limit.min(EVENTS_BEFORE_A_CALL + 1),
                )?);
                call_seq = Some(at);
            }
            Ok([
                cursor,
                tx.state.cursor_before(list, cursor.unwrap_or(0), limit)?,
                call_seq,
            ])
        });
        let [cursor, previous, call_seq] = place.await?;
        let events = events_of(list, Paging { cursor, ..paging }, Rc::new(|_, _| Ok(())));
        let [previous, call_seq] = [previous, call_seq].map(|seq| seq.map(|seq| seq.to_string()));
        Ok(SessionEvents {
            session,
            events: self.list(caller, events).await?,
            previous,
            call_seq,
        })
    }

    /// Lists sessions, newest first.
    pub(in crate::gate) async fn sessions(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        filter: SessionFilter,
        paging: Paging,
    ) -> OperationResult<Page<Json>> {
        let lists = [
            filter.agent.as_deref().map(List::SessionsWithAgent),
            filter.skill.as_deref().map(List::SessionsWithSkill),
            filter.outcome.map(List::SessionsWithDecision),
            Some(if caller.may_read_all() {
                List::Sessions
            } else {
                List::SessionsOfUser(&caller.id)
            }),
        ];
        let describe: Describe = Rc::new(|_, tx, seq| {
            let row = tx.state.rows.require::<Session>(Place::at(seq))?;
            Ok(Some(PartialEntry::of_event(seq, move |_, opening| {
                let session = with_label(&row, opening)?;
                let agents = row.agents.to_vec();
                Ok(to_json(&SessionSummary {
                    session,
                    agents,
                    allowed: row.allowed,
                    denied: row.denied,
                }))
            })))
        });
        self.list(
            caller,
            Listing::new(List::ids(&lists), Direction::Down, paging, describe)
                .with_carried_entries()
                .within(&caller.visible_seqs()),
        )
        .await
    }
}
