//! Changing users and their keys at run time, and freezing the gate.

use std::rc::Rc;

use super::departed_users::DepartedUsers;
use super::{Entity, Gate, OperationError, OperationResult, require_admin, require_reader};
use crate::calendar::Timestamp;
use crate::crypto::{hex, sha256_hex};
use crate::error::Result;
use crate::gate::directory::{CONFIG_AS_ISSUER, Directory};
use crate::gate::events::{Event, FreezeChanged, KeyChanged, UserChanged, UserRemoved};
use crate::gate::journal::Tx;
use crate::gate::state::people::KeyRow;
use crate::gate::store::Pace;
use crate::gate::users::{
    BUILT_IN_NAME, Caller, Users, is_caller, require_coherent, user_id, with_changes,
};
use crate::json::{Invalid, to_json};
use crate::limits::{FREEZE_REASON_BYTES, KEYS_OF_A_USER, USER_AGENTS_BYTES, USER_EMAIL_BYTES};
use crate::makerchecker::wire::{GateIdentity, GateStatus, IssuedKey, UserChanges, UserSummary};

pub enum UserChange {
    /// Creates the user and issues their first key.
    Create(UserChanges),
    Update(UserChanges),
    Remove,
    IssueKey {
        expires_at: Option<Timestamp>,
    },
    RevokeKey {
        key_id: String,
    },
}

pub struct ChangedUser {
    /// This is `None` once the user is removed.
    pub user: Option<UserSummary>,
    pub key: Option<IssuedKey>,
}

/// The email goes on the chain and is shown to approvers, so it must not pass for another.
fn validate_email(email: &str) -> Result<(), Invalid> {
    let is_plain = email.bytes().all(|byte| byte.is_ascii_graphic());
    let fits = is_plain && (1..=USER_EMAIL_BYTES).contains(&email.len());
    Invalid::unless(
        fits,
        "email",
        "must be 1 to 254 printable ASCII characters, without spaces",
    )?;
    let is_reserved = [BUILT_IN_NAME, CONFIG_AS_ISSUER]
        .iter()
        .any(|name| email.eq_ignore_ascii_case(name));
    Invalid::unless(!is_reserved, "email", "is a name that the gate itself uses")
}

fn validate_rights(identity: &GateIdentity, rights: &UserChanges) -> Result<(), Invalid> {
    let fits = to_json(&rights.agents).as_str().len() <= USER_AGENTS_BYTES;
    Invalid::unless(fits, "agents", "must be at most 16 KiB in all")?;
    // Taking rights away must work whatever a user has, since that is how a stolen key is stopped.
    let gives = [rights.admin, rights.approver, rights.auditor, rights.caller]
        .contains(&Some(true))
        || matches!(rights.agents, Some(Some(_)));
    if gives {
        require_coherent(&with_changes(identity.clone(), rights))
    } else {
        Ok(())
    }
}

/// A user with no rights acts as any agent. One who only ceases to be an approver or an auditor must not
/// gain that.
fn without_side_effects(user: &GateIdentity, rights: &UserChanges) -> UserChanges {
    let is_meant = rights.admin == Some(true) || matches!(rights.agents, Some(Some(_)));
    let begins_to_call = !is_caller(user) && is_caller(&with_changes(user.clone(), rights));
    UserChanges {
        caller: rights
            .caller
            .or((begins_to_call && !is_meant).then_some(false)),
        ..rights.clone()
    }
}

fn revocation(email: &str, key: KeyRow) -> Event {
    let key_id = key.summary.key_id;
    let key_sha256 = key.sha256;
    Event::KeyRevoked(KeyChanged {
        email: email.into(),
        expires_at: None,
        key_id,
        key_sha256,
    })
}

/// Returns whether an administrator is left. A caller who uses a key must leave one who has a live
/// key, or nobody could undo the change.
fn has_administrator(directory: Directory) -> Result<bool> {
    let now = directory.tx.now;
    let needs_key = directory.tx.caller.key().is_some();
    let is_live = |key: &KeyRow| key.deadline().map_or(!key.summary.expired, |end| now < end);
    for user in directory.everyone()? {
        if user.admin && (!needs_key || directory.keys(&user.email)?.iter().any(is_live)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Adds the change's events, and returns the id of the key if one is issued. `api_key` is made
/// beforehand, since an operation may run twice.
fn add_change(
    tx: &mut Tx,
    configured: &Users,
    email: &str,
    change: &UserChange,
    api_key: &str,
) -> OperationResult<Option<String>> {
    let directory = Directory { configured, tx };
    let found = directory.identity(email)?;
    let keys = directory.keys(email)?;
    let id = user_id(email);
    let user = match (found, change) {
        (Some(user), UserChange::Create(_)) => {
            return Err(OperationError::NameTaken(Entity::User, user.email).into());
        }
        (None, UserChange::Create(_)) => GateIdentity::without_rights(email),
        // Someone whom a config has dropped still has the keys that were issued to them.
        (None, UserChange::Remove) if !keys.is_empty() => GateIdentity::without_rights(email),
        (found, _) => found.ok_or(OperationError::NotFound(Entity::User))?,
    };
    let email = user.email.clone();
    let mut new_key_expires_at = None;
    match change {
        UserChange::Create(rights) => {
            validate_email(&email)?;
            validate_rights(&user, rights)?;
            tx.add(
                &id,
                Event::UserCreated(UserChanged {
                    email: email.clone(),
                    rights: rights.clone(),
                }),
            )?;
            new_key_expires_at = Some(None);
        }
        UserChange::Update(rights) if *rights == UserChanges::default() => {
            return Err(OperationError::NothingToUpdate.into());
        }
        UserChange::Update(rights) => {
            validate_rights(&user, rights)?;
            let rights = without_side_effects(&user, rights);
            tx.add(
                &id,
                Event::UserUpdated(UserChanged {
                    email: email.clone(),
                    rights,
                }),
            )?;
        }
        UserChange::Remove => {
            // Revoking the config's key too keeps it from coming back under another email.
            keys.into_iter()
                .try_for_each(|key| tx.add(&id, revocation(&email, key)))?;
            tx.add(
                &id,
                Event::UserRemoved(UserRemoved {
                    email: email.clone(),
                }),
            )?;
        }
        UserChange::IssueKey { .. } if keys.len() >= KEYS_OF_A_USER => {
            return Err(OperationError::TooManyKeys.into());
        }
        UserChange::IssueKey { expires_at } => {
            Invalid::unless(
                expires_at.is_none_or(|end| tx.now < end.0),
                "expiresAt",
                "must be in the future",
            )?;
            new_key_expires_at = Some(*expires_at);
        }
        UserChange::RevokeKey { key_id } => {
            let key = keys.into_iter().find(|key| key.summary.key_id == *key_id);
            tx.add(
                &id,
                revocation(&email, key.ok_or(OperationError::NotFound(Entity::Key))?),
            )?;
        }
    }
    let Some(expires_at) = new_key_expires_at else {
        let leaves_none = user.admin && !has_administrator(Directory { configured, tx })?;
        return if leaves_none {
            Err(OperationError::LastAdministrator.into())
        } else {
            Ok(None)
        };
    };
    let key_id = tx.next_id()?;
    let issued = KeyChanged {
        email,
        expires_at,
        key_id: key_id.clone(),
        key_sha256: sha256_hex(api_key),
    };
    tx.add_with_id(&key_id, &id, Event::KeyIssued(issued))?;
    Ok(Some(key_id))
}

pub fn status(tx: &Tx) -> Result<GateStatus> {
    Ok(GateStatus {
        frozen: tx.state.freeze()?.map(Rc::unwrap_or_clone),
    })
}

/// Freezes or unfreezes the gate. If it is in that state already nothing is written, so a freeze
/// keeps its first reason.
pub fn set_frozen(tx: &mut Tx, is_frozen: bool, reason: &str) -> OperationResult<GateStatus> {
    require_admin(tx.caller)?;
    let fits = !reason.trim_ascii().is_empty() && reason.len() <= FREEZE_REASON_BYTES;
    Invalid::unless(fits, "reason", "must be 1 to 4,096 bytes of text")?;
    if tx.state.freeze()?.is_some() != is_frozen {
        let changed = FreezeChanged {
            reason: Some(reason.into()),
        };
        tx.create(if is_frozen {
            Event::GateFrozen(changed)
        } else {
            Event::GateUnfrozen(changed)
        })?;
    }
    Ok(status(tx)?)
}

impl Gate {
    pub(in crate::gate) fn users(&self, tx: &Tx) -> OperationResult<Vec<UserSummary>> {
        require_reader(tx.caller)?;
        let config = self.config();
        let mut users = Vec::new();
        let directory = Directory {
            configured: &config.users,
            tx,
        };
        for user in directory.everyone()? {
            users.push(directory.summary(user)?);
        }
        Ok(users)
    }

    pub(in crate::gate) async fn change_user(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        email: String,
        change: UserChange,
    ) -> OperationResult<ChangedUser> {
        let mut secret = [0; 16];
        self.host.fill_random(&mut secret)?;
        let api_key = ["mk_", &hex(&secret)].concat();
        let changed = self.write(caller, move |gate, tx| {
            require_admin(tx.caller)?;
            let configured = &gate.config().users;
            let key_id = add_change(tx, configured, &email, &change, &api_key)?;
            let directory = Directory { configured, tx };
            let departed = match change {
                UserChange::Remove => DepartedUsers::as_of(tx, std::slice::from_ref(&email)),
                _ => DepartedUsers::default(),
            };
            let changed = ChangedUser {
                user: directory
                    .identity(&email)?
                    .map(|user| directory.summary(user))
                    .transpose()?,
                key: key_id.map(|key_id| IssuedKey {
                    key_id,
                    api_key: api_key.clone(),
                }),
            };
            Ok((changed, departed))
        });
        let (changed, departed) = changed.await?;
        self.callers.take();
        self.close_sessions_of(departed, Pace::Yielding).await?;
        Ok(changed)
    }
}
