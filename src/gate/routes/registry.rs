//! The routes that change the registry.

use super::errors::refusal_saying;
use super::request::{ApiRequest, ResponseFuture, member, reply};
use crate::error::Result;
use crate::gate::journal::Tx;
use crate::gate::operations::{
    OperationError, OperationResult, registry, require_admin, require_reader,
};
use crate::gate::state::registry::Registry;
use crate::json::{CanonicalJson, Document, Json, Nulls, ObjectWriter, to_json};
use crate::makerchecker::ApplyOptions;
use crate::makerchecker::routes::bodies::{ApplyPolicyBody, SetAgentStatusBody};
use crate::policy::Policy;
use crate::policy::limits::RoleLimits;

type MakeChange = Box<dyn Fn(&mut Tx, &str) -> OperationResult<String>>;
type ShowEntity = fn(&Registry, &str) -> Json;

/// Makes a change, given the id in the path, and answers with the row whose id the change returns.
fn change(
    request: &ApiRequest,
    status: u16,
    show: ShowEntity,
    change: MakeChange,
) -> Result<ResponseFuture> {
    let (gate, caller, id) = request.parts();
    reply(status, async move {
        let id = gate.write(&caller, move |_, tx| change(tx, &id)).await?;
        Ok(show(&*gate.journal.registry()?, &id))
    })
}

/// Returns the row without the members that the server leaves out of this answer.
fn without(name: &str, row: Json, left_out: &[&str]) -> Json {
    let kept = |row: Document| {
        ObjectWriter::default()
            .copy(row.root(), &|key, _| !left_out.contains(&key))
            .finish()
    };
    member(name, &row.parse().ok().map(kept))
}

const AGENT: ShowEntity =
    |registry, id| member("agent", &registry.agent_by_id(id).map(|agent| &agent.info));
const GRANT: ShowEntity =
    |registry, id| member("grant", &registry.grants.get(id).map(|grant| &grant.info));

pub fn publish_skill(request: &ApiRequest) -> Result<ResponseFuture> {
    let input = request.decode(Nulls::Refused)?;
    let show: ShowEntity =
        |registry, id| member("skill", &registry.skill_by_id(id).map(|skill| &skill.info));
    change(
        request,
        201,
        show,
        Box::new(move |tx, _| registry::publish_skill(tx, &input)),
    )
}

pub fn deprecate_skill(request: &ApiRequest) -> Result<ResponseFuture> {
    let show: ShowEntity = |registry, id| {
        let skill = to_json(&registry.skill_by_id(id).map(|skill| &skill.info));
        without(
            "skill",
            skill,
            &[
                "description",
                "input_schema",
                "output_schema",
                "implementation",
            ],
        )
    };
    change(request, 200, show, Box::new(registry::deprecate_skill))
}

pub fn edit_skill(request: &ApiRequest) -> Result<ResponseFuture> {
    require_admin(request.caller)?;
    Err(refusal_saying(
        405,
        "skills are immutable once published; publish a new version or deprecate",
    ))
}

pub fn create_role(request: &ApiRequest) -> Result<ResponseFuture> {
    require_admin(request.caller)?;
    // The MakerChecker server has its own error shape for any mistake in the limits, even when they
    // are not an object.
    let limits = request.body.get("limits");
    if !limits.is_missing() {
        RoleLimits::read(limits)
            .map_err(OperationError::InvalidLimits)
            .map_err(Box::new)?;
    }
    let input = request.decode(Nulls::Refused)?;
    let show: ShowEntity =
        |registry, id| member("role", &registry.roles.get(id).map(|role| &role.info));
    change(
        request,
        201,
        show,
        Box::new(move |tx, _| registry::create_role(tx, &input)),
    )
}

pub fn delete_role(request: &ApiRequest) -> Result<ResponseFuture> {
    require_admin(request.caller)?;
    Err(refusal_saying(
        405,
        "roles cannot be deleted; they are kept forever",
    ))
}

pub fn create_agent(request: &ApiRequest) -> Result<ResponseFuture> {
    let input = request.decode(Nulls::Refused)?;
    change(
        request,
        201,
        AGENT,
        Box::new(move |tx, _| registry::create_agent(tx, &input)),
    )
}

pub fn update_agent(request: &ApiRequest) -> Result<ResponseFuture> {
    let input = request.decode(Nulls::Refused)?;
    change(
        request,
        200,
        AGENT,
        Box::new(move |tx, id| registry::update_agent(tx, id, &input)),
    )
}

pub fn set_agent_status(request: &ApiRequest) -> Result<ResponseFuture> {
    let SetAgentStatusBody { status } = request.decode(Nulls::Refused)?;
    change(
        request,
        200,
        AGENT,
        Box::new(move |tx, id| registry::set_agent_status(tx, id, status)),
    )
}

pub fn create_grant(request: &ApiRequest) -> Result<ResponseFuture> {
    let input = request.decode(Nulls::Refused)?;
    change(
        request,
        201,
        GRANT,
        Box::new(move |tx, _| registry::create_grant(tx, &input)),
    )
}

pub fn revoke_grant(request: &ApiRequest) -> Result<ResponseFuture> {
    change(request, 200, GRANT, Box::new(registry::revoke_grant))
}

pub fn create_constraint(request: &ApiRequest) -> Result<ResponseFuture> {
    let input = request.decode(Nulls::Refused)?;
    let show: ShowEntity = |registry, id| member("sodConstraint", &registry.constraints.get(id));
    change(
        request,
        201,
        show,
        Box::new(move |tx, _| registry::create_constraint(tx, &input)),
    )
}

pub fn revoke_constraint(request: &ApiRequest) -> Result<ResponseFuture> {
    let show: ShowEntity = |registry, id| {
        without(
            "sodConstraint",
            to_json(&registry.constraints.get(id)),
            &["scope"],
        )
    };
    change(request, 200, show, Box::new(registry::revoke_constraint))
}

pub fn apply_policy(request: &ApiRequest) -> Result<ResponseFuture> {
    require_reader(request.caller)?;
    let (gate, caller, _) = request.parts();
    let ApplyPolicyBody {
        policy,
        dry_run,
        prune,
    } = request.decode(Nulls::Absent)?;
    let policy = policy
        .as_ref()
        .map(CanonicalJson::parse)
        .unwrap_or_default();
    let policy = Policy::read(policy.root())
        .map_err(OperationError::PolicyRefused)
        .map_err(Box::new)?;
    let options = ApplyOptions {
        dry_run: dry_run.unwrap_or(false),
        prune: prune.unwrap_or(false),
    };
    reply(200, async move {
        Ok(member(
            "changes",
            &gate.apply_policy(&caller, policy, options).await?,
        ))
    })
}
