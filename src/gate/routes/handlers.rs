//! The table of routes, as the gate needs it: which route a request is for, and what serves that.

use super::request::{ApiRequest, Reply};
use super::{approvals, payments, people, proxy, reads, registry, registry_reads};
use crate::error::Result;
use crate::http::{Method, Request};
use crate::makerchecker::Operation;
use crate::makerchecker::routes::route_table;

pub type ApiHandler = fn(&ApiRequest) -> Result<Reply>;

#[derive(Clone, Copy)]
pub enum Handler {
    /// The function is called once the key is accepted, the request counted and its body parsed.
    Api(ApiHandler),
    Export,
    Metrics,
    Health,
    Readiness,
    Payment,
    PaymentHealth,
    PaymentStatus,
    /// Only a MakerChecker server has the route.
    ServerOnly,
}

macro_rules! handlers {
    ($($tag:ident { $(
        #[doc = $summary:literal]
        $name:ident = $method:ident $path:literal, $strictness:ident $input:tt, $on_loss:expr, $handler:expr, $rest:tt;
    )* })*) => {
        pub fn handler_of(operation: Operation) -> Handler {
            use Handler::*;
            match operation {
                $($(Operation::$name => $handler,)*)*
            }
        }
    };
}

route_table!(handlers);

/// The route that a request is for.
#[derive(Clone, Copy)]
pub struct Target<'r> {
    pub operation: Operation,
    /// From the path. It is empty where the route has none.
    pub id: &'r str,
}

pub fn is_api_path(path: &str) -> bool {
    path.starts_with("/api/")
}

pub fn is_payment_path(path: &str) -> bool {
    path.starts_with("/v1/")
}

pub fn target_of(request: &Request) -> Option<Target<'_>> {
    // Probes of health often send HEAD.
    let is_probe = request.method == Method::Head && !is_api_path(&request.path);
    let method = if is_probe {
        Method::Get
    } else {
        request.method
    };
    let mut candidates = Operation::ALL
        .iter()
        .filter(|operation| operation.route().method == method);
    candidates.find_map(|&operation| {
        Some(Target {
            operation,
            id: operation.route().id_in(&request.path)?,
        })
    })
}

/// Returns the method of a route that has this path, for a request that came with another.
pub fn method_at(path: &str) -> Option<Method> {
    let mut routes = Operation::ALL.iter().map(|operation| operation.route());
    routes
        .find(|route| route.id_in(path).is_some())
        .map(|route| route.method)
}

/// Whether a path under `/api/` is about something that only a MakerChecker server has, such as flows.
pub fn is_server_only(path: &str) -> bool {
    let subject = path.split('/').nth(2);
    let mut related = Operation::ALL
        .iter()
        .filter(|operation| operation.route().path.split('/').nth(2) == subject);
    related
        .next()
        .is_some_and(|operation| matches!(handler_of(*operation), Handler::ServerOnly))
}
