//! A client's way to a gate in the same process: the same router, with no HTTP in between.

use std::rc::Rc;

use super::direct::Direct;
use super::users::Caller;
use super::{Gate, Served};
use crate::error::{Error, ErrorCode, Result};
use crate::govern::Proxy;
use crate::host::LocalFuture;
use crate::http::{DEFAULT_TIMEOUT_MS, Method, Request, Response, SignalUse, Transport};
use crate::makerchecker::Client;

pub struct InProcess {
    pub(super) gate: Rc<Gate>,
    pub(super) caller: Rc<Caller>,
}

impl InProcess {
    /// Acts as the user with this email, or else as the built-in administrator.
    pub fn new(gate: Rc<Gate>, email: Option<&str>) -> Result<Self> {
        let caller = email.map_or_else(
            || Ok(Rc::new(Caller::built_in())),
            |email| gate.caller_with_email(email),
        )?;
        Ok(Self { gate, caller })
    }

    /// Takes the same caller's governed calls past the router. `routed` is a client on this
    /// transport.
    pub fn direct(&self, routed: Rc<Client>) -> Rc<dyn Proxy> {
        Rc::new(Direct {
            gate: self.gate.clone(),
            caller: self.caller.clone(),
            routed,
        })
    }
}

impl Transport for InProcess {
    fn send<'a>(&'a self, request: &'a Request, _: SignalUse) -> LocalFuture<'a, Result<Response>> {
        Box::pin(async move {
            let body = request.body.as_deref().unwrap_or("").as_bytes();
            match self.gate.route(Some(&self.caller), request, &body).await? {
                Served::Answer(response) => Ok(response),
                Served::Bundle(_) => Err(Error::new(
                    ErrorCode::InvalidArgument,
                    "use gate.exportBundle() in process",
                )),
            }
        })
    }

    /// A read in process cannot be lost, and verifying a long chain takes as long as it takes.
    fn default_timeout_ms(&self, request: &Request) -> Option<u32> {
        (request.method != Method::Get).then_some(DEFAULT_TIMEOUT_MS)
    }

    fn approval_changed(&self) -> Option<LocalFuture<'static, ()>> {
        Some(self.gate.approval_changes.next(&*self.gate.host))
    }
}
