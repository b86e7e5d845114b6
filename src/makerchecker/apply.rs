//! Applies a policy: to a gate in one request, or to a real server one registry route at a time.

use std::collections::BTreeMap;

use serde::Deserialize;
use tsify::Tsify;

use super::{ApiCall, Client, Route};
use crate::error::{Error, ErrorCode, ErrorKind, Result, strange_answer};
use crate::json::{Document, Invalid, Json, Nulls, Path, Value, to_json};
use crate::object;
use crate::policy::Policy;
use crate::policy::plan::{
    Ids, KnownAgent, KnownConflict, KnownRegistry, KnownRole, KnownSkill, PolicyAction, Scope,
    Target, plan,
};

#[derive(Clone, Copy, Default, Deserialize, Tsify)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[tsify(rename = "ApplyPolicyOptions")]
pub struct ApplyOptions {
    /// List the changes, and make none.
    pub dry_run: bool,
    /// Also revoke the grants and conflicts, lift the limits and rules, and retire the agents, that the policy leaves out.
    pub prune: bool,
}

impl ApplyOptions {
    pub fn scope(self) -> Scope<'static> {
        if self.prune { Scope::Prune } else { Scope::Add }
    }
}

/// Resolves to the list of changes.
pub async fn apply_policy(
    client: &Client,
    document: Value<'_>,
    options: ApplyOptions,
) -> Result<Json> {
    let policy = Policy::read(document)
        .map_err(|invalid| Error::invalid(ErrorCode::InvalidPolicy, "policy", &invalid))?;
    let request = object! { "policy": document, "dryRun": options.dry_run, "prune": options.prune };
    match client
        .read(ApiCall::new(Route::GateApplyPolicy, "").with_body(request))
        .await
    {
        Ok(answer) => Ok(to_json(&answer.root().get("changes"))),
        Err(error) if error.status() == Some(404) => {
            apply_to_server(client, &policy, options).await
        }
        Err(error) => Err(refusal_by_gate(&error).unwrap_or(error)),
    }
}

fn refusal_by_gate(error: &Error) -> Option<Error> {
    let ErrorKind::Api(refusal) = &*error.0 else {
        return None;
    };
    let body = Document::parse(refusal.body.as_str(), 2)
        .ok()
        .filter(|_| refusal.status == 422)?;
    let mut keys = body.root().get("path").items();
    let path = body
        .root()
        .get("path")
        .items()
        .fold(Path::root(), |path, key| match key.as_f64() {
            Some(index) => path.then(index as usize),
            None => path.then(&*key.text()),
        });
    let invalid = Invalid::at(path, body.root().get("problem").as_str()?);
    // A gate can enforce any rule, so a refusal under `rules` or `values` means a mistake in the
    // policy: it uses a name that the gate does not have.
    Some(
        if keys
            .next()
            .is_some_and(|first| first.is("rules") || first.is("values"))
        {
            Error::invalid(ErrorCode::InvalidPolicy, "policy", &invalid)
        } else {
            Error::not_enforceable(&invalid)
        },
    )
}

async fn apply_to_server(client: &Client, policy: &Policy, options: ApplyOptions) -> Result<Json> {
    let current = read_registry(client).await?;
    let changes = plan(&current, policy, options.scope(), Target::Server)
        .map_err(|invalid| Error::not_enforceable(&invalid))?;
    let mut ids = Ids::of(&current);
    for change in changes.iter().filter(|_| !options.dry_run) {
        let (route, made) = match change.action {
            PolicyAction::PublishSkill => (Route::PublishSkill, "skill.id"),
            PolicyAction::CreateRole => (Route::CreateRole, "role.id"),
            PolicyAction::AddConflict => (Route::CreateConstraint, ""),
            PolicyAction::RemoveConflict => (Route::RevokeConstraint, ""),
            PolicyAction::Grant => (Route::CreateGrant, ""),
            PolicyAction::RevokeGrant => (Route::RevokeGrant, ""),
            PolicyAction::CreateAgent => (Route::CreateAgent, ""),
            PolicyAction::MoveAgent => (Route::UpdateAgent, ""),
            PolicyAction::RetireAgent | PolicyAction::RestoreAgent => (Route::SetAgentStatus, ""),
            // A server cannot make these changes, so `plan` has already refused them.
            _ => continue,
        };
        let body = change.body(policy, &ids).map(Json::into_string);
        let answer = client
            .read(ApiCall {
                body,
                ..ApiCall::new(route, &change.id)
            })
            .await?;
        ids.learn(change, &answer.root().at(made).text());
    }
    Ok(to_json(&changes))
}

async fn read_registry(client: &Client) -> Result<KnownRegistry> {
    let mut answers = Vec::new();
    for route in [Route::ListSkills, Route::ListAgents, Route::ListRoles] {
        answers.push(client.read(ApiCall::new(route, "")).await?);
    }
    let listed = |name| {
        answers
            .iter()
            .flat_map(move |answer| answer.root().get(name).items())
    };
    let mut known_registry = KnownRegistry::default();
    for skill in listed("skills") {
        let risk_tier = skill
            .get("risk_tier")
            .decode(Nulls::Refused)
            .map_err(|_| strange_answer("a skill", skill.raw()))?;
        known_registry.skills.insert(
            skill_ref(skill, "name"),
            KnownSkill {
                id: field(skill, "id"),
                risk_tier,
                approval: None,
                keep: Default::default(),
                is_keep_unsure: false,
            },
        );
    }
    for agent in listed("agents") {
        let status = agent
            .get("status")
            .decode(Nulls::Refused)
            .map_err(|_| strange_answer("an agent", agent.raw()))?;
        let known = KnownAgent {
            id: field(agent, "id"),
            role: field(agent, "role"),
            status,
            pruned: false,
        };
        known_registry.agents.insert(field(agent, "name"), known);
    }
    for role in listed("roles") {
        let id = field(role, "id");
        let detail = client.read(ApiCall::new(Route::GetRole, &id)).await?;
        learn_role(&mut known_registry, role, detail.root())?;
    }
    Ok(known_registry)
}

fn learn_role(known_registry: &mut KnownRegistry, role: Value, detail: Value) -> Result<()> {
    let unrevoked = |list| {
        detail
            .get(list)
            .items()
            .filter(|row| row.get("revoked_at").is_nullish())
    };
    let name = field(role, "name");
    let mut grants = BTreeMap::new();
    for grant in unrevoked("grants") {
        grants.insert(skill_ref(grant, "skill"), field(grant, "id"));
    }
    // A constraint is listed under both of its roles, so each is met twice.
    for row in unrevoked("sodConstraints").filter(|row| row.get("role_a").is(&name)) {
        let roles = [name.clone(), field(row, "role_b")];
        known_registry.conflicts.push(KnownConflict {
            id: field(row, "id"),
            roles,
            description: field(row, "description"),
        });
    }
    let limits = role
        .get("limits")
        .canonical()
        .map_err(|_| strange_answer("a role", role.raw()))?;
    known_registry.roles.insert(
        name.clone(),
        KnownRole {
            id: field(role, "id"),
            limits,
            grants,
        },
    );
    Ok(())
}

fn field(row: Value, name: &str) -> String {
    row.get(name).text().into_owned()
}

fn skill_ref(row: Value, name: &str) -> String {
    format!("{}@{}", row.get(name).text(), row.get("version").raw())
}
