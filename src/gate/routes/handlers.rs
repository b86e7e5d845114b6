//! The table of routes, as the gate needs it: which route a request is for, and what serves that.

use super::request::{ApiRequest, ResponseFuture};
use super::{approvals, feed, payments, people, proxy, reads, registry, registry_reads};
use crate::error::Result;
use crate::http::{Method, Request};
use crate::makerchecker::Route;
use crate::makerchecker::routes::route_table;

pub type ApiHandler = fn(&ApiRequest) -> Result<ResponseFuture>;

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
        pub fn handler_of(route: Route) -> Handler {
            use Handler::*;
            match route {
                $($(Route::$name => $handler,)*)*
            }
        }
    };
}

route_table!(handlers);

/// The route that a request is for.
#[derive(Clone, Copy)]
pub struct MatchedRoute<'r> {
    pub route: Route,
    /// The id in the path. It is empty if the route has none.
    pub id: &'r str,
}

pub fn is_api_path(path: &str) -> bool {
    path.starts_with("/api/")
}

pub fn is_payment_path(path: &str) -> bool {
    path.starts_with("/v1/")
}

pub fn matching_route(request: &Request) -> Option<MatchedRoute<'_>> {
    // Probes of health often send HEAD.
    let is_probe = request.method == Method::Head && !is_api_path(&request.path);
    let method = if is_probe {
        Method::Get
    } else {
        request.method
    };
    let mut candidates = Route::ALL
        .iter()
        .filter(|route| route.spec().method == method);
    candidates.find_map(|&route| {
        Some(MatchedRoute {
            route,
            id: route.spec().id_in(&request.path)?,
        })
    })
}

/// Returns the method of a route that has this path, for a request that came with another.
pub fn method_at(path: &str) -> Option<Method> {
    let mut specs = Route::ALL.iter().map(|route| route.spec());
    specs
        .find(|spec| spec.id_in(path).is_some())
        .map(|spec| spec.method)
}

/// Returns whether a path under `/api/` is about something that only a MakerChecker server has,
/// such as flows.
pub fn is_server_only(path: &str) -> bool {
    let subject = path.split('/').nth(2);
    let mut related = Route::ALL
        .iter()
        .filter(|route| route.spec().path.split('/').nth(2) == subject);
    related
        .next()
        .is_some_and(|route| matches!(handler_of(*route), Handler::ServerOnly))
}
