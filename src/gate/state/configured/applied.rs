//! Every section of a config that has ever been applied, by which a start knows one that has been
//! replaced.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::gate::rows::{Place, row_kinds};
use crate::gate::state::State;
use crate::json::{CanonicalJson, to_json};
use crate::makerchecker::wire::GateIdentity;
use crate::policy::ApprovalRule;

pub enum Section<'a> {
    Policy(&'a CanonicalJson),
    /// The payment policy, given by its hash.
    Payments(&'a str),
    PaymentApproval(&'a ApprovalRule),
    Users {
        users: &'a [GateIdentity],
        key_hashes: &'a BTreeMap<String, String>,
    },
}

impl Section<'_> {
    fn place(&self) -> Place {
        match self {
            Self::Policy(text) => Place::named(&[text.as_str()]),
            Self::Payments(hash) => Place::named(&["payments", hash]),
            Self::PaymentApproval(rule) => {
                Place::named(&["paymentApproval", to_json(rule).as_str()])
            }
            Self::Users { users, key_hashes } => Place::named(&[
                "users",
                to_json(users).as_str(),
                to_json(key_hashes).as_str(),
            ]),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Applied {
    /// For a list of users, this is the salt of its keys, for the same reason as in `ListedKey`.
    salt: Option<String>,
}

row_kinds! { Applied: Applied }

impl State {
    pub fn was_ever_applied(&self, section: &Section) -> Result<bool> {
        Ok(self.rows.get::<Applied>(section.place())?.is_some())
    }

    pub(super) fn note_applied(&self, section: &Section, salt: Option<String>) {
        self.rows.put(section.place(), Applied { salt });
    }
}
