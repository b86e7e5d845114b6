//! Whom a session concerns: its subject, and the person for whom its agent acts.
//!
//! The chain has only a tag of the subject. The tag's salt is in the private row of each of that
//! subject's sessions and nowhere else, so it is gone once they are all erased or pruned.

use super::require_short;
use crate::audit::subject_tag;
use crate::error::Result;
use crate::gate::events::SessionOpened;
use crate::gate::journal::{ERASED, Lookup, Tx};
use crate::gate::operations::registry::require_filled;
use crate::gate::state::sessions::Session;
use crate::json::{Invalid, ObjectWriter, Value};
use crate::limits::USER_EMAIL_BYTES;
use crate::makerchecker::wire::OpenProxySessionInput;

/// What rules read as `session.subject` and `session.onBehalfOf`. Each is empty if the session has
/// none, and `None` if it is erased or hidden.
#[derive(Clone, Default)]
pub struct Parties {
    pub subject: Option<String>,
    pub on_behalf_of: Option<String>,
}

impl Parties {
    pub fn nobody() -> Self {
        Self {
            subject: Some(String::new()),
            on_behalf_of: Some(String::new()),
        }
    }

    pub fn of(tx: &Tx, session: &Session) -> Result<Self> {
        // `explain` may judge a call in a session that was never opened.
        if session.seq == 0 {
            return Ok(Self::nobody());
        }
        let opening = tx.event(session.seq)?;
        opening.require("id", &session.id)?;
        Ok(Self::in_opening(&|name| opening.visible(name)))
    }

    /// `member` reads the payload of the event that opened the session.
    pub fn in_opening<'a>(member: &dyn Fn(&str) -> Value<'a>) -> Self {
        let is_erased = member("secret").is(ERASED);
        let party = |mark, name| match member(mark).is_missing() {
            true => Some(String::new()),
            false => member(name)
                .as_str()
                .filter(|_| !is_erased)
                .map(String::from),
        };
        Self {
            subject: party("subjectTag", "subject"),
            on_behalf_of: party("hasOnBehalfOf", "onBehalfOf"),
        }
    }

    pub fn or(self, other: Self) -> Self {
        Self {
            subject: self.subject.or(other.subject),
            on_behalf_of: self.on_behalf_of.or(other.on_behalf_of),
        }
    }
}

pub(super) fn validate(input: &OpenProxySessionInput) -> Result<(), Invalid> {
    if let Some(subject) = &input.subject {
        require_filled("subject", subject)?;
        require_short("subject", subject)?;
    }
    if let Some(email) = &input.on_behalf_of {
        require_filled("onBehalfOf", email)?;
        let is_short = email.len() <= USER_EMAIL_BYTES;
        Invalid::unless(is_short, "onBehalfOf", "must be at most 254 bytes")?;
    }
    Ok(())
}

/// Returns the salt of the subject's newest session that is not erased.
fn newest_salt_of(tx: &Tx, subject: &str) -> Result<Option<String>> {
    let lookup = tx.lookup(Lookup::Subject(subject))?;
    let Some(entry) = tx.newest_session_with_subject(&lookup)? else {
        return Ok(None);
    };
    let Some(opening) = tx.event_if_kept(entry.seq)? else {
        return Ok(None);
    };
    let salt = opening.kept().get("subjectSalt").text().into_owned();
    // An erasure earlier in this commit has cleared the lookup, so a mismatch is damage.
    if !opening
        .shown()
        .get("subjectTag")
        .is(&subject_tag(&salt, subject))
    {
        return Err(opening.unexpected());
    }
    Ok(Some(salt))
}

/// Returns `None` if the gate holds no session about this subject, or only erased ones.
pub fn newest_tag_of(tx: &Tx, subject: &str) -> Result<Option<String>> {
    Ok(newest_salt_of(tx, subject)?.map(|salt| subject_tag(&salt, subject)))
}

/// A session that opens during its subject's erasure gets a new salt, or it would keep the old
/// tag readable. The store's lock is held, so two gates never make two salts.
fn salt_for(tx: &Tx, subject: &str) -> Result<String> {
    match newest_salt_of(tx, subject)? {
        Some(salt) if !tx.state.is_being_erased(&subject_tag(&salt, subject))? => Ok(salt),
        _ => tx.new_salt(),
    }
}

/// Puts the parties into a session's opening: their values among what is never shown, and their
/// tag and lookups in the event.
pub(super) fn add(
    tx: &Tx,
    input: &OpenProxySessionInput,
    opened: &mut SessionOpened,
    never_shown: &mut ObjectWriter,
) -> Result<()> {
    if let Some(subject) = &input.subject {
        let salt = salt_for(tx, subject)?;
        opened.subject_lookup = Some(tx.lookup(Lookup::Subject(subject))?);
        opened.subject_tag = Some(subject_tag(&salt, subject));
        never_shown
            .put("subject", subject)
            .put("subjectSalt", &salt);
    }
    if let Some(email) = &input.on_behalf_of {
        opened.has_on_behalf_of = true;
        opened.on_behalf_of_lookup = Some(tx.lookup(Lookup::OnBehalfOf(email))?);
        never_shown.put("onBehalfOf", email);
    }
    Ok(())
}
