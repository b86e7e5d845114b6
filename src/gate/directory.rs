//! Who the users are at this moment: those that the chain lists, with the changes made at run time
//! laid over them. The answer is the same on every gate of a store.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::journal::Tx;
use super::state::approvals::Vote;
use super::state::configured::ListedUser;
use super::state::people::{KeyRow, UserRow, UserStanding};
use super::users::{Users, is_approver, is_caller, with_changes};
use crate::error::Result;
use crate::json::{Invalid, Path};
use crate::makerchecker::wire::{GateIdentity, KeySummary, UserSource, UserSummary};

/// The issuer of a key that a config lists. For other keys it is an administrator's email.
pub const CONFIG_AS_ISSUER: &str = "config";

/// The start of the id of a key that a config lists.
const LISTED_KEY_PREFIX: &str = "config-";

#[derive(Clone, Copy)]
pub struct Directory<'a> {
    /// The gate's own `users` option. It counts only for a store that has yet to record any keys:
    /// see `listed_user`.
    pub configured: &'a Users,
    pub tx: &'a Tx<'a>,
}

/// Applies the run-time changes in `row` to the user as a config lists them, if it does. Returns
/// `None` if the user was removed, or exists only through a config that does not list them.
fn overlaid(listed: Option<GateIdentity>, row: &UserRow) -> Option<GateIdentity> {
    let base = match row.standing {
        UserStanding::Configured => listed?,
        UserStanding::Created => GateIdentity {
            created_seq: Some(row.since_seq),
            ..GateIdentity::without_rights(&row.email)
        },
        UserStanding::Removed => return None,
    };
    // A config can give rights to someone who was made an auditor at run time, or the reverse.
    Some(match with_changes(base, &row.rights) {
        identity if identity.auditor => GateIdentity {
            auditor: true,
            created_seq: identity.created_seq,
            ..GateIdentity::without_rights(&row.email)
        },
        identity => identity,
    })
}

impl Directory<'_> {
    /// Returns the user as the chain lists them.
    ///
    /// A store of format 1 or 2 lists users but not their keys. Until a start has added the keys, a
    /// command such as `freeze` must still work, so it takes them from its own config. Its users
    /// may be on an earlier list than the last, which was another gate's.
    fn listed_user(self, email: &str) -> Result<Option<ListedUser>> {
        let state = self.tx.state;
        if let Some(listed_user) = state.listed_user(email)? {
            return Ok(Some(Rc::unwrap_or_clone(listed_user)));
        }
        let Some(roster) = state.roster()?.filter(|roster| !roster.is_complete) else {
            return Ok(None);
        };
        let own = self.configured.find(email);
        let identity = match roster.find(email) {
            None if own.is_some() => state
                .keyless_listing(email)?
                .map(|listed_user| listed_user.0.clone()),
            last => last.cloned(),
        };
        Ok(identity.map(|identity| ListedUser {
            identity,
            key_sha256: own.and_then(|user| user.key_sha256.clone()),
            key_replaced_seq: None,
        }))
    }

    /// Whether this may be a user whom only another gate of format 1 or 2 listed. The next list
    /// will tell.
    pub fn is_in_doubt(self, email: &str) -> Result<bool> {
        let state = self.tx.state;
        Ok(state.awaits_users()?
            && state
                .user(email)?
                .is_none_or(|row| row.standing == UserStanding::Configured)
            && self.listed_user(email)?.is_none())
    }

    pub fn identity(self, email: &str) -> Result<Option<GateIdentity>> {
        let row = self.tx.state.user(email)?;
        let listed = match &row {
            Some(row) if row.standing != UserStanding::Configured => None,
            _ => self
                .listed_user(email)?
                .map(|listed_user| listed_user.identity),
        };
        Ok(match row {
            Some(row) => overlaid(listed, &row),
            None => listed,
        })
    }

    /// Returns all users, in the order of their emails.
    pub fn everyone(self) -> Result<Vec<GateIdentity>> {
        let mut found = BTreeMap::<String, Option<GateIdentity>>::default();
        let last_list = self
            .tx
            .state
            .roster()?
            .map(|roster| roster.users.clone())
            .unwrap_or_default();
        for user in last_list {
            found.insert(user.email.to_ascii_lowercase(), Some(user));
        }
        for row in self.tx.state.users()? {
            let user = found.entry(row.email.to_ascii_lowercase()).or_default();
            *user = overlaid(user.take(), &row);
        }
        Ok(found.values().filter_map(|user| user.clone()).collect())
    }

    /// Returns the user's keys that nobody has revoked.
    pub fn keys(self, email: &str) -> Result<Vec<KeyRow>> {
        let row = self.tx.state.user(email)?;
        let mut keys = row.as_ref().map(|row| row.keys.clone()).unwrap_or_default();
        let listed = if row.is_none_or(|row| row.since_seq == 0) {
            self.listed_user(email)?
        } else {
            None
        };
        if let Some(sha256) = listed
            .as_ref()
            .and_then(|listed_user| listed_user.key_sha256.as_ref())
            && self.tx.state.key_owner(sha256)?.is_none()
        {
            // The id is made with the signing key, so that a weak key cannot be guessed from it.
            let seal = self
                .tx
                .signing_key()?
                .seal_key()
                .seal(&["key id:", sha256].concat());
            let key_id = [LISTED_KEY_PREFIX, seal.get(..12).unwrap_or("")].concat();
            let summary = KeySummary {
                key_id,
                issued_at: None,
                issued_by: CONFIG_AS_ISSUER.into(),
                expires_at: None,
                expired: false,
            };
            keys.insert(
                0,
                KeyRow {
                    sha256: sha256.clone(),
                    summary,
                },
            );
        }
        Ok(keys)
    }

    /// Returns the key with this hash and its user, or `None` if the key is unknown, revoked or
    /// expired.
    pub fn holder(self, key_sha256: &str) -> Result<Option<(GateIdentity, KeySummary)>> {
        let email = match self.tx.state.key_owner(key_sha256)? {
            Some(owner) => owner.email.clone(),
            None => match self.tx.state.listed_key(key_sha256)? {
                Some(key) => Some(key.email.clone()),
                None => self
                    .configured
                    .with_key(key_sha256)
                    .map(|user| user.identity.email.clone()),
            },
        };
        let Some(email) = email else { return Ok(None) };
        let key = self
            .keys(&email)?
            .into_iter()
            .find(|key| key.sha256 == key_sha256 && !key.summary.expired);
        Ok(self.identity(&email)?.zip(key.map(|key| key.summary)))
    }

    /// Whether a key that was once this user's has been revoked since, or taken out of the list.
    fn has_lost_key(self, email: &str, key_sha256: &str) -> Result<bool> {
        if let Some(owner) = self.tx.state.key_owner(key_sha256)? {
            return Ok(owner.email.is_none());
        }
        let listed_user = self.tx.state.listed_user(email)?;
        Ok(listed_user
            .is_some_and(|listed_user| listed_user.key_sha256.as_deref() != Some(key_sha256)))
    }

    /// Whether the user has lost any key since the event `seq`.
    fn has_lost_any_key(self, email: &str, seq: u64) -> Result<bool> {
        let state = self.tx.state;
        let revoked_seq = state.user(email)?.and_then(|user| user.last_revoked_seq);
        let replaced_seq = state
            .listed_user(email)?
            .and_then(|listed_user| listed_user.key_replaced_seq);
        Ok(revoked_seq.max(replaced_seq) > Some(seq))
    }

    /// Whether a vote still counts: the same person is an approver, and holds the key that they
    /// voted with.
    pub fn vote_stands(self, vote: &Vote) -> Result<bool> {
        let Vote { email, seq, .. } = vote;
        // The id of a config's key can be compared only once a start has given the keys.
        let key_id = match &vote.key_id {
            Some(id) if id.starts_with(LISTED_KEY_PREFIX) && self.tx.state.awaits_users()? => None,
            id => id.as_ref(),
        };
        let has_lost_key = match (&vote.key_sha256, key_id) {
            (Some(sha256), _) => self.has_lost_key(email, sha256)?,
            (None, Some(id)) => !self
                .keys(email)?
                .iter()
                .any(|key| key.summary.key_id == *id),
            (None, None) => self.has_lost_any_key(email, *seq)?,
        };
        let voter = self
            .identity(email)?
            .filter(|voter| voter.created_seq < Some(*seq));
        Ok(!has_lost_key && voter.is_some_and(|voter| is_approver(&voter)))
    }

    pub fn summary(self, identity: GateIdentity) -> Result<UserSummary> {
        let caller = is_caller(&identity);
        let GateIdentity {
            email,
            admin,
            approver,
            auditor,
            agents,
            ..
        } = identity;
        let is_created = self
            .tx
            .state
            .user(&email)?
            .is_some_and(|row| row.standing == UserStanding::Created);
        let source = if is_created {
            UserSource::RunTime
        } else {
            UserSource::Config
        };
        let keys = self
            .keys(&email)?
            .into_iter()
            .map(|key| key.summary)
            .collect();
        Ok(UserSummary {
            email,
            admin,
            approver,
            auditor,
            caller,
            agents,
            source,
            keys,
        })
    }

    /// Returns the config's entries that a change made at run time has overruled.
    pub fn overruled(self) -> Result<Vec<Invalid>> {
        let mut overruled = Vec::new();
        for (index, user) in self.configured.in_order().enumerate() {
            let Some(row) = self.tx.state.user(&user.identity.email)? else {
                continue;
            };
            let is_revoked = match &user.key_sha256 {
                Some(sha256) => self
                    .tx
                    .state
                    .key_owner(sha256)?
                    .is_some_and(|owner| owner.email.is_none()),
                None => false,
            };
            let has_other_rights =
                overlaid(Some(user.identity.clone()), &row).as_ref() != Some(&user.identity);
            let problem = match row.standing {
                UserStanding::Removed => {
                    "was removed at run time, and stays removed; delete this entry"
                }
                _ if is_revoked => "has a key that was revoked at run time, and stays revoked",
                UserStanding::Created => {
                    "was created at run time, so this entry has no effect; delete it"
                }
                UserStanding::Configured if has_other_rights => {
                    "was given other rights at run time, which stay in force"
                }
                UserStanding::Configured => continue,
            };
            let problem = [user.identity.email.as_str(), " ", problem].concat();
            overruled.push(Invalid::at(Path::of(&["users"]).then(index), &problem));
        }
        Ok(overruled)
    }
}
