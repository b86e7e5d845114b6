//! What has been done at run time to users and their keys, and the freeze. `directory` lays these
//! rows over the users that the latest config lists.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::State;
use crate::calendar::{Timestamp, iso};
use crate::error::Result;
use crate::gate::events::{
    FreezeChanged, Header, KeyChanged, KeyExpired, UserChanged, UserRemoved,
};
use crate::gate::rows::{Direction, Place, row_kinds};
use crate::gate::users::restrictions_in;
use crate::host::Millis;
use crate::makerchecker::wire::{Freeze, GateIdentity, KeySummary, UserChanges};

/// Who has frozen a gate that found its database restored.
const GATE_ITSELF: &str = "the gate";

impl Freeze {
    pub fn is_for_restore(&self) -> bool {
        self.by == GATE_ITSELF
    }

    pub fn denial_reason(&self) -> &'static str {
        if self.is_for_restore() {
            "the gate's database was restored from a backup; no call runs until it is unfrozen"
        } else {
            "an administrator has frozen the gate; no call runs until it is unfrozen"
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum UserStanding {
    /// A user only for as long as a config lists them.
    #[default]
    Configured,
    Created,
    Removed,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct UserRow {
    pub email: String,
    pub standing: UserStanding,
    /// The rights that were changed at run time. They outrank the config's.
    pub rights: UserChanges,
    pub keys: Vec<KeyRow>,
    /// The seq of the event that last created or removed the user, or 0. The email may have been
    /// another person's before, so no earlier vote counts, and nor does a key from a config.
    pub since_seq: u64,
    /// The seq of the event that last revoked one of the user's keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_revoked_seq: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct KeyRow {
    pub sha256: String,
    pub summary: KeySummary,
}

impl KeyRow {
    /// Returns when the key expires, or `None` if it never does or the chain already says that it
    /// has.
    pub fn deadline(&self) -> Option<Millis> {
        self.summary
            .expires_at
            .filter(|_| !self.summary.expired)
            .map(|end| end.0)
    }
}

/// The seq under which an email's row is kept. Rows by seq can be listed, and rows by name cannot.
#[derive(Clone, Serialize, Deserialize)]
struct UserSeq(u64);

/// A key's owner, kept by the key's hash. A revoked key has no owner and keeps its row, so no
/// config can bring it back.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeyOwner {
    pub email: Option<String>,
}

/// The id of the last event that changed a user or a key. While it stays the same, a caller need
/// not be looked up again.
#[derive(Clone, Serialize, Deserialize)]
pub struct UsersRevision(pub Rc<str>);

row_kinds! { UserRow: User, UserSeq: UserSeq, KeyOwner: KeyOwner, UsersRevision: UsersRevision, Freeze: Freeze }

pub(super) fn place_of_email(email: &str) -> Place {
    Place::named(&[&email.to_ascii_lowercase()])
}

impl State {
    pub fn user(&self, email: &str) -> Result<Option<Rc<UserRow>>> {
        let seq = self.rows.get::<UserSeq>(place_of_email(email))?;
        seq.map(|seq| self.rows.require(Place::at(seq.0)))
            .transpose()
    }

    /// Returns the users' rows, oldest first and with removed users included.
    pub fn users(&self) -> Result<Vec<Rc<UserRow>>> {
        let mut users = Vec::new();
        let mut from = 0;
        while let Some((seq, user)) = self.rows.seek(Place::at(from), Direction::Up)? {
            users.push(user);
            from = seq + 1;
        }
        Ok(users)
    }

    pub fn key_owner(&self, key_sha256: &str) -> Result<Option<Rc<KeyOwner>>> {
        self.rows.get(Place::named(&[key_sha256]))
    }

    /// Returns the keys that have expired, but whose expiry is not yet on the chain. Every
    /// operation asks, so the users are read only once `no_key_expires_before` is reached.
    pub fn overdue_keys(&self, now: Millis) -> Result<Vec<KeyExpired>> {
        let mut overdue = Vec::new();
        if now < self.no_key_expires_before.get() {
            return Ok(overdue);
        }
        let mut earliest = Millis::MAX;
        for user in self.users()? {
            for (key, deadline) in user
                .keys
                .iter()
                .filter_map(|key| Some((key, key.deadline()?)))
            {
                earliest = earliest.min(deadline);
                if deadline <= now {
                    overdue.push(KeyExpired {
                        email: user.email.clone(),
                        key_id: key.summary.key_id.clone(),
                    });
                }
            }
        }
        self.no_key_expires_before.set(earliest);
        Ok(overdue)
    }

    /// Whether the user with this email was created after the event `seq`, and so had no part in
    /// it.
    pub fn is_user_newer_than(&self, email: &str, seq: u64) -> Result<bool> {
        let created_seq = match self.user(email)? {
            Some(user) if user.standing == UserStanding::Created => Some(user.since_seq),
            _ => self
                .listed_user(email)?
                .and_then(|listed_user| listed_user.identity.created_seq),
        };
        Ok(created_seq > Some(seq))
    }

    pub fn users_revision(&self) -> Result<Option<Rc<UsersRevision>>> {
        self.rows.get(Place::ONLY)
    }

    pub fn freeze(&self) -> Result<Option<Rc<Freeze>>> {
        self.rows.get(Place::ONLY)
    }

    pub(super) fn revise_users(&self, header: &Header) {
        self.rows.put(Place::ONLY, UsersRevision(header.id.into()));
    }

    fn change_user(
        &self,
        header: &Header,
        email: &str,
        change: &dyn Fn(&mut UserRow),
    ) -> Result<()> {
        let seq = self
            .rows
            .get::<UserSeq>(place_of_email(email))?
            .map_or(header.seq, |seq| seq.0);
        let mut user: UserRow = self.rows.copy_or_default(Place::at(seq))?;
        user.email = email.into();
        change(&mut user);
        self.rows.put(place_of_email(email), UserSeq(seq));
        self.rows.put(Place::at(seq), user);
        self.revise_users(header);
        Ok(())
    }

    fn set_key_owner(&self, key_sha256: &str, email: Option<&str>) {
        self.rows.put(
            Place::named(&[key_sha256]),
            KeyOwner {
                email: email.map(String::from),
            },
        );
    }

    fn end_user(&self, user: &mut UserRow, seq: u64) {
        user.keys
            .drain(..)
            .for_each(|key| self.set_key_owner(&key.sha256, None));
        user.standing = UserStanding::Removed;
        user.rights = UserChanges::default();
        user.since_seq = seq;
    }

    /// Ends what was given at run time to an earlier user whom a config listed under this email.
    /// What was taken away stays so, since it may be the same person. A user who was created or
    /// removed at run time stays so too, whatever a config lists.
    pub(super) fn end_listed_user(&self, successor: &GateIdentity) -> Result<()> {
        let Some(seq) = self.rows.get::<UserSeq>(place_of_email(&successor.email))? else {
            return Ok(());
        };
        let mut user: UserRow = self.rows.copy(Place::at(seq.0))?;
        if user.standing == UserStanding::Configured {
            user.keys
                .drain(..)
                .for_each(|key| self.set_key_owner(&key.sha256, None));
            user.rights = restrictions_in(&user.rights, successor);
            self.rows.put(Place::at(seq.0), user);
        }
        Ok(())
    }

    pub(super) fn create_user(&self, header: &Header, created: &UserChanged) -> Result<()> {
        self.change_user(header, &created.email, &|user| {
            // A config may have listed this email once. What that user had must not pass to this
            // one.
            self.end_user(user, header.seq);
            user.standing = UserStanding::Created;
            user.rights = created.rights.clone();
        })
    }

    pub(super) fn update_user(&self, header: &Header, updated: &UserChanged) -> Result<()> {
        self.change_user(header, &updated.email, &|user| {
            let new = updated.rights.clone();
            let old = std::mem::take(&mut user.rights);
            user.rights = UserChanges {
                admin: new.admin.or(old.admin),
                agents: new.agents.or(old.agents),
                approver: new.approver.or(old.approver),
                auditor: new.auditor.or(old.auditor),
                caller: new.caller.or(old.caller),
            };
        })
    }

    pub(super) fn remove_user(&self, header: &Header, removed: &UserRemoved) -> Result<()> {
        self.change_user(header, &removed.email, &|user| {
            self.end_user(user, header.seq)
        })
    }

    pub(super) fn issue_key(&self, header: &Header, issued: &KeyChanged) -> Result<()> {
        self.set_key_owner(&issued.key_sha256, Some(&issued.email));
        if let Some(Timestamp(deadline)) = issued.expires_at {
            self.no_key_expires_before
                .update(|earliest| earliest.min(deadline));
        }
        self.change_user(header, &issued.email, &|user| {
            let summary = KeySummary {
                key_id: issued.key_id.clone(),
                issued_at: Some(Timestamp(header.at)),
                issued_by: header.actor_name.into(),
                expires_at: issued.expires_at,
                expired: false,
            };
            user.keys.push(KeyRow {
                sha256: issued.key_sha256.clone(),
                summary,
            });
        })
    }

    pub(super) fn revoke_key(&self, header: &Header, revoked: &KeyChanged) -> Result<()> {
        self.set_key_owner(&revoked.key_sha256, None);
        self.change_user(header, &revoked.email, &|user| {
            user.keys.retain(|key| key.sha256 != revoked.key_sha256);
            user.last_revoked_seq = Some(header.seq);
        })
    }

    pub(super) fn expire_key(&self, header: &Header, expired: &KeyExpired) -> Result<()> {
        self.change_user(header, &expired.email, &|user| {
            for key in user
                .keys
                .iter_mut()
                .filter(|key| key.summary.key_id == expired.key_id)
            {
                key.summary.expired = true;
            }
        })
    }

    pub(super) fn begin_freeze(&self, header: &Header, frozen: FreezeChanged) -> Result<()> {
        self.rows.put(
            Place::ONLY,
            Freeze {
                at: iso(header.at),
                by: match header.actor_name {
                    "" => GATE_ITSELF.into(),
                    name => name.into(),
                },
                reason: frozen.reason,
            },
        );
        Ok(())
    }

    pub(super) fn end_freeze(&self) -> Result<()> {
        self.rows.remove::<Freeze>(Place::ONLY);
        Ok(())
    }
}
