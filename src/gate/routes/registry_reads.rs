//! The routes that read the registry.

use super::request::{ApiRequest, ResponseFuture, member};
use crate::error::Result;
use crate::gate::operations::registry_views as views;
use crate::json::to_json;

pub fn policy(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, _| Ok(member("policy", &views::policy(tx))))
}

pub fn skills(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, _| Ok(member("skills", &views::skills(tx))))
}

pub fn skill(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, id| Ok(to_json(&views::skill(tx, id)?)))
}

pub fn roles(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, _| Ok(member("roles", &views::roles(tx))))
}

pub fn role(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, id| Ok(to_json(&views::role(tx, id)?)))
}

pub fn agents(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, _| Ok(member("agents", &views::agents(tx))))
}

pub fn agent(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, id| Ok(to_json(&views::agent(tx, id)?)))
}

pub fn access_review(request: &ApiRequest) -> Result<ResponseFuture> {
    request.show(|tx, _| Ok(to_json(&views::access_review(tx)?)))
}
