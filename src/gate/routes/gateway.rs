//! Who may use the MCP gateway at `/mcp`. The host reads and answers such a request itself, but only once
//! the gate has let it in, so a user has one share for the gateway and the routes.

use std::rc::Rc;

use super::errors::refusal;
use super::toll::Fare;
use super::visit::{Channel, Dialect, Visit};
use crate::error::{Error, Result};
use crate::gate::operations::{Gate, OperationError};
use crate::http::{Request, Response};
use crate::object;

/// JSON-RPC's code for a request that is not acceptable.
const INVALID_REQUEST: i64 = -32_600;

/// Returns a 403 whose body is a JSON-RPC error, which an MCP host can read.
fn forbidden(message: &str) -> Error {
    let error = object! { "code": INVALID_REQUEST, "message": message };
    refusal(
        403,
        object! { "jsonrpc": "2.0", "id": None::<bool>, "error": error },
    )
}

fn is_loopback(host: &str) -> bool {
    let is_port =
        |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| is_port(port))
        .map_or(host, |(name, _)| name);
    matches!(name, "localhost" | "127.0.0.1" | "[::1]")
}

/// A page whose name was pointed at this machine sends that name as `Host` too, so only a loopback name is
/// trusted without being listed. A request with no `Origin` comes from no page.
fn is_trusted_origin(request: &Request, allowed_origins: &[String]) -> bool {
    let Some(origin) = request.headers.get("origin") else {
        return true;
    };
    let host = request.headers.get("host").unwrap_or("");
    allowed_origins.iter().any(|allowed| allowed == origin)
        || (is_loopback(host) && origin.strip_prefix("http://") == Some(host))
}

impl Gate {
    /// Lets in a request to the gateway, whose calls are made as `agent`. Once this returns a
    /// visit, read a body of at most `max_bytes` and then call `finish_upload`.
    pub async fn enter_gateway(
        self: &Rc<Self>,
        request: &Request,
        agent: &str,
        allowed_origins: &[String],
        max_bytes: usize,
    ) -> Result<Visit, Response> {
        let visit = async {
            if !is_trusted_origin(request, allowed_origins) {
                return Err(forbidden("this origin is not in serve.allowedOrigins"));
            }
            self.require_open()?;
            let caller = self.current_caller(None, request).await?;
            let visit = Visit::new(self, &caller, Channel::Http, Dialect::Api)?;
            // Each of their calls would be refused anyway. This keeps them from starting servers and reading lists too.
            if !caller.may_act_as(agent) {
                visit.count(0)?;
                return Err(forbidden(&format!("this key may not act as {agent}")));
            }
            visit.expect_body(request, max_bytes, Fare::Counted).await?;
            Ok(visit)
        };
        visit
            .await
            .map_err(|error| self.answer_to_error(request, error))
    }

    pub fn finish_upload(
        &self,
        request: &Request,
        visit: &Visit,
        bytes: usize,
    ) -> Result<(), Response> {
        visit
            .received_body(bytes, Fare::Counted)
            .map_err(|error| self.answer_to_error(request, error))
    }

    /// Returns whether the key of a visit that was let in would be let in again. It is an error if
    /// the gate cannot tell. The rate limit does not count it.
    pub async fn is_still_admitted(self: &Rc<Self>, visit: &Visit, agent: &str) -> Result<bool> {
        self.require_open()?;
        match self.refresh(&visit.caller).await {
            Ok(()) => Ok(visit.caller.may_act_as(agent)),
            Err(error) if matches!(*error, OperationError::KeyRefused) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}

impl Visit {
    /// Returns the caller's email in lower case, so that each user has one spelling.
    pub fn email(&self) -> String {
        self.caller.name().to_ascii_lowercase()
    }

    /// Returns an id that changes when a user is removed and created again, since the new user must
    /// inherit nothing from the old one.
    pub fn user_id(&self) -> String {
        format!("{} {}", self.caller.id, self.caller.own_seqs().start())
    }
}

#[cfg(test)]
mod tests {
    use super::is_trusted_origin;
    use crate::http::{Method, Request};

    #[test]
    fn a_page_is_trusted_if_it_is_listed_or_is_the_gates_own_on_loopback() {
        for (origin, host, expected) in [
            ("https://app.example", "gate.example", true),
            ("http://localhost:8740", "localhost:8740", true),
            ("http://[::1]", "[::1]", true),
            ("http://[::1]:8740", "[::1]:8740", true),
            ("http://localhost:3000", "localhost:8740", false),
            (
                "http://localhost.example:8740",
                "localhost.example:8740",
                false,
            ),
            ("http://localhost:", "localhost:", false),
            ("null", "127.0.0.1", false),
            ("", "", false),
        ] {
            let mut request = Request::new(Method::Post, "/mcp".into());
            request.headers.add("origin", origin);
            request.headers.add("host", host);
            assert_eq!(
                is_trusted_origin(&request, &["https://app.example".into()]),
                expected,
                "{origin}"
            );
        }
    }
}
