//! Users, their keys, and the freeze. An email goes in the body, since it may hold what a path cannot.

use serde::de::DeserializeOwned;

use super::errors::invalid_body;
use super::request::{ApiRequest, Reply, member, reply};
use crate::error::Result;
use crate::gate::operations::people::{self, ChangedUser, UserChange};
use crate::json::{Invalid, Json, Nulls, suggestion, to_json};
use crate::makerchecker::wire::UserChanges;
use crate::object;

type Show = fn(ChangedUser) -> Json;

const OK: Show = |_| member("ok", &true);

/// Reading these small bodies a member at a time costs far less code than a struct for each.
fn field<T: DeserializeOwned>(request: &ApiRequest, name: &str) -> Result<T> {
    request.body.decode_member(name, Nulls::Absent).map_err(invalid_body)
}

fn require_only(request: &ApiRequest, known: &'static [&'static str]) -> Result<()> {
    match request.body.members().map(|(name, _)| name.text()).find(|name| !known.contains(&&**name)) {
        Some(name) => {
            Err(invalid_body(Invalid::field(&name, &["unknown key; ", &suggestion(&name, known)].concat())))
        }
        None => Ok(()),
    }
}

fn change(request: &ApiRequest, change: UserChange, status: u16, show: Show) -> Result<Reply> {
    let ((gate, caller, _), email) = (request.parts(), field(request, "email")?);
    reply(status, async move { gate.change_user(&caller, email, change).await.map(show) })
}

pub fn list(request: &ApiRequest) -> Result<Reply> {
    let gate = request.gate.clone();
    request.show(move |tx, _| Ok(member("users", &gate.users(tx)?)))
}

pub fn create(request: &ApiRequest) -> Result<Reply> {
    require_only(request, &["email", "admin", "approver", "auditor", "caller", "agents"])?;
    let rights = UserChanges {
        admin: field(request, "admin")?,
        agents: field::<Option<_>>(request, "agents")?.map(Some),
        approver: field(request, "approver")?,
        auditor: field(request, "auditor")?,
        caller: field(request, "caller")?,
    };
    change(request, UserChange::Create(rights), 201, |ChangedUser { user, key }| {
        let (key_id, api_key) = key.map(|key| (key.key_id, key.api_key)).unwrap_or_default();
        object! { "user": user, "keyId": key_id, "apiKey": api_key }
    })
}

pub fn update(request: &ApiRequest) -> Result<Reply> {
    require_only(request, &["email", "changes"])?;
    change(request, UserChange::Update(field(request, "changes")?), 200, |changed| {
        member("user", &changed.user)
    })
}

pub fn remove(request: &ApiRequest) -> Result<Reply> {
    require_only(request, &["email"])?;
    change(request, UserChange::Remove, 200, OK)
}

pub fn issue_key(request: &ApiRequest) -> Result<Reply> {
    require_only(request, &["email", "expiresAt"])?;
    // A date that is invalid arrives as null, and must not give a key that never expires.
    let is_given = !request.body.get("expiresAt").is_missing();
    let expires_at = is_given.then(|| field(request, "expiresAt")).transpose()?;
    change(request, UserChange::IssueKey { expires_at }, 201, |changed| to_json(&changed.key))
}

pub fn revoke_key(request: &ApiRequest) -> Result<Reply> {
    require_only(request, &["email", "keyId"])?;
    change(request, UserChange::RevokeKey { key_id: field(request, "keyId")? }, 200, OK)
}

pub fn status(request: &ApiRequest) -> Result<Reply> {
    request.show(|tx, _| Ok(to_json(&people::status(tx)?)))
}

pub fn set_frozen(request: &ApiRequest, is_frozen: bool) -> Result<Reply> {
    require_only(request, &["reason"])?;
    let reason: String = field(request, "reason")?;
    let changed = request
        .gate
        .write(request.caller, move |_, tx| Ok(to_json(&people::set_frozen(tx, is_frozen, &reason)?)));
    reply(200, changed)
}
