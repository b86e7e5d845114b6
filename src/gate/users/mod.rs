//! Who is calling, and what they may do.

mod rights;

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

pub use rights::{is_approver, is_caller, require_coherent, restrictions_in, with_changes};
use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tsify::Tsify;

use crate::crypto::{from_hex, hex, sha256, sha256_hex};
use crate::host::Millis;
use crate::ids::uuid_of;
use crate::json::{Invalid, Json};
use crate::makerchecker::wire::{GateIdentity, KeySummary};
use crate::object;
use crate::policy::ApprovalRule;

/// The name of the administrator that a client in process acts as, unless it names a user.
pub const BUILT_IN_NAME: &str = "administrator";

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GateUser {
    #[cfg_attr(test, schemars(length(min = 1)))]
    pub email: String,
    /// Whether the user may change the policy and the users, freeze the gate, read every session,
    /// and export.
    #[serde(default)]
    pub admin: bool,
    /// Whether the user may decide approvals. It cannot be combined with `agents`.
    #[serde(default)]
    pub approver: bool,
    /// Whether the user may check and pay as agents. Default: true, but false for an auditor, or
    /// for an approver who is not an administrator.
    #[tsify(optional)]
    pub caller: Option<bool>,
    /// Whether the user is an auditor, who may read and export everything but credentials, and do
    /// nothing else.
    #[serde(default)]
    pub auditor: bool,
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

/// Returns why these users cannot vote as `rule` expects. Returns `None` if they can, or if the
/// gate has no approver yet.
pub fn shortfall(users: &[GateIdentity], rule: &ApprovalRule) -> Option<String> {
    let approvers = users.iter().filter(|user| is_approver(user)).count();
    let can_vote = |email: &&String| {
        users
            .iter()
            .any(|user| is_approver(user) && user.email.eq_ignore_ascii_case(email))
    };
    match rule
        .approver_emails
        .iter()
        .flatten()
        .find(|email| !can_vote(email))
    {
        _ if approvers == 0 => None,
        Some(email) => Some(format!("\"{email}\" is not a user who may approve")),
        None => (approvers < rule.min_approvals as usize).then(|| {
            format!(
                "needs {} approvals, but only {approvers} user(s) may approve",
                rule.min_approvals
            )
        }),
    }
}

/// The id follows from the name, so that it is the same after a restart.
fn id_in(namespace: &str, name: &str) -> String {
    let digest = sha256(format!("{namespace}:{}", name.to_ascii_lowercase()).as_bytes());
    uuid_of(u128::from_be_bytes(
        digest.first_chunk().copied().unwrap_or_default(),
    ))
}

pub fn user_id(email: &str) -> String {
    id_in("user", email)
}

/// What a caller's rights depend on.
pub enum Credential {
    /// Nothing that can be revoked: the gate itself, its built-in administrator, or an agent's JWT.
    None,
    /// A client in process, which names its user. Whoever has the email after that user is another
    /// person.
    Email {
        /// The `created_seq` of the first user whom the client is seen to name.
        created_seq: OnceCell<Option<u64>>,
    },
    Key {
        sha256: String,
        summary: KeySummary,
    },
}

/// The users as they stood when a caller was looked up.
#[derive(PartialEq, Eq)]
pub struct Sighting {
    pub revision: Option<Rc<str>>,
}

/// Fills in `caller`, so that no reader of a user's rights has to know its default.
fn spelled_out(identity: GateIdentity) -> GateIdentity {
    GateIdentity {
        caller: Some(is_caller(&identity)),
        ..identity
    }
}

/// Whoever an operation runs for. Its rights are as of its last operation, and inside one they are
/// current.
pub struct Caller {
    pub id: String,
    /// The event's `actor`, in canonical form.
    pub actor: Json,
    pub credential: Credential,
    pub is_jwt: bool,
    name: String,
    identity: RefCell<GateIdentity>,
    sighting: RefCell<Option<Sighting>>,
    is_forgotten: Cell<bool>,
}

impl Caller {
    fn new(kind: &str, id: String, identity: GateIdentity) -> Self {
        Self {
            actor: object! { "id": id, "name": identity.email, "type": kind },
            id,
            credential: Credential::None,
            is_jwt: false,
            name: identity.email.clone(),
            identity: spelled_out(identity).into(),
            sighting: None.into(),
            is_forgotten: false.into(),
        }
    }

    /// Returns the gate itself as a caller, for the work that no user asks for.
    pub fn system() -> Rc<Self> {
        Rc::new(Self {
            actor: object! { "type": "system" },
            ..Self::new("", String::new(), GateIdentity::without_rights(""))
        })
    }

    pub fn built_in() -> Self {
        let identity = GateIdentity {
            admin: true,
            ..GateIdentity::without_rights(BUILT_IN_NAME)
        };
        Self::new("user", id_in("built-in", BUILT_IN_NAME), identity)
    }

    pub fn of_jwt(agent: &str) -> Self {
        let identity = GateIdentity {
            agents: Some(vec![agent.into()]),
            ..GateIdentity::without_rights(agent)
        };
        Self {
            is_jwt: true,
            ..Self::new("agent", id_in("jwt", agent), identity)
        }
    }

    pub fn of_user(identity: GateIdentity, credential: Credential) -> Self {
        Self {
            credential,
            ..Self::new("user", user_id(&identity.email), identity)
        }
    }

    /// Returns the same actor with no rights, for recording the end of work that began while its
    /// key was good.
    pub fn unchecked(&self) -> Rc<Self> {
        let identity = GateIdentity::without_rights(&self.name);
        Rc::new(Self {
            actor: self.actor.clone(),
            ..Self::new("", self.id.clone(), identity)
        })
    }

    pub fn was_seen_at(&self, sighting: &Sighting) -> bool {
        !self.is_forgotten() && self.sighting.borrow().as_ref() == Some(sighting)
    }

    /// Marks the caller as not known to be a user, until the next `refresh`.
    pub fn forget(&self) {
        self.is_forgotten.set(true);
    }

    pub fn is_forgotten(&self) -> bool {
        self.is_forgotten.get()
    }

    pub fn refresh(&self, identity: GateIdentity, sighting: Sighting) {
        self.identity.replace(spelled_out(identity));
        self.sighting.replace(Some(sighting));
        self.is_forgotten.set(false);
    }

    /// Binds a client in process to the first user that it is asked about, and returns whether this
    /// is that user.
    pub fn binds_to(&self, user: &GateIdentity) -> bool {
        matches!(&self.credential, Credential::Email { created_seq }
            if *created_seq.get_or_init(|| user.created_seq) == user.created_seq)
    }

    pub fn key(&self) -> Option<&KeySummary> {
        if let Credential::Key { summary, .. } = &self.credential {
            Some(summary)
        } else {
            None
        }
    }

    pub fn key_sha256(&self) -> Option<&str> {
        if let Credential::Key { sha256, .. } = &self.credential {
            Some(sha256)
        } else {
            None
        }
    }

    pub fn has_expired(&self, now: Millis) -> bool {
        self.key()
            .and_then(|key| key.expires_at)
            .is_some_and(|end| now >= end.0)
    }

    pub fn identity(&self) -> Ref<'_, GateIdentity> {
        self.identity.borrow()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_admin(&self) -> bool {
        self.identity().admin
    }

    pub fn is_auditor(&self) -> bool {
        self.identity().auditor
    }

    pub fn may_read_all(&self) -> bool {
        self.is_admin() || self.is_auditor()
    }

    pub fn is_approver(&self) -> bool {
        is_approver(&self.identity())
    }

    /// Returns the seqs at which the caller may find sessions, approvals and payments in a list.
    pub fn visible_seqs(&self) -> RangeInclusive<u64> {
        if self.may_read_all() {
            0..=u64::MAX
        } else {
            self.own_seqs()
        }
    }

    /// Returns the agents that this key is limited to. The list is empty for one that may act as
    /// any.
    pub fn bound_agents(&self) -> Vec<String> {
        self.identity().agents.clone().unwrap_or_default()
    }

    pub fn may_act_as(&self, agent: &str) -> bool {
        let identity = self.identity();
        is_caller(&identity)
            && identity
                .agents
                .as_ref()
                .is_none_or(|agents| agents.iter().any(|allowed| allowed == agent))
    }

    /// Whether the caller may read the rules. Rules and values tell an agent what to aim for, and
    /// may list other people's data.
    pub fn may_read_rules(&self) -> bool {
        self.may_read_all() || self.is_approver()
    }

    /// Returns the seqs at which something can be this user's. A user's id follows from their
    /// email, which may have been another person's before they were created.
    pub fn own_seqs(&self) -> RangeInclusive<u64> {
        self.identity().created_seq.unwrap_or(0)..=u64::MAX
    }

    /// Whether the caller is this owner, or may read everything. An auditor passes too, but is
    /// refused any operation that writes.
    pub fn may_see(&self, owner_id: &str) -> bool {
        self.id == owner_id || self.may_read_all()
    }
}

pub struct ConfiguredUser {
    pub identity: GateIdentity,
    pub key_sha256: Option<String>,
}

/// The `users` option. `Directory` adds what has been changed at run time.
pub struct Users(IndexMap<String, ConfiguredUser>);

impl Users {
    pub fn read(listed: Vec<GateUser>) -> Result<Self, Invalid> {
        let mut users = Self(IndexMap::new());
        for (index, user) in listed.into_iter().enumerate() {
            users.add(user).map_err(|invalid| invalid.under(index))?;
        }
        Ok(users)
    }

    fn add(&mut self, user: GateUser) -> Result<(), Invalid> {
        let name = user.email.to_ascii_lowercase();
        Invalid::unless(!name.is_empty(), "email", "must not be empty")?;
        Invalid::unless(
            !self.0.contains_key(&name),
            "email",
            "belongs to an earlier user",
        )?;
        let (field, key_sha256) = match (&user.api_key, &user.api_key_sha256) {
            (Some(_), Some(_)) => {
                return Err(Invalid::field(
                    "apiKey",
                    "cannot be given together with apiKeySha256",
                ));
            }
            (Some(key), None) => {
                let can_be_sent =
                    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
                Invalid::unless(
                    can_be_sent,
                    "apiKey",
                    "must be printable ASCII, without spaces or line breaks",
                )?;
                ("apiKey", Some(sha256_hex(key)))
            }
            (None, Some(digits)) => {
                let hash: [u8; 32] = from_hex(digits)
                    .ok_or_else(|| Invalid::field("apiKeySha256", "must be 64 hex digits"))?;
                ("apiKeySha256", Some(hex(&hash)))
            }
            (None, None) => ("", None),
        };
        let is_shared = key_sha256.is_some()
            && self
                .0
                .values()
                .any(|earlier| earlier.key_sha256 == key_sha256);
        Invalid::unless(!is_shared, field, "is also an earlier user's key")?;
        let GateUser {
            email,
            admin,
            approver,
            auditor,
            caller,
            agents,
            ..
        } = user;
        let identity = GateIdentity {
            email,
            admin,
            approver,
            auditor,
            caller,
            agents,
            created_seq: None,
        };
        require_coherent(&identity)?;
        self.0.insert(
            name.clone(),
            ConfiguredUser {
                identity,
                key_sha256,
            },
        );
        Ok(())
    }

    pub fn find(&self, email: &str) -> Option<&ConfiguredUser> {
        self.0.get(&email.to_ascii_lowercase())
    }

    /// Returns the users in the order in which the option lists them.
    pub fn in_order(&self) -> impl Iterator<Item = &ConfiguredUser> {
        self.0.values()
    }

    /// Returns the hash of each user's key, by their email in lower case.
    pub fn key_hashes(&self) -> BTreeMap<String, String> {
        self.0
            .iter()
            .filter_map(|(email, user)| Some((email.clone(), user.key_sha256.clone()?)))
            .collect()
    }

    /// Finds the user with this key. It compares with every user's hash, each in constant time.
    pub fn with_key(&self, key_sha256: &str) -> Option<&ConfiguredUser> {
        let mut found = None;
        for user in self.0.values() {
            if user
                .key_sha256
                .as_ref()
                .is_some_and(|hash| hash.as_bytes().ct_eq(key_sha256.as_bytes()).into())
            {
                found = Some(user);
            }
        }
        found
    }

    /// Returns what the chain says of the users, which includes no key.
    pub fn roster(&self) -> Vec<GateIdentity> {
        let by_email: BTreeMap<_, _> = self.0.iter().collect();
        by_email
            .values()
            .map(|user| user.identity.clone())
            .collect()
    }
}
