//! A gate's options, checked whole before anything is opened.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::notify::{Courier, NotifyOptions, NotifyTarget, Subscription};
use super::payments::PaymentRulebook;
use super::shares::RateLimit;
use super::users::{GateUser, Users, shortfall};
use crate::crypto::{PublicKey, SecretKey};
use crate::error::{Error, ErrorCode, Result};
use crate::json::{CanonicalJson, Hazard, Invalid, Json, Nulls, Path, Value};
use crate::keeperhub::KeeperHubOptions;
use crate::limits::MEMORY_CHAIN_BYTES;
use crate::makerchecker::wire::GateIdentity;
use crate::policy::{ApprovalRule, DeniedInput, KeepPolicy, Policy};

/// Half of what a wasm instance can address.
const LARGEST_MEMORY_LIMIT: u64 = 2 << 30;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct GateOptions {
    policy: Option<CanonicalJson>,
    payments: Option<Json>,
    keeperhub: Option<KeeperHubOptions>,
    payment_approval: Option<ApprovalRule>,
    users: Option<Vec<GateUser>>,
    signing_key: Option<String>,
    memory_limit: Option<u64>,
    jwt_public_key: Option<String>,
    keep: KeepPolicy,
    denied_input: Option<DeniedInput>,
    notify: Vec<NotifyTarget>,
    public_url: Option<String>,
    rate_limit: Option<RateLimit>,
    command: Option<Command>,
    // These arrive as `GateParts`. They are named here so that a typo gets its suggestion.
    #[serde(rename = "store")]
    _store: bool,
    #[serde(rename = "redact")]
    _redact: bool,
    #[serde(rename = "now")]
    _now: bool,
    #[serde(rename = "onProgress")]
    _on_progress: bool,
}

/// How the command opens a store. A gate that is opened in code has no `Command`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Command {
    /// The config's `name`, or else its path.
    pub config: String,
    /// The config's path. The store may still know the config by it, if its `name` was just added.
    pub path: Option<String>,
    pub is_serve: bool,
    /// Whether the command only uses the store, as `calls` does, and applies no config.
    pub is_visitor: bool,
    /// Whether the flag `--take-over` was given.
    pub takes_over: bool,
}

impl Command {
    pub fn is_known_as(&self, config: &str) -> bool {
        self.config == config || self.path.as_deref() == Some(config)
    }
}

/// The policy, the payments and the users here are what this gate puts on the chain. Decisions read
/// them from there, since another gate may have replaced them.
pub struct Config {
    pub command: Option<Command>,
    /// The policy, with its canonical text.
    pub policy: Option<(Policy, CanonicalJson)>,
    pub payments: Option<Rc<PaymentRulebook>>,
    pub payment_approval: Option<ApprovalRule>,
    pub users: Users,
    /// Whether the `users` option is given. An empty list counts as given, and removes every listed
    /// user.
    pub has_users: bool,
    pub jwt_key: Option<PublicKey>,
    pub memory_limit: usize,
    pub keep: KeepPolicy,
    pub denied_input: Option<DeniedInput>,
    pub rate_limit: Option<RateLimit>,
    pub subscriptions: Vec<Rc<Subscription>>,
}

/// Something in the options that is allowed, but is unlikely to be what was meant.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Warning {
    pub message: String,
    pub path: Path,
    pub problem: String,
    /// Whether it may well be intended, so that `policy check` does not fail on it.
    pub is_advice: bool,
}

impl Warning {
    fn fault(at: &Invalid) -> Self {
        Self {
            message: at.to_string(),
            path: at.path().clone(),
            problem: at.problem().into(),
            is_advice: false,
        }
    }

    pub(super) fn advice(at: &Invalid) -> Self {
        Self {
            is_advice: true,
            ..Self::fault(at)
        }
    }
}

pub struct Secrets {
    pub signing_key: Option<SecretKey>,
    pub keeperhub: Option<KeeperHubOptions>,
}

fn invalid_option(invalid: Invalid) -> Error {
    Error::invalid(ErrorCode::InvalidOption, "gate option", &invalid)
}

fn invalid_policy(invalid: Invalid, option: &str) -> Error {
    Error::invalid(ErrorCode::InvalidPolicy, "policy", &invalid.under(option))
}

pub fn signing_key(pem: &str) -> Result<SecretKey, Invalid> {
    SecretKey::from_pem(pem)
        .ok_or_else(|| Invalid::field("signingKey", "must be an Ed25519 private key in PKCS#8 PEM"))
}

impl Config {
    pub fn read(
        value: Value,
        is_durable: bool,
        courier: Option<Courier>,
    ) -> Result<(Self, Secrets)> {
        if let Some((hazard, path)) = value.first_hazard(Hazard::UNHASHABLE) {
            return Err(invalid_option(Invalid::at(path, format!("holds {hazard}"))));
        }
        let mut options: GateOptions = value.decode(Nulls::Refused).map_err(invalid_option)?;
        let policy = match options.policy.clone() {
            Some(text) => Some((
                Policy::read(value.get("policy")).map_err(|at| invalid_policy(at, "policy"))?,
                text,
            )),
            None => None,
        };
        let payments = options
            .payments
            .as_ref()
            .map(|_| PaymentRulebook::read(value.get("payments")));
        let payments = payments
            .transpose()
            .map_err(|at| invalid_policy(at, "payments"))?;
        let notify = NotifyOptions {
            targets: std::mem::take(&mut options.notify),
            public_url: options.public_url.take(),
        };
        let subscriptions = notify.subscriptions(courier).map_err(invalid_option)?;
        Self::assemble(options, policy, payments, subscriptions, is_durable).map_err(invalid_option)
    }

    fn assemble(
        options: GateOptions,
        policy: Option<(Policy, CanonicalJson)>,
        payments: Option<PaymentRulebook>,
        subscriptions: Vec<Rc<Subscription>>,
        is_durable: bool,
    ) -> Result<(Self, Secrets), Invalid> {
        if let Some(rule) = &options.payment_approval {
            let problem = "belongs in a payment rule that gives requires_human";
            let no_threshold = Invalid::unless(rule.above.is_none(), "above", problem);
            no_threshold
                .and(rule.validate())
                .map_err(|invalid| invalid.under("paymentApproval"))?;
        }

        let signing_key = options
            .signing_key
            .as_deref()
            .map(signing_key)
            .transpose()?;
        let problem = "is required with a store, since a fresh key could never reopen it";
        Invalid::unless(signing_key.is_some() || !is_durable, "signingKey", problem)?;

        let jwt_key = options.jwt_public_key.as_deref().map(PublicKey::parse);
        Invalid::unless(
            jwt_key != Some(None),
            "jwtPublicKey",
            "must be an Ed25519 public key, as SPKI PEM or 64 hex digits",
        )?;

        let memory_limit = options.memory_limit.unwrap_or(MEMORY_CHAIN_BYTES as u64);
        Invalid::unless(
            memory_limit <= LARGEST_MEMORY_LIMIT,
            "memoryLimit",
            "must be at most 2 GiB; use a store for more",
        )?;

        // A visitor applies nothing, and `freeze` or a record must work whatever the config says.
        let is_applied_by_command = options
            .command
            .as_ref()
            .is_some_and(|command| !command.is_visitor);
        Invalid::unless(
            !(is_applied_by_command && options.users.as_ref().is_some_and(Vec::is_empty)),
            "users",
            "lists nobody, which would remove every listed user from the database; \
             delete this key to leave them as they are, or list those who stay",
        )?;

        let config = Self {
            policy,
            command: options.command,
            payments: payments.map(Rc::new),
            has_users: options.users.is_some(),
            users: Users::read(options.users.unwrap_or_default())
                .map_err(|invalid| invalid.under("users"))?,
            payment_approval: options.payment_approval,
            jwt_key: jwt_key.flatten(),
            memory_limit: memory_limit as usize,
            keep: options.keep,
            denied_input: options.denied_input,
            rate_limit: options.rate_limit,
            subscriptions,
        };
        Ok((
            config,
            Secrets {
                signing_key,
                keeperhub: options.keeperhub,
            },
        ))
    }

    /// Returns the warnings about these options. `users` are all who may vote, which may be more or
    /// fewer than the options list.
    pub fn warnings(&self, users: &[GateIdentity]) -> Vec<Warning> {
        let mut warnings: Vec<Warning> = self
            .payments
            .iter()
            .flat_map(|payments| &payments.warnings)
            .map(Warning::fault)
            .collect();
        let mut note_if_unmet = |path: Path, rule: &ApprovalRule| {
            let unmet = shortfall(users, rule).map(|problem| Invalid::at(path, problem));
            warnings.extend(unmet.as_ref().map(Warning::fault));
        };
        if let Some(rule) = &self.payment_approval {
            note_if_unmet(Path::of(&["paymentApproval"]), rule);
        }
        let Some((policy, _)) = &self.policy else {
            return warnings;
        };
        for (name, skill) in policy.skills.iter() {
            if let Some(rule) = skill.as_ref().and_then(|skill| skill.approval.as_ref()) {
                note_if_unmet(Path::of(&["policy", "skills", name, "approval"]), rule);
            }
        }
        for (index, rule) in policy.rules.iter().enumerate() {
            if let Some(approval) = &rule.approval {
                note_if_unmet(
                    Path::of(&["policy", "rules"]).then(index).then("approval"),
                    approval,
                );
            }
        }
        warnings.extend(
            policy
                .warnings()
                .into_iter()
                .map(|doubtful| Warning::advice(&doubtful.under("policy"))),
        );
        warnings
    }
}
