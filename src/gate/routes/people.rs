//! Users, their keys, and the freeze.

use super::request::{ApiRequest, ResponseFuture, member, reply};
use crate::error::Result;
use crate::gate::operations::people::{self, ChangedUser, UserChange};
use crate::json::{Json, Nulls, to_json};
use crate::makerchecker::routes::bodies::{
    Email, IssueKeyBody, NewUser, Reason, RevokeKeyBody, UpdateUserBody,
};
use crate::makerchecker::wire::UserChanges;
use crate::object;

type ShowUser = fn(ChangedUser) -> Json;

const OK: ShowUser = |_| member("ok", &true);

fn change(
    request: &ApiRequest,
    email: String,
    change: UserChange,
    status: u16,
    show: ShowUser,
) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    reply(status, async move {
        gate.change_user(&caller, email, change).await.map(show)
    })
}

pub fn list(request: &ApiRequest) -> Result<ResponseFuture> {
    let gate = request.gate.clone();
    request.show(move |tx, _| Ok(member("users", &gate.users(tx)?)))
}

pub fn create(request: &ApiRequest) -> Result<ResponseFuture> {
    let NewUser {
        email,
        admin,
        approver,
        auditor,
        caller,
        agents,
    } = request.decode(Nulls::Absent)?;
    let rights = UserChanges {
        admin,
        agents: agents.map(Some),
        approver,
        auditor,
        caller,
    };
    change(
        request,
        email,
        UserChange::Create(rights),
        201,
        |ChangedUser { user, key }| {
            let (key_id, api_key) = key.map(|key| (key.key_id, key.api_key)).unwrap_or_default();
            object! { "user": user, "keyId": key_id, "apiKey": api_key }
        },
    )
}

pub fn update(request: &ApiRequest) -> Result<ResponseFuture> {
    let UpdateUserBody { email, changes } = request.decode(Nulls::Absent)?;
    change(
        request,
        email,
        UserChange::Update(changes),
        200,
        |changed| member("user", &changed.user),
    )
}

pub fn remove(request: &ApiRequest) -> Result<ResponseFuture> {
    let Email { email } = request.decode(Nulls::Absent)?;
    change(request, email, UserChange::Remove, 200, OK)
}

pub fn issue_key(request: &ApiRequest) -> Result<ResponseFuture> {
    // A date that is invalid arrives as null, and must not give a key that never expires.
    let IssueKeyBody { email, expires_at } = request.decode(Nulls::Refused)?;
    change(
        request,
        email,
        UserChange::IssueKey { expires_at },
        201,
        |changed| to_json(&changed.key),
    )
}

pub fn revoke_key(request: &ApiRequest) -> Result<ResponseFuture> {
    let RevokeKeyBody { email, key_id } = request.decode(Nulls::Absent)?;
    change(request, email, UserChange::RevokeKey { key_id }, 200, OK)
}

pub fn status(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, _| Ok(to_json(&people::status(tx)?)))
}

pub fn freeze(request: &ApiRequest) -> Result<ResponseFuture> {
    set_frozen(request, true)
}

pub fn unfreeze(request: &ApiRequest) -> Result<ResponseFuture> {
    set_frozen(request, false)
}

fn set_frozen(request: &ApiRequest, is_frozen: bool) -> Result<ResponseFuture> {
    let Reason { reason } = request.decode(Nulls::Absent)?;
    let changed = request.gate.write(request.caller, move |_, tx| {
        Ok(to_json(&people::set_frozen(tx, is_frozen, &reason)?))
    });
    reply(200, changed)
}
