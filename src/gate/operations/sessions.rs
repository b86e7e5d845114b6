//! Opening and closing sessions.

mod gateway;
mod parties;
mod secret;

use std::rc::Rc;

pub(in crate::gate) use self::parties::Parties;
pub(super) use self::parties::newest_tag_of;
pub(super) use self::secret::secret_of;
use super::pruned_ids::missing;
use super::registry::require_filled;
use super::{Gate, OperationError, OperationResult};
use crate::calendar::iso;
use crate::error::{ErrorCode, Result};
use crate::gate::events::{Event, SessionClosed, SessionOpened};
use crate::gate::journal::{Lookup, StoredEvent, Tx};
use crate::gate::state::sessions::{Opener, Session};
use crate::gate::users::{Caller, user_id};
use crate::json::{CanonicalJson, Invalid, Json, ObjectWriter, to_json};
use crate::limits::{CONTEXT_BYTES, TEXT_BYTES, USER_EMAIL_BYTES, USERS_SHARING_A_SESSION};
use crate::makerchecker::wire::{
    OpenProxySessionInput, OpenedSession, ProxySession, SessionStatus,
};

pub(super) fn visible_session(tx: &Tx, id: &str) -> OperationResult<Rc<Session>> {
    let session = tx
        .find_session(id)?
        .filter(|session| session.is_open_to(tx.caller));
    session.map_or_else(
        || missing(tx, id, OperationError::SessionNotFound { id: None }),
        Ok,
    )
}

/// Returns the session if the caller may write in it. As on the MakerChecker server, only an
/// administrator is told the id of a session that was not found.
pub(super) fn session_to_change(tx: &Tx, id: &str) -> OperationResult<Rc<Session>> {
    let session = visible_session(tx, id).map_err(|error| match *error {
        OperationError::SessionNotFound { .. } => OperationError::SessionNotFound {
            id: tx.caller.is_admin().then(|| id.into()),
        }
        .into(),
        // Only a closed session is ever pruned.
        OperationError::Fault(ref fault) if fault.code() == Some(ErrorCode::EventArchived) => {
            OperationError::SessionClosed { id: id.into() }.into()
        }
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
}
