//! Applies a policy: to a gate in one request, or to a real server one registry route at a time.

use std::collections::BTreeMap;

use serde::Deserialize;
use tsify::Tsify;

use super::{ApiCall, Client, Operation};
use crate::error::{Error, ErrorCode, ErrorKind, Result, strange_answer};
use crate::json::{Document, Invalid, Json, Nulls, Path, Value, to_json};
use crate::object;
use crate::policy::Policy;
use crate::policy::plan::{
    Ids, KnownAgent, KnownConflict, KnownRole, KnownSkill, PolicyAction, Scope, Snapshot, Target,
    plan,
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
        .read(ApiCall::new(Operation::GateApplyPolicy, "").with_body(request))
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
    // A gate can enforce any rule, so there it has found a mistake: a name that it does not have.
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
        let (operation, made) = match change.action {
            PolicyAction::PublishSkill => (Operation::PublishSkill, "skill.id"),
            PolicyAction::CreateRole => (Operation::CreateRole, "role.id"),
            PolicyAction::AddConflict => (Operation::CreateConstraint, ""),
            PolicyAction::RemoveConflict => (Operation::RevokeConstraint, ""),
            PolicyAction::Grant => (Operation::CreateGrant, ""),
            PolicyAction::RevokeGrant => (Operation::RevokeGrant, ""),
            PolicyAction::CreateAgent => (Operation::CreateAgent, ""),
            PolicyAction::MoveAgent => (Operation::UpdateAgent, ""),
            PolicyAction::RetireAgent | PolicyAction::RestoreAgent => {
                (Operation::SetAgentStatus, "")
            }
            // A server cannot make these changes, so `plan` has already refused them.
            _ => continue,
        };
        let body = change.body(policy, &ids).map(Json::into_string);
        let answer = client
            .read(ApiCall {
                body,
                ..ApiCall::new(operation, &change.id)
            })
            .await?;
        ids.learn(change, &answer.root().at(made).text());
    }
    Ok(to_json(&changes))
}

async fn read_registry(client: &Client) -> Result<Snapshot> {
    let mut answers = Vec::new();
    for operation in [
        Operation::ListSkills,
        Operation::ListAgents,
        Operation::ListRoles,
    ] {
        answers.push(client.read(ApiCall::new(operation, "")).await?);
    }
    let listed = |name| {
        answers
            .iter()
            .flat_map(move |answer| answer.root().get(name).items())
    };
    let mut snapshot = Snapshot::default();
    for skill in listed("skills") {
        let risk_tier = skill
            .get("risk_tier")
            .decode(Nulls::Refused)
            .map_err(|_| strange_answer("a skill", skill.raw()))?;
        snapshot.skills.insert(
            skill_ref(skill, "name"),
            KnownSkill {
                id: field(skill, "id"),
                risk_tier,
                approval: None,
                keep: Default::default(),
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
        snapshot.agents.insert(field(agent, "name"), known);
    }
    for role in listed("roles") {
        let id = field(role, "id");
        let detail = client.read(ApiCall::new(Operation::GetRole, &id)).await?;
        learn_role(&mut snapshot, role, detail.root())?;
    }
    Ok(snapshot)
}

fn learn_role(snapshot: &mut Snapshot, role: Value, detail: Value) -> Result<()> {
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
        snapshot.conflicts.push(KnownConflict {
            id: field(row, "id"),
            roles,
            description: field(row, "description"),
        });
    }
    let limits = role
        .get("limits")
        .canonical()
        .map_err(|_| strange_answer("a role", role.raw()))?;
    snapshot.roles.insert(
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
