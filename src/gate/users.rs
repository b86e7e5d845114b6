//! Who is calling, and what they may do.

use std::rc::Rc;

use serde::Deserialize;
use subtle::ConstantTimeEq;
use tsify::Tsify;

use crate::crypto::{from_hex, sha256};
use crate::error::{Error, Result};
use crate::ids::uuid_of;
use crate::json::{Invalid, Json, suggestion};
use crate::makerchecker::wire::GateIdentity;
use crate::object;
use crate::policy::ApprovalRule;
use crate::table::Table;

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GateUser {
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub email: String,
    /// May change the registry, read every session, and export.
    #[serde(default)]
    pub admin: bool,
    /// May decide approvals, unless the user also has `agents`.
    #[serde(default)]
    pub approver: bool,
    #[tsify(optional)]
    pub api_key: Option<String>,
    /// The SHA-256 of the key, in hex, so that a config file holds no secret.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(pattern("^[0-9a-fA-F]{64}$")))]
    pub api_key_sha256: Option<String>,
    /// The only agents that this user may act as.
    #[tsify(optional)]
    pub agents: Option<Vec<String>>,
}

/// A key that an agent holds never votes, so that agents cannot approve each other.
pub fn is_approver(identity: &GateIdentity) -> bool {
    identity.approver && identity.agents.is_none()
}

pub struct Caller {
    pub id: String,
    /// The event's `actor`, in canonical form.
    pub actor: Json,
    pub identity: GateIdentity,
    pub is_jwt: bool,
}

/// An id follows from the name, so that it is the same after a restart.
fn id_of(namespace: &str, name: &str) -> String {
    let digest = sha256(format!("{namespace}:{}", name.to_ascii_lowercase()).as_bytes());
    uuid_of(u128::from_be_bytes(digest.first_chunk().copied().unwrap_or_default()))
}

pub fn user_id(email: &str) -> String {
    id_of("user", email)
}

impl Caller {
    fn new(kind: &str, namespace: &str, identity: GateIdentity) -> Self {
        let id = id_of(namespace, &identity.email);
        Self {
            actor: object! { "id": id, "name": identity.email, "type": kind },
            id,
            identity,
            is_jwt: false,
        }
    }

    fn named(name: &str, admin: bool, agents: Option<Vec<String>>) -> GateIdentity {
        GateIdentity { email: name.into(), admin, approver: false, agents }
    }

    pub fn system() -> Self {
        Self {
            id: String::new(),
            actor: object! { "type": "system" },
            identity: Self::named("", false, None),
            is_jwt: false,
        }
    }

    pub fn built_in() -> Self {
        Self::new("user", "built-in", Self::named("administrator", true, None))
    }

    pub fn of_jwt(agent: &str) -> Self {
        Self {
            is_jwt: true,
            ..Self::new("agent", "jwt", Self::named(agent, false, Some(vec![agent.into()])))
        }
    }

    pub fn name(&self) -> &str {
        &self.identity.email
    }

    pub fn is_admin(&self) -> bool {
        self.identity.admin
    }

    pub fn is_approver(&self) -> bool {
        is_approver(&self.identity)
    }

    /// The agents that this key is limited to. Empty for one that may act as any.
    pub fn bound_agents(&self) -> &[String] {
        self.identity.agents.as_deref().unwrap_or_default()
    }

    pub fn may_act_as(&self, agent: &str) -> bool {
        self.identity.agents.as_ref().is_none_or(|agents| agents.iter().any(|allowed| allowed == agent))
    }

    pub fn may_see(&self, owner_id: &str) -> bool {
        self.is_admin() || self.id == owner_id
    }
}

struct User {
    caller: Rc<Caller>,
    key_hash: Option<[u8; 32]>,
}

pub struct Users(Table<User>);

impl Users {
    pub fn read(listed: Vec<GateUser>) -> Result<Self, Invalid> {
        let mut users = Self(Table::default());
        for (index, user) in listed.into_iter().enumerate() {
            users.add(user).map_err(|invalid| invalid.under(index))?;
        }
        Ok(users)
    }

    fn add(&mut self, user: GateUser) -> Result<(), Invalid> {
        let name = user.email.to_ascii_lowercase();
        Invalid::unless(!name.is_empty(), "email", "must not be empty")?;
        Invalid::unless(!self.0.contains(&name), "email", "belongs to an earlier user")?;
        let (field, key_hash) = match (&user.api_key, &user.api_key_sha256) {
            (Some(_), Some(_)) => {
                return Err(Invalid::field("apiKey", "cannot be given together with apiKeySha256"));
            }
            (Some(key), None) => {
                let can_be_sent = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
                Invalid::unless(
                    can_be_sent,
                    "apiKey",
                    "must be printable ASCII, without spaces or line breaks",
                )?;
                ("apiKey", Some(sha256(key.as_bytes())))
            }
            (None, Some(digits)) => {
                let hash = from_hex(digits)
                    .ok_or_else(|| Invalid::field("apiKeySha256", "must be 64 hex digits"))?;
                ("apiKeySha256", Some(hash))
            }
            (None, None) => ("", None),
        };
        let is_shared =
            key_hash.is_some() && self.0.rows().iter().any(|earlier| earlier.key_hash == key_hash);
        Invalid::unless(!is_shared, field, "is also an earlier user's key")?;
        let GateUser { email, admin, approver, agents, .. } = user;
        let caller = Rc::new(Caller::new("user", "user", GateIdentity { email, admin, approver, agents }));
        self.0.put(&name, User { caller, key_hash });
        Ok(())
    }

    pub fn find(&self, email: &str) -> Option<&Rc<Caller>> {
        self.0.get(&email.to_ascii_lowercase()).map(|user| &user.caller)
    }

    pub fn approver_count(&self) -> usize {
        self.0.rows().iter().filter(|user| user.caller.is_approver()).count()
    }

    pub fn by_email(&self, email: &str) -> Result<Rc<Caller>> {
        self.find(email).cloned().ok_or_else(|| {
            let known: Vec<&str> = self.0.rows().iter().map(|user| user.caller.name()).collect();
            Error::invalid_option("as", &format!("no user is \"{email}\"; {}", suggestion(email, &known)))
        })
    }

    /// Compares with every user's key, each in constant time.
    pub fn by_key(&self, key: &str) -> Option<Rc<Caller>> {
        let offered = sha256(key.as_bytes());
        let mut found = None;
        for user in self.0.rows() {
            if user.key_hash.is_some_and(|hash| hash.as_slice().ct_eq(&offered).into()) {
                found = Some(user.caller.clone());
            }
        }
        found.filter(|_| !key.is_empty())
    }

    /// Why these users cannot vote as `rule` expects. A gate with no approver yet is left in peace.
    pub fn shortfall(&self, rule: &ApprovalRule) -> Option<String> {
        let approvers = self.approver_count();
        let can_vote = |email: &&String| self.find(email).is_some_and(|user| user.is_approver());
        match rule.approver_emails.iter().flatten().find(|email| !can_vote(email)) {
            _ if approvers == 0 => None,
            Some(email) => Some(format!("\"{email}\" is not a user who may approve")),
            None => (approvers < rule.min_approvals as usize).then(|| {
                format!("needs {} approvals, but only {approvers} user(s) may approve", rule.min_approvals)
            }),
        }
    }

    /// What the chain says of them, which includes no key.
    pub fn roster(&self) -> Vec<GateIdentity> {
        self.0.by_key().map(|(_, user)| user.caller.identity.clone()).collect()
    }
}
