//! The users that the latest config lists. `people` holds what has been changed at run time.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Section;
use crate::error::Result;
use crate::gate::events::{Header, ListedKeys, UsersConfigured};
use crate::gate::rows::{Place, row_kinds};
use crate::gate::state::State;
use crate::gate::state::people::place_of_email;
use crate::makerchecker::wire::GateIdentity;

/// The whole list, in the order of the emails.
#[derive(Clone, Serialize, Deserialize)]
pub struct Roster {
    pub seq: u64,
    pub users: Vec<GateIdentity>,
    /// This is `false` for a list of format 1 or 2. Each gate then had users of its own, so such a
    /// list holds only those of the gate that started last.
    #[serde(default)]
    pub is_complete: bool,
}

impl Roster {
    pub fn find(&self, email: &str) -> Option<&GateIdentity> {
        self.users
            .iter()
            .find(|user| user.email.eq_ignore_ascii_case(email))
    }
}

/// One user of the list, by email, so that a request need not read the whole list. A list of format
/// 1 or 2 has no such rows, since it says nothing about keys.
#[derive(Clone, Serialize, Deserialize)]
pub struct ListedUser {
    pub identity: GateIdentity,
    pub key_sha256: Option<String>,
    /// The seq of the last list that took a key from this user.
    pub key_replaced_seq: Option<u64>,
}

/// A user's rights as given by the last list of format 1 or 2 that named them. It is kept by email.
#[derive(Clone, Serialize, Deserialize)]
pub struct KeylessListing(pub GateIdentity);

/// The user of a listed key. The row is kept by the key's hash.
#[derive(Clone, Serialize, Deserialize)]
pub struct ListedKey {
    pub email: String,
    /// The chain shows a hash of all rows. This private value keeps a reader who knows everything
    /// else from testing a guess at the key against that hash.
    salt: String,
}

row_kinds! { Roster: Roster, ListedUser: Listing, ListedKey: ListedKey }
row_kinds! { KeylessListing: KeylessListing }

fn emails_of(users: &[GateIdentity]) -> BTreeSet<String> {
    users
        .iter()
        .map(|user| user.email.to_ascii_lowercase())
        .collect()
}

impl State {
    pub fn roster(&self) -> Result<Option<Rc<Roster>>> {
        self.rows.get(Place::ONLY)
    }

    pub fn listed_user(&self, email: &str) -> Result<Option<Rc<ListedUser>>> {
        self.rows.get(place_of_email(email))
    }

    pub fn keyless_listing(&self, email: &str) -> Result<Option<Rc<KeylessListing>>> {
        self.rows.get(place_of_email(email))
    }

    /// Whether the last list of users is of format 1 or 2, so that a start has yet to say who they
    /// all are.
    pub fn awaits_users(&self) -> Result<bool> {
        Ok(self.roster()?.is_some_and(|roster| !roster.is_complete))
    }

    pub fn listed_key(&self, key_sha256: &str) -> Result<Option<Rc<ListedKey>>> {
        self.rows.get(Place::named(&[key_sha256]))
    }

    pub(in crate::gate::state) fn configure_users(
        &self,
        header: &Header,
        event: UsersConfigured,
    ) -> Result<()> {
        let UsersConfigured { users, keys } = event;
        match &keys {
            Some(keys) => self.replace_listings(header.seq, &users, keys)?,
            // In formats 1 and 2, an empty list left the last one standing.
            None if users.is_empty() => return Ok(()),
            None => {
                for user in &users {
                    self.rows
                        .put(place_of_email(&user.email), KeylessListing(user.clone()));
                }
            }
        }
        self.rows.put(
            Place::ONLY,
            Roster {
                seq: header.seq,
                users,
                is_complete: keys.is_some(),
            },
        );
        self.revise_users(header);
        Ok(())
    }

    fn replace_listings(&self, seq: u64, users: &[GateIdentity], keys: &ListedKeys) -> Result<()> {
        let section = Section::Users {
            users,
            key_hashes: &keys.sha256,
        };
        self.note_applied(&section, Some(keys.salt.clone()));
        let before = self
            .roster()?
            .filter(|roster| roster.is_complete)
            .map(|roster| emails_of(&roster.users));
        let now = emails_of(users);
        for email in before.iter().flatten() {
            if let Some(sha256) = self
                .listed_user(email)?
                .and_then(|listed_user| listed_user.key_sha256.clone())
            {
                self.rows.remove::<ListedKey>(Place::named(&[&sha256]));
            }
            if !now.contains(email) {
                self.rows.remove::<ListedUser>(place_of_email(email));
            }
        }
        for user in users {
            let email = user.email.to_ascii_lowercase();
            // Whoever joins the list is a new user, though an earlier list may have had the same
            // email.
            let created_seq = if before
                .as_ref()
                .is_some_and(|before| !before.contains(&email))
            {
                self.end_listed_user(user)?;
                Some(seq)
            } else {
                self.listed_user(&email)?
                    .and_then(|listed_user| listed_user.identity.created_seq)
            };
            let key_sha256 = keys.sha256.get(&email).cloned();
            let key_replaced_seq = self.listed_user(&email)?.and_then(|last| {
                if last.key_sha256.is_some() && last.key_sha256 != key_sha256 {
                    Some(seq)
                } else {
                    last.key_replaced_seq
                }
            });
            if let Some(sha256) = &key_sha256 {
                self.rows.put(
                    Place::named(&[sha256]),
                    ListedKey {
                        email: email.clone(),
                        salt: keys.salt.clone(),
                    },
                );
            }
            let identity = GateIdentity {
                created_seq,
                ..user.clone()
            };
            self.rows.put(
                place_of_email(&email),
                ListedUser {
                    identity,
                    key_sha256,
                    key_replaced_seq,
                },
            );
        }
        Ok(())
    }
}
